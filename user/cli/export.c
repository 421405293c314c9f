/* The `export` command: writes a recording in another tool's format. */
#include <signal.h>

#include "callgraph/stack_ends.h"
#include "cli/commands.h"
#include "cli/diff/diff_input.h"
#include "cli/export/binary_export.h"
#include "report/cost_scale.h"
#include "util/log.h"
#include "util/process/reply.h"

struct export_options {
    struct input_options *input;
    const char *format, *output;
    unsigned gcc_release;
    struct sum_options sum;
    struct diff_options diff;
};

enum {
    OPTION_FORMAT = 256,
    OPTION_GCC_VERSION,
    OPTION_TARGET,
    OPTION_OLD_SOURCE,
    OPTION_NEW_SOURCE,
    OPTION_DIFF,
    OPTION_DIFF_BUILDS,
};

static const struct argp_option option_table[] = {
    {.doc = "Output:", .group = 1},
    {"format", OPTION_FORMAT, "FORMAT", 0, "one of those listed below; required", 0},
    {"gcc-version", OPTION_GCC_VERSION, "N", 0,
     "the GCC that will read --format gcc, such as 14 (default: the one that built the binary)", 0},
    {"output", 'o', "FILE", 0,
     "write this one file, or standard output for - (default: files in DIR, or else in the working directory)", 0},
    {.doc = "Newer sources, with --format llvm, llvm-binary or gcc:", .group = 2},
    {"target", OPTION_TARGET, "BINARY", 0,
     "move the profile to the names and lines of this build of newer sources; repeatable", 0},
    {"old-source", OPTION_OLD_SOURCE, "DIR", 0, "the sources of the recorded build", 0},
    {"new-source", OPTION_NEW_SOURCE, "DIR", 0, "the sources that are to use the profile", 0},
    {.doc = "Differences, with --format html:", .group = 3},
    {"diff", OPTION_DIFF, "OTHER_DIR", 0, "color what grew and what shrank since that recording", 0},
    {"diff-builds", OPTION_DIFF_BUILDS, "ID,ID", 0,
     "the same from the first of these builds to the second, in one recording", 0},
    {0},
};

/* Accepts "14" and "14.2.0". */
static unsigned parse_gcc_release(const char *value, struct argp_state *state)
{
    unsigned long release = strtoul(value, NULL, 10);
    if (value[strspn(value, "0123456789.")] || release < 5 || release > UINT8_MAX)
        argp_error(state, "--gcc-version takes a release of GCC from 5 on, such as 14, not '%s'", value);
    return release;
}

