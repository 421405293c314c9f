#include "pipeline/sum_worker.h"

#include <fcntl.h>

#include "binary/elf/build_id.h"
#include "pgo/build_hints.h"
#include "pgo/retarget/retarget.h"
#include "pipeline/profile_header.h"
#include "pipeline/source_output.h"
#include "recording/binary_globs.h"
#include "util/file.h"
#include "util/text/text.h"

struct sum_worker {
    const struct sum_worker_job *job;
    struct retarget_build *builds; /* For each part; after read_parts(), those of `included_parts` come first. */
    ARRAY(uint32_t) included_parts;
    /* The targets: those of the request, or else the newest part of each program that an older part may need. */
    ARRAY(uint32_t) newest_parts;
    size_t target_count;
    int *descriptors;
    struct binary *targets;
};

static bool is_same_program(const struct recording *recording, uint32_t left, uint32_t right)
{
    return binary_globs_is_same_program(recording_get_binary_name(recording, left),
                                        recording_get_binary_name(recording, right));
}

/* Each part is matched to the targets that are newer than it, so that shared code has one set of locations. */
static void plan_targets(struct sum_worker *worker)
{
    const struct sum_worker_job *job = worker->job;
    for (size_t part = 0; part < job->part_count; part++) {
        struct target_scope *scope = &worker->builds[part].scope;
        if (sum_options_move_counts(&job->request->sum)) {
            *scope = (struct target_scope){job->request->sum.targets.count ?: 1, LINE_MATCHER_ANY_TARGET};
            continue;
        }
        *scope = (struct target_scope){worker->newest_parts.count, SOURCE_NONE};
        for (size_t i = 0; i < worker->newest_parts.count; i++)
            if (is_same_program(job->recording, worker->newest_parts.items[i], job->parts[part]))
                scope->successor = i;
        if (scope->successor == SOURCE_NONE && part + 1 < job->part_count)
            ARRAY_PUSH(worker->newest_parts, job->parts[part]);
    }
    worker->target_count = job->request->sum.targets.count ?: worker->newest_parts.count;
}

static struct error *open_targets(void *argument, int *descriptor)
{
    (void)descriptor;
    const struct sum_worker *worker = argument;
    const struct analyzer_request *request = worker->job->request;
    for (size_t i = 0; i < worker->newest_parts.count; i++)
        worker->descriptors[i] =
            binary_locator_open(&request->locator, worker->job->recording, worker->newest_parts.items[i]);
    for (size_t i = 0; i < request->sum.targets.count; i++) {
        worker->descriptors[i] = file_open_regular(AT_FDCWD, request->sum.targets.items[i]);
        if (worker->descriptors[i] < 0)
            return error_system("cannot open --target %s", request->sum.targets.items[i]);
    }
    return NULL;
}

static struct error *load_targets(const struct sum_worker *worker)
{
    const struct analyzer_request *request = worker->job->request;
    for (size_t i = 0; i < worker->newest_parts.count; i++)
        TRY(binary_locator_load(&request->locator, worker->job->recording, worker->newest_parts.items[i],
                                worker->descriptors[i], &worker->targets[i]));
    for (size_t i = 0; i < request->sum.targets.count; i++) {
        struct binary *target = &worker->targets[i];
        AUTO_FREE char *context = concat("--target ", request->sum.targets.items[i], NULL);
        TRY(error_context(binary_init_from_file(target, worker->descriptors[i], request->sum.targets.items[i],
                                                request->locator.debug_directories,
                                                "; name a build of the new sources"),
                          context));
        TRY(error_context(TAKE(target->dwarf_error), context));
        if (!target->files.code.path)
            return error_create("%s: the file has debug information but no code; name the binary, and pass this file's "
                                "directory as --debug-dir",
                                context);
    }
    return NULL;
}

static void retarget_build_deinit(struct retarget_build *build)
{
    source_counts_deinit(&build->counts);
    feature_index_deinit(&build->features);
}

static struct error *read_part(struct retarget_build *build, struct reply *reply)
{
    build->counts = source_counts_create((struct profile_dialect){0});
    build->features = feature_index_create();
    TRY(source_counts_read_reply(&build->counts, reply));
    bool needs_features = build->scope.binary_limit || build->counts.dialect.has_probes;
    return needs_features ? feature_index_read_reply(&build->features, reply) : NULL;
}

