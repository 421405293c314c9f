/* One worker parses the profile, one for each binary builds a source map, and a last one matches the profile with the
 * union of the maps. */
#include "check/check_result.h"

#include <sys/stat.h>

#include "binary/elf/build_id.h"
#include "pgo/match/profile_reader.h"
#include "pgo/match/source_mapper.h"
#include "symbolize/display_name.h"
#include "util/file.h"
#include "util/process/worker_pool.h"

struct check_context {
    const struct check_request *request;
    struct check_result *result;
    struct source_map map;
};

struct binary_job {
    const struct check_context *context;
    const char *path;
    int descriptor;
};

static struct error *parse_profile_in_worker(void *contents, FILE *output)
{
    CLEANUP(parsed_profile_deinit) struct parsed_profile profile = {0};
    TRY(profile_reader_parse(&profile, *(struct bytes *)contents));
    parsed_profile_write_reply(&profile, output);
    return NULL;
}

static struct error *read_profile(const char *path, struct parsed_profile *profile)
{
    AUTO_FREE struct bytes contents = {0};
    struct stat status;
    if (strcmp(path, "-") == 0)
        TRY(file_read_descriptor(STDIN_FILENO, "standard input", &contents));
    else if (stat(path, &status) == 0 && S_ISDIR(status.st_mode))
        return error_create("%s is a directory; name one of the NAME.prof files in it", path);
    else
        TRY(file_read(AT_FDCWD, path, &contents));
    CLEANUP(reply_deinit) struct reply reply = {0};
    struct worker_job job = {parse_profile_in_worker, &contents, -1, .sandbox = SANDBOX_PARSER};
    TRY(error_context(reply_run_job(&reply, &job), path));
    return parsed_profile_read_reply(profile, &reply);
}

/* A glob such as libx.so* names one file several times. */
static struct error *list_binaries(const struct check_request *request, struct check_result *result)
{
    CLEANUP(hash_table_deinit) struct hash_table inodes = HASH_TABLE_OF_KEYS(uint64_t[2]);
    ARRAY_FOR_EACH (path, request->binaries) {
        struct stat status;
        if (stat(*path, &status))
            return error_system("cannot open %s", *path);
        if (hash_table_intern(&inodes, (uint64_t[]){status.st_dev, status.st_ino}) == result->binaries.count)
            ARRAY_PUSH(result->binaries, (struct checked_binary){.path = *path});
    }
    return NULL;
}

static struct error *check_binary_in_worker(void *argument, FILE *output)
{
    const struct binary_job *job = argument;
    bool has_profile = job->context->request->profile;
    CLEANUP(binary_deinit) struct binary binary = {0};
    TRY(binary_init_from_file(&binary, job->descriptor, job->path, job->context->request->debug_directories,
                              has_profile ? "" : "; a profile goes after --profile"));
    CLEANUP(findings_deinit) struct findings findings = {.faults_only = has_profile};
    struct binary_facts facts = {build_check(&binary, &findings), .has_probes = binary.symbols.pseudo_probes,
                                 .has_dwarf = !binary.dwarf_error, .is_flow_sensitive = binary.symbols.flow_sensitive};
    const char *plain_unit_name;
    facts.profile_use = profile_use_read(&binary, &plain_unit_name);
    AUTO_FREE char *build_id = build_id_read_note(binary_get_any_file(&binary));
    reply_write(output, &facts, sizeof(facts));
    reply_write_string(output, build_id);
    reply_write_string(output, plain_unit_name);
    findings_write_reply(&findings, output);
    if (has_profile) {
        CLEANUP(source_map_deinit) struct source_map map;
        source_mapper_map_binary(&map, &binary, &job->context->result->profile);
        source_map_write_reply(&map, output);
    }
    return NULL;
}

static struct error *start_binary_job(struct check_context *context, const char *path, struct worker_pool *pool,
                                      int slot)
{
    AUTO_CLOSE int descriptor = file_open_regular(AT_FDCWD, path);
    if (descriptor < 0)
        return error_system("cannot open %s", path);
    struct binary_job job = {context, path, descriptor};
    return worker_pool_start(
        pool, slot, &(struct worker_job){check_binary_in_worker, &job, descriptor, .sandbox = SANDBOX_DOWNLOADER});
}

static struct error *finish_binary_job(struct check_context *context, struct checked_binary *binary,
                                       struct worker *worker)
{
    CLEANUP(reply_deinit) struct reply reply = {0};
    TRY(reply_receive(&reply, worker));
    reply_read_value(&reply, &binary->facts, sizeof(binary->facts));
    binary->build_id = xstrdup(reply_read_string(&reply));
    binary->plain_unit_name = xstrdup(reply_read_string(&reply));
    TRY(findings_read_reply(&binary->findings, &reply, binary->path));
    TRY(reply_check(&reply, binary->facts.toolchain.compiler < COMPILER_COUNT));
    return context->request->profile ? source_map_add_reply(&context->map, &reply) : NULL;
}