static error_t parse_option(int key, char *value, struct argp_state *state)
{
    struct export_options *options = state->input;
    switch (key) {
    case OPTION_FORMAT:
        options->format = value;
        return 0;
    case OPTION_GCC_VERSION:
        options->gcc_release = parse_gcc_release(value, state);
        return 0;
    case OPTION_TARGET:
        ARRAY_PUSH(options->sum.targets, value);
        return 0;
    case OPTION_OLD_SOURCE:
        options->sum.old_source = value;
        return 0;
    case OPTION_NEW_SOURCE:
        options->sum.new_source = value;
        return 0;
    case OPTION_DIFF:
        options->diff.directory = value;
        return 0;
    case OPTION_DIFF_BUILDS:
        options->diff.builds = diff_options_parse_builds(state, value);
        return 0;
    case 'o':
        options->output = value;
        return 0;
    case ARGP_KEY_INIT:
        state->child_inputs[0] = options->input;
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

struct export_job {
    const struct export_format *format;
    const struct sample_selection *selection;
    const struct export_diff *diff; /* NULL without --diff and --diff-builds. */
    const char *directory, *name;
    int descriptor;
};

static void exit_on_broken_pipe(int signal_number)
{
    (void)signal_number;
    _exit(EXIT_SUCCESS);
}

/* Writes directly to the destination, since folded stacks can take gigabytes. */
static struct error *write_in_worker(void *argument, FILE *result)
{
    (void)result;
    const struct export_job *export_job = argument;
    signal(SIGPIPE, exit_on_broken_pipe);
    FILE *output = fdopen(dup(export_job->descriptor), "w");
    if (!output)
        return error_system("cannot write %s", export_job->name);
    AUTO_FREE char *buffer = xmalloc(FILE_BUFFER_SIZE);
    setbuffer(output, buffer, FILE_BUFFER_SIZE);
    if (export_job->diff)
        export_job->format->write_diff(export_job->diff, output);
    else
        export_job->format->write_recording(export_job->selection, output);
    bool failed = ferror(output);
    return fclose(output) || failed ? error_system("cannot write %s", export_job->name) : NULL;
}

static struct error *fill_from_worker(const void *context, int descriptor, const char *name)
{
    struct export_job export_job = *(const struct export_job *)context;
    export_job.descriptor = descriptor;
    export_job.name = name;
    struct worker_job job = {write_in_worker, &export_job, descriptor, SANDBOX_EXPORTER, .may_block = true};
    CLEANUP(reply_deinit) struct reply reply = {0};
    return error_context(reply_run_job(&reply, &job), export_job.directory);
}

static struct error *run_export_job(const struct export_destination *destination, struct export_job export_job)
{
    AUTO_FREE char *name = concat(EXPORT_RECORDING_STEM, export_job.format->suffix, NULL);
    AUTO_FREE char *path = export_destination_get_path(destination, name);
    if (destination->output) {
        TRY(export_destination_write_output(destination, fill_from_worker, &export_job));
    } else {
        TRY(file_write_with(AT_FDCWD, path, fill_from_worker, &export_job));
        export_destination_register(destination, &(struct string_list){.items = (const char *[]){name}, .count = 1});
        log_message("wrote %s", path);
    }
    struct stack_ends ends = stack_ends_count(export_job.selection);
    AUTO_FREE char *description = stack_ends_describe(&ends);
    if (!stack_ends_are_complete(&ends))
        log_message("%s", description);
    return NULL;
}

static struct error *export_recording(const struct export_destination *destination, struct input *input,
                                      const struct export_format *format, const struct export_options *options)
{
    TRY(input_symbolize(input, ANALYZER_SCOPE_ALL));
    if (!options->diff.directory && !options->diff.builds)
        return run_export_job(destination, (struct export_job){format, &input->selection, .directory = input->name});
    struct report report = report_create(input->name, &input->selection, &input->locator, (struct report_options){0});
    struct diff_request request = {options->diff, &report, options->input, ANALYZER_SCOPE_ALL};
    CLEANUP(diff_input_deinit) struct diff_input diff;
    TRY(diff_input_init(&diff, &request));
    const struct report *before = &diff.reports[DIFF_BEFORE], *after = &diff.reports[DIFF_AFTER];
    struct export_diff comparison = {{before->selection, after->selection},
                                     {before->name, after->name},
                                     cost_scale_get_divisor(cost_scale_choose(after))};
    return run_export_job(destination,
                          (struct export_job){format, after->selection, &comparison, .directory = input->name});
}

static struct error *check_source_directory(const char *option, const char *path)
{
    AUTO_CLOSE int directory = path ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    return path && directory < 0 ? error_system("%s %s", option, path) : NULL;
}

static struct error *check_options(const struct export_options *options, const struct export_format *format)
{
    const struct input_options *input = options->input;
    if (!format->write_recording &&
        (input->commands.count || input->cgroups.count || input->pids.count || input->tids.count))
        return error_usage(
            "--pid, --tid, --comm and --cgroup do not apply to the format %s, which is for entire binaries",
            format->name);
    if (options->diff.directory && options->diff.builds)
        return error_usage("--diff and --diff-builds exclude each other");
    if ((options->diff.directory || options->diff.builds) && !format->write_diff)
        return error_usage("--diff and --diff-builds apply only to --format html");
    if (options->gcc_release && !format->for_gcc)
        return error_usage("--gcc-version applies only to --format gcc");
    if (!options->sum.old_source != !options->sum.new_source)
        return error_usage("--old-source and --new-source must be given together");
    if (sum_options_move_counts(&options->sum) && !format->write_source)
        return error_usage("--target, --old-source and --new-source apply only to --format llvm, llvm-binary and gcc%s",
                           format->for_bolt ? "; BOLT matches the format bolt-yaml to a new build itself" : "");
    TRY(check_source_directory("--old-source", options->sum.old_source));
    return check_source_directory("--new-source", options->sum.new_source);
}

struct error *command_export(int argc, char **argv, int *status)
{
    (void)status;
    static const struct argp_child children[] = {{.argp = &input_parser, .header = "Filters and files:", .group = 4},
                                                 {0}};
    AUTO_FREE char *formats = export_formats_describe();
    AUTO_FREE char *help = concat("Writes the recording in DIR (default: the newest profile-*), or the sum of several, "
                                  "or of s3://BUCKET/PREFIX, in another tool's format.\v",
                                  formats, NULL);
    struct argp parser = {.options = option_table, .parser = parse_option, .doc = help, .children = children};
    CLEANUP(input_options_deinit) struct input_options input_options = {0};
    struct export_options options = {.input = &input_options};
    argp_parse(&parser, argc, argv, 0, NULL, &options);
    AUTO_FREE struct string_list targets = options.sum.targets;
    const struct export_format *format;
    TRY(export_format_find(options.format, &format));
    TRY(check_options(&options, format));
    CLEANUP(input_deinit) struct input input;
    TRY(input_init(&input, options.input));
    struct export_destination destination = export_destination_create(options.output, &input);
    if (format->write_recording)
        return export_recording(&destination, &input, format, &options);
    options.sum.is_single_file = options.output;
    struct analyzer_request request = {format,        input_options.event, options.gcc_release, input_options.binaries,
                                       input.locator, .sum = options.sum};
    return binary_export_run(&input, request, &destination);
}