/* A target's static libraries may have been built differently, so only the functions of the newest part count. */
static bool targets_have_probes(const struct sum_worker *worker)
{
    size_t function_count = 0, probed_count = 0;
    for (size_t i = 0; i < worker->target_count; i++)
        ARRAY_FOR_EACH (symbol, worker->targets[i].symbols) {
            if (feature_index_find_function(&worker->builds->features, symbol->name) == SOURCE_NONE)
                continue;
            function_count++;
            probed_count += probe_table_covers(&worker->targets[i].probes, symbol);
        }
    return function_count ? 2 * probed_count >= function_count : worker->targets->probes.bodies.count > 0;
}

/* Without a --target, the next build of each program is expected to be like its newest. */
static bool needs_probes(const struct sum_worker *worker)
{
    const struct analyzer_request *request = worker->job->request;
    if (request->sum.targets.count)
        return !request->format->for_gcc && targets_have_probes(worker);
    for (size_t i = 0; i < worker->job->part_count; i++)
        if ((!i || worker->builds[i].scope.successor == SOURCE_NONE) && !worker->builds[i].counts.dialect.has_probes)
            return false;
    return true;
}

/* A build with probes also has counts by line. One without is omitted from a sum that needs probes. */
static struct error *read_parts(struct sum_worker *worker)
{
    const struct sum_worker_job *job = worker->job;
    AUTO_FREE struct reply *replies = xcalloc(job->part_count, sizeof(*replies));
    for (size_t i = 0; i < job->part_count; i++) {
        replies[i] = job->results->items[job->parts[i]].source;
        TRY(read_part(&worker->builds[i], &replies[i]));
    }
    bool has_probes = needs_probes(worker);
    for (size_t i = 0; i < job->part_count; i++) {
        struct retarget_build *build = &worker->builds[i];
        if (build->counts.dialect.has_probes && !has_probes) {
            retarget_build_deinit(build);
            TRY(read_part(build, &replies[i]));
        }
        if (build->counts.dialect.has_probes != has_probes)
            continue;
        struct retarget_build included = *build;
        *build = worker->builds[worker->included_parts.count];
        worker->builds[worker->included_parts.count] = included;
        ARRAY_PUSH(worker->included_parts, job->parts[i]);
    }
    if (!worker->included_parts.count)
        return error_create(
            "the target has pseudo-probes, but no recorded build has them, and lines cannot be mapped to "
            "probes; build the target without " BUILD_HINTS_PROBE_FLAG ", or record the target");
    if (has_probes && job->request->sum.old_source)
        return error_create(
            "--old-source and --new-source move lines, and this profile is keyed by pseudo-probes; pass "
            "only --target");
    return NULL;
}

static bool is_reader(const struct export_format *format, enum dwarf_producer producer)
{
    return producer != PRODUCER_OTHER && (producer == PRODUCER_GCC) == format->for_gcc;
}

/* Looks for a function of a --target that the newest part has too, and that the compiler of the format built. Returns
 * its producer, or else that of the last one, and sets `gcc_release`. */
static enum dwarf_producer find_target_producer(const struct sum_worker *worker, unsigned *gcc_release)
{
    const struct analyzer_request *request = worker->job->request;
    AUTO_FREE struct inline_stack stack = {0};
    enum dwarf_producer producer = PRODUCER_OTHER;
    *gcc_release = 0;
    for (size_t i = 0; i < request->sum.targets.count; i++)
        ARRAY_FOR_EACH (symbol, worker->targets[i].symbols) {
            if (feature_index_find_function(&worker->builds->features, symbol->name) == SOURCE_NONE)
                continue;
            inline_index_lookup(worker->targets[i].index, symbol->address, &stack);
            producer = stack.producer ?: producer;
            *gcc_release = stack.gcc_release;
            if (is_reader(request->format, stack.producer))
                return producer;
        }
    return producer;
}

/* The profile is for the compiler of the target, or else of the newest part. Compilers number discriminators
 * differently, so a target from the wrong one would put counts on wrong blocks. */
static struct error *choose_dialect(const struct sum_worker *worker, struct profile_dialect *dialect)
{
    const struct analyzer_request *request = worker->job->request;
    unsigned release;
    enum dwarf_producer producer = find_target_producer(worker, &release);
    *dialect = release && !request->gcc_release ? profile_dialect_create_gcc(release) : worker->builds->counts.dialect;
    if (producer == PRODUCER_OTHER || is_reader(request->format, producer))
        return NULL;
    return error_create("--format %s is for %s, but %s compiled the target; build the target with the compiler that "
                        "is to read the profile",
                        request->format->name, request->format->readers, producer == PRODUCER_GCC ? "GCC" : "LLVM");
}

