#include "cli/output.h"

#include "cli/run_summary.h"
#include "store/intervals.h"

enum {
    OPTION_APPEND = 256,
    OPTION_OVERWRITE,
    OPTION_BINARY,
    OPTION_DEBUG_DIR,
};

static const struct argp_option option_table[] = {
    {NULL, 0, NULL, 0, "Output:", 3},
    {"output", 'o', "DIR", 0, "the output directory (default: profile-YYYYMMDD-HHMMSS)", 0},
    {"append", OPTION_APPEND, NULL, 0, "add to the recording in DIR", 0},
    {"overwrite", OPTION_OVERWRITE, NULL, 0, "replace the output in DIR, at the end", 0},
    {"binary", OPTION_BINARY, "GLOB", 0,
     "write profiles only for binaries with this base name, path or soname; repeatable", 0},
    {"debug-dir", OPTION_DEBUG_DIR, "DIR", 0, "another directory to search for binaries and debug files; repeatable",
     0},
    {0},
};

static void set_policy(struct argp_state *state, enum output_policy policy)
{
    struct output_options *options = state->input;
    if (options->policy != OUTPUT_REFUSE && options->policy != policy)
        argp_failure(state, argp_err_exit_status, 0, "--append and --overwrite exclude each other");
    options->policy = policy;
}

static error_t parse_option(int key, char *value, struct argp_state *state)
{
    struct output_options *options = state->input;
    switch (key) {
    case 'o':
        options->path = value;
        return 0;
    case OPTION_APPEND:
        set_policy(state, OUTPUT_APPEND);
        return 0;
    case OPTION_OVERWRITE:
        set_policy(state, OUTPUT_OVERWRITE);
        return 0;
    case OPTION_BINARY:
        ARRAY_PUSH(options->profiles.binaries, value);
        return 0;
    case OPTION_DEBUG_DIR:
        ARRAY_PUSH(options->profiles.locator.debug_directories, value);
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp parser = {.options = option_table, .parser = parse_option};

const struct argp_child output_options_parser[] = {{.argp = &parser}, {0}};

struct error *output_options_finish(struct output_options *options)
{
    if (options->policy != OUTPUT_REFUSE && !options->path)
        return error_usage("--append and --overwrite need --output");
    TRY(export_format_find("llvm", &options->profiles.format));
    return binary_locator_check(&options->profiles.locator);
}

void output_options_deinit(struct output_options *options)
{
    free(options->profiles.binaries.items);
    free(options->profiles.locator.debug_directories.items);
}

struct error *output_open_directory(const struct output_options *options, struct output_directory *directory)
{
    TRY(output_directory_init(directory, options->path, options->policy));
    if (directory->policy == OUTPUT_APPEND && !directory->previous_chunk_count &&
        intervals_exist(directory->descriptor))
        return error_create("%s contains intervals; choose another directory", directory->path);
    return NULL;
}

struct error *output_write(const struct output_options *options, const struct output_directory *directory,
                           struct recording *recording)
{
    CLEANUP(profile_results_deinit) struct profile_results results = {0};
    TRY(output_job_run(directory, recording, options->profiles, &results));
    run_summary_print(directory->path, recording, &results);
    return analyzer_check_globs(recording, &options->profiles.binaries, &results);
}
