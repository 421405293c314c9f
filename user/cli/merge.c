/* The `merge` command: sums output directories into one. */
#include <sys/stat.h>

#include "cli/commands.h"
#include "cli/filter_options.h"
#include "cli/output.h"
#include "push/s3/s3_input.h"
#include "push/s3/s3_location.h"
#include "push/s3/s3_rollup.h"
#include "recording/binary_globs.h"
#include "recording/filter/decay.h"
#include "recording/storage.h"
#include "store/intervals.h"
#include "util/log.h"

struct merge_options {
    struct string_list inputs;
    struct output_options output;
    struct part_filter_options filter;
};

static error_t parse_option(int key, char *value, struct argp_state *state)
{
    struct merge_options *options = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &options->output;
        state->child_inputs[1] = &options->filter;
        return 0;
    case ARGP_KEY_ARG:
        ARRAY_PUSH(options->inputs, value);
        return 0;
    case ARGP_KEY_NO_ARGS:
        argp_error(state, "name the directories to merge");
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static void options_deinit(struct merge_options *options)
{
    free(options->inputs.items);
    free(options->filter.labels.items);
    output_options_deinit(&options->output);
}

static bool is_same_directory(const char *left_path, const char *right_path)
{
    struct stat left, right;
    return stat(left_path, &left) == 0 && stat(right_path, &right) == 0 && left.st_dev == right.st_dev &&
           left.st_ino == right.st_ino;
}

static bool writes_rollup(const struct merge_options *options)
{
    return options->output.path && s3_object_store.is_url(options->output.path);
}

static struct error *check_rollup_options(const struct merge_options *options)
{
    const struct output_options *output = &options->output;
    if (options->filter.half_life)
        return error_usage(
            "a roll-up stands for its recordings at their full weight; pass --half-life when reading it");
    if (output->policy != OUTPUT_REFUSE || output->profiles.binaries.count ||
        output->profiles.locator.debug_directories.count)
        return error_usage("a roll-up is a new object without profiles; leave out --append, --overwrite, --binary and "
                           "--debug-dir");
    return s3_location_check(output->path);
}

static struct error *options_init(struct merge_options *options, int argc, char **argv)
{
    const struct argp_child children[] = {
        output_options_parser[0], {.argp = &filter_options_parser, .header = "Filters:", .group = 1}, {0}};
    const struct argp parser = {
        .parser = parse_option,
        .children = children,
        .args_doc = "DIR...",
        .doc = "Adds up the recordings in the directories, by build ID, into one output directory with its profiles."
               "\vA directory of intervals counts as their sum, and s3://BUCKET/PREFIX as all that was pushed there. "
               "Each recording counts once, so order and grouping do not change the result. -o s3://BUCKET/PREFIX "
               "writes a roll-up, which readers then take in place of its recordings.",
    };
    argp_parse(&parser, argc, argv, 0, NULL, options);
    struct output_options *output = &options->output;
    options->filter.is_partition = writes_rollup(options);
    if (writes_rollup(options))
        return check_rollup_options(options);
    if (options->filter.half_life && output->policy == OUTPUT_APPEND)
        return error_usage("--append cannot apply --half-life to the samples that the output already has; name the "
                           "output as an input too, and pass --overwrite");
    ARRAY_FOR_EACH (input, options->inputs)
        if (output->path && output->policy != OUTPUT_OVERWRITE && is_same_directory(*input, output->path))
            return error_usage("%s is both an input and the output; to add to it, pass --overwrite, or pass "
                               "--append and leave it out of the inputs",
                               *input);
    return output_options_finish(output);
}

/* False for a directory of intervals: this process holds its lock, so an interrupted interval would seem to grow. */
static bool is_running_total(const struct output_directory *directory, struct string_list inputs)
{
    ARRAY_FOR_EACH (input, inputs)
        if (is_same_directory(*input, directory->path))
            return recording_exists(directory->descriptor);
    return false;
}

/* Nothing is written, but each of the --binary `globs` must still match. */
static struct error *finish_redundant_append(const struct output_directory *directory, struct string_list globs)
{
    CLEANUP(recording_deinit) struct recording total;
    recording_init(&total);
    if (globs.count)
        TRY(error_context(recording_read_sum(&(struct recording_sum){.recording = &total}, directory->descriptor),
                          directory->path));
    ARRAY_FOR_EACH (glob, globs)
        TRY(binary_globs_require_match(&total, *glob));
    log_message("%s already has all of the selected recordings", directory->path);
    return NULL;
}

static struct error *merge_into_directory(const struct output_options *output, struct merge_request request)
{
    CLEANUP(output_directory_deinit) struct output_directory directory = {.descriptor = -1};
    TRY(output_open_directory(output, &directory));
    request.previous = directory.previous.provenance;
    request.omits_growing_intervals = output->policy == OUTPUT_APPEND || is_running_total(&directory, request.inputs);

    CLEANUP(recording_deinit) struct recording recording;
    recording_init(&recording);
    CLEANUP(archive_index_deinit) struct archive_index archives;
    archive_index_init(&archives);
    struct merge_result result;
    TRY(directory_merger_run(&request, &recording, &archives, &result));
    if (result.is_redundant)
        return finish_redundant_append(&directory, output->profiles.binaries);
    if (result.skipped_count && directory.policy == OUTPUT_OVERWRITE && intervals_exist(directory.descriptor))
        return error_create("--overwrite would remove the intervals in %s, and %zu could not be read; move those "
                            "away, or choose another output",
                            directory.path, result.skipped_count);
    TRY(error_context(archive_index_copy_all(&archives, directory.descriptor), directory.path));
    return output_write(output, &directory, &recording);
}

static struct error *merge_into_bucket(const char *url, const struct merge_request *request)
{
    CLEANUP(recording_deinit) struct recording recording;
    recording_init(&recording);
    TRY(directory_merger_run(request, &recording, NULL, &(struct merge_result){0}));
    if (decay_is_applied(&recording))
        return error_create("an input was merged with --half-life, but a roll-up stands for its recordings at their "
                            "full weight; name the original recordings as inputs");
    return s3_rollup_write(url, &recording);
}

struct error *command_merge(int argc, char **argv, int *status)
{
    (void)status;
    CLEANUP(options_deinit) struct merge_options options = {0};
    TRY(options_init(&options, argc, argv));
    struct merge_request request = {options.inputs, &options.filter, &s3_object_store, .rejects_partial_overlap = true,
                                    .omits_growing_intervals = writes_rollup(&options)};
    return writes_rollup(&options) ? merge_into_bucket(options.output.path, &request)
                                   : merge_into_directory(&options.output, request);
}