static void write_profile(const struct sum_worker *worker, const struct source_counts *sum, FILE *output)
{
    const struct sum_worker_job *job = worker->job;
    AUTO_FREE char *header =
        profile_header_format(job->recording, job->event, worker->included_parts.items, worker->included_parts.count);
    for (size_t i = 0; i < job->request->sum.targets.count; i++) {
        AUTO_FREE char *build_id = build_id_compute(binary_get_any_file(&worker->targets[i]));
        header =
            profile_header_add_line(header, "target: %s %s", lbasename(job->request->sum.targets.items[i]), build_id);
    }
    if (job->request->sum.old_source)
        header = profile_header_add_line(header, "matched by source trees");
    uint64_t binary_form_size = source_output_write(job->request, sum, header, output);
    reply_end_field(output, 0);
    reply_write(output, &binary_form_size, sizeof(binary_form_size));
}

static struct error *add_parts(struct sum_worker *worker, FILE *output)
{
    const struct sum_options *options = &worker->job->request->sum;
    TRY(load_targets(worker));
    TRY(read_parts(worker));
    struct retarget_request request = {worker->builds,
                                       worker->included_parts.count,
                                       worker->targets,
                                       worker->target_count,
                                       options->old_source,
                                       options->new_source,
                                       !sum_options_move_counts(options)};
    struct profile_dialect dialect;
    TRY(choose_dialect(worker, &dialect));
    CLEANUP(source_counts_deinit) struct source_counts sum = source_counts_create(dialect);
    struct retarget_weights weights;
    AUTO_FREE char *warning = NULL;
    TRY(retarget_add_builds(&sum, &request, &weights, &warning));
    if (source_counts_get_max(&sum) <= 0)
        return error_create("%s has none of the code that was sampled; select the recorded program with --binary",
                            options->targets.count ? "--target" : "--new-source");
    write_profile(worker, &sum, output);
    reply_write(output, &weights, sizeof(weights));
    reply_write(output, &(uint32_t){dialect.has_probes}, sizeof(uint32_t));
    reply_write_string(output, warning);
    return NULL;
}

static struct error *run_job(void *argument, FILE *output)
{
    struct sum_worker *worker = argument;
    struct error *error = add_parts(worker, output);
    for (size_t i = 0; i < worker->job->part_count; i++)
        retarget_build_deinit(&worker->builds[i]);
    free(worker->included_parts.items);
    for (size_t i = 0; i < worker->target_count; i++) {
        binary_deinit(&worker->targets[i]);
        descriptor_release(&worker->descriptors[i]);
    }
    return error;
}

struct error *sum_worker_run(const struct sum_worker_job *job, struct profile_sum *sum)
{
    AUTO_FREE struct retarget_build *builds = xcalloc(job->part_count, sizeof(*builds));
    struct sum_worker worker = {job, .builds = builds};
    plan_targets(&worker);
    AUTO_FREE uint32_t *newest_parts = worker.newest_parts.items;
    AUTO_FREE int *descriptors = worker.descriptors = xcalloc(worker.target_count, sizeof(*descriptors));
    AUTO_FREE struct binary *targets = worker.targets = xcalloc(worker.target_count, sizeof(*targets));
    CLEANUP(reply_deinit) struct reply reply = {0};
    TRY(reply_run_job(&reply, &(struct worker_job){run_job, &worker, -1, SANDBOX_DOWNLOADER, open_targets,
                                                   .extra_descriptors = descriptors,
                                                   .extra_descriptor_count = worker.target_count}));
    struct bytes content = reply_read_bytes(&reply);
    uint64_t binary_form_size;
    reply_read_value(&reply, &binary_form_size, sizeof(binary_form_size));
    reply_read_value(&reply, &sum->weights, sizeof(sum->weights));
    uint32_t has_probes;
    reply_read_value(&reply, &has_probes, sizeof(has_probes));
    sum->result.has_probes = has_probes;
    const char *warning = reply_read_string(&reply);
    TRY(reply_check(&reply, binary_form_size < content.size));
    sum->result.warning = *warning ? text_make_printable(warning) : NULL;
    profile_result_set_contents(&sum->result, content, binary_form_size);
    return NULL;
}
