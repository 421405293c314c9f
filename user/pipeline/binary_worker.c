#include "pipeline/binary_worker.h"

#include <errno.h>
#include <math.h>

#include "pipeline/profile_generator.h"
#include "recording/kernel/kernel_frames.h"
#include "symbolize/symbolize.h"
#include "util/process/parallel.h"
#include "util/text/text.h"

/* The members of struct profile_result that are not strings, in types for which every bit pattern is valid. */
struct result_scalars {
    double split_half_overlap;
    uint32_t built_by_gcc, has_own_debug_info;
    uint64_t binary_form_size, has_probes;
};

struct worker_state {
    const struct binary_worker_job *job;
    struct profile_generator generator;
    FILE *output;
};

/* The two steps run concurrently: only the first uses libdw and `output`. */
static void run_step(void *context, size_t step)
{
    struct worker_state *state = context;
    const struct binary_worker_job *job = state->job;
    if (step == 0 && job->symbolize)
        symbolize_binary(state->generator.observed.recording, job->binary, &job->rows->locations,
                         state->generator.binary, state->output);
    if (step == 0 && job->profile)
        profile_generator_index_traced_code(&state->generator);
    if (step == 1 && job->profile)
        profile_generator_infer_counts(&state->generator);
}

/* Without a profile, missing debug info is no error; only debug info that exists and is unusable gets a warning. */
static char *make_debug_info_warning(const struct binary *binary)
{
    AUTO_ERROR struct error *dwo_error = binary_check_dwo_files(binary);
    if (dwo_error)
        return xstrdup(dwo_error->message);
    return binary->dwarf_error && file_search_has_dwarf(&binary->files) ? xstrdup(binary->dwarf_error->message) : NULL;
}

static struct error *analyze_elf(const struct binary_worker_job *job, FILE *output)
{
    CLEANUP(binary_deinit) struct binary binary = {0};
    struct binary_locator locator = *job->locator;
    /* The debug file of a kernel has hundreds of megabytes. */
    locator.skips_kernel_download = !job->is_selected;
    struct error *error = binary_locator_load(&locator, job->recording, job->binary, job->descriptor, &binary);
    if (error && job->is_archive_private)
        return error_context(error, "only root may read the binary's copy in " ARCHIVE_DIRECTORY "/, so use sudo");
    TRY(error);
    CLEANUP(binary_slice_deinit) struct binary_slice slice;
    binary_slice_init(&slice, job->recording, job->profile ? job->rows : NULL);
    CLEANUP(rebased_recording_deinit)
    struct rebased_recording rebased = kernel_frames_rebase(&slice.recording, job->binary, binary.address_base);
    struct worker_state state = {
        job, .output = output,
        .generator = {.request = job->profile,
                      .binary = &binary,
                      .is_summed = job->is_summed,
                      .observed = {&rebased.recording, job->binary, job->event, binary_get_any_file(&binary),
                                   .symbols = &binary.symbols, .totals = job->totals}}};
    parallel_for(2, (job->symbolize || job->is_summed) && job->profile ? 1 : 2, run_step, &state);
    CLEANUP(profile_result_deinit) struct profile_result result = {0};
    off_t content_start = ftello(output);
    AUTO_ERROR struct error *profile_error =
        job->profile ? profile_generator_write(&state.generator, &result, output) : NULL;
    if (!job->profile)
        result.warning = make_debug_info_warning(&binary);
    reply_end_field(output, content_start);
    struct result_scalars scalars = {result.split_half_overlap, result.built_by_gcc,
                                     file_search_has_own_dwarf(&binary.files), state.generator.binary_form_size,
                                     result.has_probes};
    reply_write(output, &scalars, sizeof(scalars));
    reply_write_string(output, result.warning);
    reply_write_string(output, profile_error ? profile_error->message : result.error_message);
    reply_write_string(output, result.flags);
    reply_write_string(output, result.profile_option);
    if (job->is_summed && result.flags)
        profile_generator_write_source_reply(&state.generator, output);
    profile_generator_deinit(&state.generator);
    return NULL;
}

static bool is_jit_code(const struct binary_worker_job *job)
{
    return recording_get_binary(job->recording, job->binary)->kind == BINARY_ANONYMOUS;
}

static struct error *run_job(void *argument, FILE *output)
{
    const struct binary_worker_job *job = argument;
    if (!is_jit_code(job))
        return analyze_elf(job, output);
    if (job->descriptor < 0)
        return error_create("the process has no perf map");
    CLEANUP(perf_map_deinit) struct perf_map perf_map;
    TRY(perf_map_init(&perf_map, job->descriptor));
    symbolize_jit_code(job->recording, job->binary, &job->rows->locations, &perf_map, output);
    return NULL;
}

static struct error *open_file(void *argument, int *descriptor)
{
    struct binary_worker_job *job = argument;
    job->descriptor = *descriptor = binary_locator_open(job->locator, job->recording, job->binary);
    job->is_archive_private = *descriptor < 0 && errno == EACCES;
    return NULL;
}

struct worker_job binary_worker_create_job(struct binary_worker_job *job)
{
    bool runs_program = job->profile && job->profile->format->runs_program;
    return (struct worker_job){run_job, job, .sandbox = runs_program ? SANDBOX_CONVERTER : SANDBOX_DOWNLOADER,
                               .open = open_file, .may_block = runs_program};
}

struct error *binary_worker_read_result(const struct binary_worker_job *job, struct reply *reply,
                                        struct profile_result *result)
{
    if (is_jit_code(job))
        return NULL;
    struct bytes content = reply_read_bytes(reply);
    struct result_scalars scalars;
    reply_read_value(reply, &scalars, sizeof(scalars));
    const char *warning = reply_read_string(reply);
    const char *error_message = reply_read_string(reply);
    const char *flags = reply_read_string(reply);
    const char *profile_option = reply_read_string(reply);
    TRY(reply_check(reply, (!job->profile || *error_message || content.size || job->is_summed) &&
                               scalars.binary_form_size <= content.size));
    result->warning = *warning ? text_make_printable(warning) : NULL;
    result->has_own_debug_info = scalars.has_own_debug_info;
    if (!job->profile)
        return NULL;
    result->split_half_overlap = fmin(1, fmax(0, scalars.split_half_overlap)); /* NaN becomes 0. */
    result->built_by_gcc = scalars.built_by_gcc;
    result->has_probes = scalars.has_probes;
    if (*error_message) {
        result->error_message = text_make_printable(error_message);
        return NULL;
    }
    result->flags = text_make_printable(flags);
    result->profile_option = text_make_printable(profile_option);
    profile_result_set_contents(result, content, scalars.binary_form_size);
    if (job->is_summed) {
        result->source = *reply;
        *reply = (struct reply){0};
    }
    return NULL;
}
