/* The `import` command: converts the samples of another tool to an output directory. */
#include "cli/commands.h"
#include "cli/option_value.h"
#include "cli/output.h"
#include "import/pc_list/gmon_reader.h"
#include "import/pc_list/pc_list.h"
#include "import/perf/perf_data.h"
#include "import/perf/perf_reader.h"
#include "util/clock.h"
#include "util/file.h"

struct import_options {
    const char *file, *frequency, *count_event;
    struct pc_list_request list;
    struct output_options *output;
};

enum {
    OPTION_ELF = 256,
    OPTION_COUNT_EVENT,
    OPTION_PAIRS,
    OPTION_COLUMNS,
};

static const struct argp_option option_table[] = {
    {"elf", OPTION_ELF, "ELF", 0, "the program that was sampled; a list needs it", 1},
    {"count-event", OPTION_COUNT_EVENT, "NAME", 0,
     "the event of perf that gives execution counts (default: the heaviest known one)", 0},
    {NULL, 0, NULL, 0, "Lists of program counters:", 2},
    {"pairs", OPTION_PAIRS, NULL, 0, "each line has a caller's address and then its callee's", 0},
    {"columns", OPTION_COLUMNS, "NAME,...", 0,
     "the meaning of each column: pc, caller, count or skip (default: inferred from the list)", 0},
    {"frequency", 'F', "HZ", 0, "the samples were taken at this frequency, so they measure time", 0},
    {0},
};

static error_t parse_option(int key, char *value, struct argp_state *state)
{
    struct import_options *options = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = options->output;
        return 0;
    case OPTION_ELF:
        options->list.elf = value;
        return 0;
    case OPTION_COUNT_EVENT:
        options->count_event = value;
        return 0;
    case OPTION_PAIRS:
        options->list.pairs = true;
        return 0;
    case OPTION_COLUMNS:
        options->list.columns = value;
        return 0;
    case 'F':
        options->frequency = value;
        return 0;
    case ARGP_KEY_ARG:
        if (options->file)
            argp_error(state, "only one file can be imported at a time; add others with --append");
        options->file = value;
        return 0;
    case ARGP_KEY_NO_ARGS:
        argp_error(state, "name the file to import, or - for standard input");
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static struct error *options_init(struct import_options *options, int argc, char **argv)
{
    static const struct argp parser = {
        .options = option_table,
        .parser = parse_option,
        .children = output_options_parser,
        .args_doc = "FILE",
        .doc =
            "Makes an output directory from a perf.data file, the text of `perf script`, or program counters: a list, "
            "a debugger's log or a gmon.out."
            "\vFILE is - for standard input. Listed addresses are hexadecimal, as linked.",
    };
    argp_parse(&parser, argc, argv, 0, NULL, options);
    if (options->frequency)
        TRY(option_value_parse_count("--frequency", options->frequency, 1, SECOND, &options->list.frequency));
    return output_options_finish(options->output);
}

/* 0 unless the input is a regular file. */
static uint64_t get_input_mtime(const char *path)
{
    AUTO_CLOSE int descriptor = file_open_regular(AT_FDCWD, strcmp(path, "-") == 0 ? "/dev/stdin" : path);
    return descriptor < 0 ? 0 : file_get_mtime(descriptor);
}

/* `lines` is NULL for a perf.data that is read by its path. */
static struct error *read_perf_samples(const struct import_options *options, struct line_reader *lines,
                                       struct recording *recording)
{
    const struct pc_list_request *list = &options->list;
    const char *name = lines ? lines->name : options->file;
    if (list->pairs || list->columns || list->frequency)
        return error_usage("%s is from perf; --pairs, --columns and --frequency are for lists", name);
    struct perf_source source = {.mtime = get_input_mtime(options->file)};
    struct perf_search search = {list->elf, list->debug_directories, &source};
    if (!lines || perf_data_recognize_stream(lines))
        return perf_data_read(name, lines, &search, options->count_event, recording);
    return perf_script_read(lines, &search, options->count_event, recording);
}

static struct error *read_samples(const struct import_options *options, struct recording *recording)
{
    if (perf_data_recognize_path(options->file))
        return read_perf_samples(options, NULL, recording);
    CLEANUP(line_reader_deinit) struct line_reader lines;
    TRY(line_reader_init(&lines, options->file));
    if (perf_data_recognize_stream(&lines) ||
        (!gmon_reader_recognize(&lines) && perf_reader_recognize(&lines, options->list.elf)))
        return read_perf_samples(options, &lines, recording);
    if (options->count_event)
        return error_usage("%s is a list, which has no events; --count-event is for perf's samples", lines.name);
    return pc_list_read(&lines, &options->list, recording);
}

struct error *command_import(int argc, char **argv, int *status)
{
    (void)status;
    CLEANUP(output_options_deinit) struct output_options output_options = {0};
    struct import_options options = {.output = &output_options};
    TRY(options_init(&options, argc, argv));
    AUTO_CLOSE int elf = options.list.elf ? file_open_regular(AT_FDCWD, options.list.elf) : -1;
    if (options.list.elf && elf < 0)
        return error_system("--elf %s", options.list.elf);
    options.list.descriptor = elf;
    options.list.debug_directories = output_options.profiles.locator.debug_directories;
    CLEANUP(output_directory_deinit) struct output_directory directory = {.descriptor = -1};
    TRY(output_open_directory(options.output, &directory));

    CLEANUP(recording_deinit) struct recording recording;
    recording_init(&recording);
    TRY(read_samples(&options, &recording));
    return output_write(options.output, &directory, &recording);
}