static struct error *check_binaries(struct check_context *context)
{
    CLEANUP(worker_pool_deinit) struct worker_pool pool = {0};
    struct checked_binary *running[WORKER_POOL_SIZE];
    struct checked_binary *next = context->result->binaries.items, *end = next + context->result->binaries.count;
    while (next < end || pool.count) {
        for (int slot; next < end && (slot = worker_pool_find_slot(&pool, worker_pool_get_limit())) >= 0;) {
            running[slot] = next++;
            TRY(start_binary_job(context, running[slot]->path, &pool, slot));
        }
        worker_pool_wait(&pool);
        for (int slot; (slot = worker_pool_take_done(&pool)) >= 0;)
            TRY(error_context(finish_binary_job(context, running[slot], &pool.workers[slot]), running[slot]->path));
    }
    return NULL;
}

static void write_display_names(const struct parsed_profile *profile, const struct match_loss *losses, size_t count,
                                FILE *output)
{
    for (size_t i = 0; i < count; i++) {
        AUTO_FREE char *name = display_name_format_function(profile->names.items[losses[i].function]);
        reply_write_string(output, name);
    }
}

static struct error *match_in_worker(void *argument, FILE *output)
{
    struct check_context *context = argument;
    const struct parsed_profile *profile = &context->result->profile;
    source_map_sort(&context->map);
    struct profile_use use = check_result_sum_profile_use(context->result);
    bool may_use_profile = use.unit_counts[PROFILE_USE_NO] < profile_use_count_units(&use);
    struct profile_match match = profile_match_compute(profile, &context->map, may_use_profile);
    if (match.total_weight <= 0)
        return error_create(profile->header.format == PARSED_PPROF
                                ? "no sample of the profile has a caller; record with -g, or for longer"
                                : "no line of the profile has a count; record for longer");
    reply_write(output, &match, sizeof(match));
    write_display_names(profile, match.causes, match.cause_count, output);
    write_display_names(profile, match.functions, match.function_count, output);
    return NULL;
}

static struct error *read_display_names(const struct parsed_profile *profile, const struct match_loss *losses,
                                        size_t count, struct reply *reply, char **names)
{
    for (size_t i = 0; i < count; i++) {
        names[i] = xstrdup(reply_read_string(reply));
        TRY(reply_check(reply, losses[i].cause > MATCH_MATCHED && losses[i].cause < MATCH_CAUSE_END &&
                                   losses[i].function < profile->names.count));
    }
    return NULL;
}

static struct error *match_profile(struct check_context *context)
{
    struct check_result *result = context->result;
    struct profile_match *match = &result->match;
    CLEANUP(reply_deinit) struct reply reply = {0};
    TRY(reply_run_job(&reply, &(struct worker_job){match_in_worker, context, -1, .sandbox = SANDBOX_PARSER}));
    reply_read_value(&reply, match, sizeof(*match));
    TRY(reply_check(&reply, match->cause_count <= MATCH_CAUSE_END && match->function_count <= MATCH_MAX_FUNCTIONS));
    TRY(read_display_names(&result->profile, match->causes, match->cause_count, &reply, result->cause_function_names));
    return read_display_names(&result->profile, match->functions, match->function_count, &reply,
                              result->function_names);
}

static void context_deinit(struct check_context *context)
{
    source_map_deinit(&context->map);
}

struct error *check_result_compute(struct check_result *result, const struct check_request *request)
{
    CLEANUP(context_deinit) struct check_context context = {request, .result = result};
    TRY(list_binaries(request, result));
    if (request->profile)
        TRY(read_profile(request->profile, &result->profile));
    source_map_init(&context.map, result->profile.names.count);
    TRY(check_binaries(&context));
    bool has_dwarf = false, has_go = false;
    ARRAY_FOR_EACH (binary, result->binaries) {
        has_dwarf |= binary->facts.has_dwarf;
        has_go |= binary->facts.toolchain.compiler == COMPILER_GO;
    }
    if (!request->profile)
        return NULL;
    if (result->profile.header.format == PARSED_PPROF && !has_go)
        return error_create("%s is a pprof profile, which only Go's compiler takes, and Go did not build %s; check the "
                            "file that `export --format llvm` or `gcc` writes",
                            request->profile,
                            result->binaries.count > 1 ? "these binaries" : request->binaries.items[0]);
    return has_dwarf ? error_context(match_profile(&context), request->profile) : NULL;
}

void check_result_deinit(struct check_result *result)
{
    ARRAY_FOR_EACH (binary, result->binaries) {
        free(binary->build_id);
        free(binary->plain_unit_name);
        findings_deinit(&binary->findings);
    }
    free(result->binaries.items);
    parsed_profile_deinit(&result->profile);
    for (size_t i = 0; i < ARRAY_SIZE(result->cause_function_names); i++)
        free(result->cause_function_names[i]);
    for (size_t i = 0; i < ARRAY_SIZE(result->function_names); i++)
        free(result->function_names[i]);
}

struct profile_use check_result_sum_profile_use(const struct check_result *result)
{
    struct profile_use sum = {0};
    ARRAY_FOR_EACH (binary, result->binaries) {
        for (size_t state = 0; state < PROFILE_USE_STATE_COUNT; state++)
            sum.unit_counts[state] += binary->facts.profile_use.unit_counts[state];
        sum.unknown_producers |= binary->facts.profile_use.unknown_producers;
    }
    return sum;
}
