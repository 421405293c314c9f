#include "import/perf/perf_data.h"

#include <sys/stat.h>
#include <sys/wait.h>

#include "util/file.h"
#include "util/log.h"
#include "util/process/account.h"
#include "util/process/program.h"

#define SWAPPED_MAGIC "2ELIFREP" /* From a machine of the other byte order. */
#define DIRECTORY_HEADER_FILE "data"
/* The default is this host's kernel.perf_event_max_stack, usually 127. A record of 64 KiB has at most 8192 frames. */
#define MAX_STACK_OPTION "--max-stack=8192"

enum {
    MAX_PRINTED_WARNING_LINES = 10,
    FEATURE_BUILD_ID = 2,
};

/* The start of the file, as in Linux's tools/perf/Documentation/perf.data-file-format.txt. The format that perf writes
 * to a pipe ends after `size`. */
struct perf_data_header {
    char magic[8];
    uint64_t size;
    uint64_t sections[7];
    uint64_t features;
};

struct perf_data {
    const char *name;
    char *perf;
    enum sandbox_profile sandbox;
    int descriptor; /* perf inherits it. */
    char *input_option;
    struct perf_source source;
    bool has_times, has_task_ids, has_branch_records;
};

static void perf_data_deinit(struct perf_data *data)
{
    descriptor_release(&data->descriptor);
    free(data->perf);
    free(data->input_option);
    string_table_deinit(&data->source.filtered_events);
    string_table_deinit(&data->source.paths);
    ARRAY_FOR_EACH (build_id, data->source.build_ids)
        free(*build_id);
    free(data->source.build_ids.items);
}

static bool has_magic(const char *start)
{
    return strncmp(start, PERF_DATA_MAGIC, strlen(PERF_DATA_MAGIC)) == 0 ||
           strncmp(start, SWAPPED_MAGIC, strlen(SWAPPED_MAGIC)) == 0;
}

/* What cannot be read is zero. */
static struct perf_data_header read_header(const char *path)
{
    AUTO_FREE char *member = concat(path, "/" DIRECTORY_HEADER_FILE, NULL);
    AUTO_CLOSE int descriptor = file_open_regular(AT_FDCWD, member);
    descriptor = descriptor < 0 ? file_open_regular(AT_FDCWD, path) : descriptor;
    struct perf_data_header header = {0};
    (void)!pread(descriptor, &header, sizeof(header), 0);
    return header;
}

static bool is_script(const char *path)
{
    return strncmp(read_header(path).magic, "#!", strlen("#!")) == 0;
}

bool perf_data_recognize_path(const char *path)
{
    struct perf_data_header header = read_header(path);
    return has_magic(header.magic);
}

bool perf_data_recognize_stream(const struct line_reader *lines)
{
    return has_magic(lines->next);
}

/* Replaces `data->descriptor` with an unlinked file that holds `prefix` and then the rest of `source`, which may be
 * -1. */
static struct error *copy_input(struct perf_data *data, struct bytes prefix, int source)
{
    const char *directory = getenv("TMPDIR") ?: "/tmp";
    AUTO_FREE char *path = concat(directory, "/bpfsampleprof-XXXXXX", NULL), *buffer = xmalloc(FILE_BUFFER_SIZE);
    AUTO_CLOSE int copy = mkstemp(path);
    bool is_written = copy >= 0 && unlink(path) == 0 && file_write_all(copy, prefix.data, prefix.size);
    for (ssize_t size;
         is_written && source >= 0 && (size = TEMP_FAILURE_RETRY(read(source, buffer, FILE_BUFFER_SIZE)));)
        is_written = size > 0 && file_write_all(copy, buffer, size);
    if (!is_written)
        return error_system("cannot copy %s to %s for perf", data->name, directory);
    account_chown_to_invoking(copy);
    descriptor_release(&data->descriptor);
    data->descriptor = TAKE_DESCRIPTOR(copy);
    return NULL;
}

/* perf opens the input several times, as the invoking user. It gets a copy of a pipe, and of another user's file. */
static struct error *open_input(struct perf_data *data, const struct line_reader *stream)
{
    if (stream)
        return copy_input(data, (struct bytes){stream->next, stream->end - stream->next}, stream->descriptor);
    struct stat status;
    data->descriptor = open(data->name, O_RDONLY);
    if (data->descriptor < 0 || fstat(data->descriptor, &status))
        return error_system("cannot open %s", data->name);
    data->source.mtime = file_get_mtime(data->descriptor);
    if (S_ISDIR(status.st_mode) || status.st_uid == account_get_invoking_user() || status.st_mode & S_IROTH)
        return NULL;
    return copy_input(data, (struct bytes){0}, data->descriptor);
}

static struct error *check_status(const struct perf_data *data, const char *command,
                                  const struct program_result *result)
{
    if (!result->wait_status)
        return NULL;
    if (WIFSIGNALED(result->wait_status))
        return error_create("`perf %s` was terminated by signal %d (%s) while it read %s; the file may be corrupt",
                            command, WTERMSIG(result->wait_status), strsignal(WTERMSIG(result->wait_status)),
                            data->name);
    AUTO_FREE char *message = xstrdup("");
    char *rest = result->error_output.data;
    for (size_t count = 0; rest && count < MAX_PRINTED_WARNING_LINES; count++) {
        const char *line = strsep(&rest, "\n");
        message = reconcat(message, message, *line ? " " : "", line + strspn(line, " \t"), NULL);
    }
    return error_create("`perf %s` cannot read %s, which may be truncated or from a newer perf:%s", command, data->name,
                        message);
}

/* `option` may be NULL. */
static struct error *run_perf(struct perf_data *data, const char *command, const char *option,
                              struct program_result *result)
{
    const char *arguments[] = {data->perf, command, "--force", data->input_option, option, NULL};
    struct program program;
    TRY(program_start(&program, arguments, data->sandbox, -1, &data->descriptor, 1));
    TRY(program_finish(&program, result));
    return check_status(data, command, result);
}

/* Whether "`key`A|B|C" in `attributes` has `flag`. */
static bool has_flag(const char *attributes, const char *key, const char *flag)
{
    const char *flags = strstr(attributes, key);
    if (!flags)
        return false;
    AUTO_FREE char *list = string_format("|%.*s|", (int)strcspn(flags + strlen(key), ", "), flags + strlen(key));
    AUTO_FREE char *word = concat("|", flag, "|", NULL);
    return strstr(list, word);
}

/* perf refuses a field that an event lacks. Each line is "EVENT: KEY: VALUE, KEY: VALUE...". */
static struct error *read_events(struct perf_data *data)
{
    CLEANUP(program_result_deinit) struct program_result result = {0};
    TRY(run_perf(data, "evlist", "--verbose", &result));
    for (char *rest = result.output.data, *line; (line = strsep(&rest, "\n"));) {
        char *attributes = strstr(line, ": ");
        if (!attributes || !strstr(attributes, " sample_type: "))
            continue;
        *attributes++ = '\0';
        data->has_times &= has_flag(attributes, " sample_type: ", "TIME");
        data->has_task_ids &= has_flag(attributes, " sample_type: ", "TID");
        if (!has_flag(attributes, " sample_type: ", "BRANCH_STACK"))
            continue;
        data->has_branch_records = true;
        if (!has_flag(attributes, " branch_sample_type: ", "ANY"))
            string_table_intern(&data->source.filtered_events, line);
    }
    return NULL;
}

/* Each line is "BUILDID PATH". If the header has no build IDs, perf would print those of today's files instead. */
static struct error *read_build_ids(struct perf_data *data, const char *path)
{
    struct perf_data_header header = read_header(path);
    bool is_swapped = *header.magic == *SWAPPED_MAGIC;
    if ((is_swapped ? __builtin_bswap64(header.size) : header.size) < sizeof(header) ||
        !((is_swapped ? __builtin_bswap64(header.features) : header.features) & 1 << FEATURE_BUILD_ID))
        return NULL;
    CLEANUP(program_result_deinit) struct program_result result = {0};
    TRY(run_perf(data, "buildid-list", NULL, &result));
    struct perf_source *source = &data->source;
    for (char *rest = result.output.data, *line; (line = strsep(&rest, "\n"));) {
        const char *build_id = strsep(&line, " ");
        if (!line || !*build_id)
            continue;
        uint32_t index = string_table_intern(&source->paths, line + strspn(line, " "));
        if (index == source->build_ids.count)
            ARRAY_PUSH(source->build_ids, xstrdup(build_id));
        else if (strcmp(source->build_ids.items[index], build_id) != 0)
            *source->build_ids.items[index] = '\0';
    }
    return NULL;
}

static void print_warnings(char *error_output)
{
    size_t count = 0;
    for (const char *line; count < MAX_PRINTED_WARNING_LINES && (line = strsep(&error_output, "\n"));)
        if (*line && ++count)
            log_message("perf: %s", line);
}

static struct error *read_samples(struct perf_data *data, struct perf_search search, const char *count_event,
                                  struct recording *recording)
{
    AUTO_FREE char *fields =
        concat("--fields=comm,period,event,ip,sym,symoff,dso", data->has_task_ids ? ",pid,tid" : "",
               data->has_times ? ",time" : "", data->has_branch_records ? ",brstack" : "", NULL);
    const char *arguments[] = {data->perf,
                               "script",
                               "--force",
                               data->input_option,
                               fields,
                               "--ns",
                               "--no-inline",
                               MAX_STACK_OPTION,
                               "--show-mmap-events",
                               "--show-task-events",
                               "--show-lost-events",
                               NULL};
    int ends[2];
    if (pipe2(ends, O_CLOEXEC))
        return error_system("cannot create a pipe for perf");
    AUTO_CLOSE int read_end = ends[0], write_end = ends[1];
    struct program program;
    TRY(program_start(&program, arguments, data->sandbox, write_end, &data->descriptor, 1));
    descriptor_release(&write_end);
    AUTO_FREE char *name = concat("perf's text of ", data->name, NULL);
    struct line_reader lines;
    search.source = &data->source;
    AUTO_ERROR struct error *error = line_reader_init_descriptor(&lines, TAKE_DESCRIPTOR(read_end), name)
                                         ?: perf_script_read(&lines, &search, count_event, recording);
    bool has_read_all = lines.descriptor < 0;
    line_reader_deinit(&lines);
    CLEANUP(program_result_deinit) struct program_result result = {0};
    TRY(program_finish(&program, &result));
    if (has_read_all)
        TRY(check_status(data, "script", &result));
    /* perf exits with status 0 if the format that it writes to a pipe is truncated. */
    if (result.error_output.data && strstr(result.error_output.data, "unexpected end of event stream"))
        log_message("%s is truncated; only the samples of its complete records are imported", data->name);
    print_warnings(result.error_output.data);
    return TAKE(error);
}

struct error *perf_data_read(const char *name, const struct line_reader *stream, const struct perf_search *search,
                             const char *count_event, struct recording *recording)
{
    CLEANUP(perf_data_deinit)
    struct perf_data data = {.name = name,
                             .perf = program_find_versioned("perf"),
                             .descriptor = -1,
                             .source.is_perf_data = true,
                             .has_times = true,
                             .has_task_ids = true};
    if (!data.perf)
        return error_create("%s is perf's data, and perf is not in PATH; install the package linux-perf (Debian), "
                            "linux-tools-generic (Ubuntu) or perf (Fedora, RHEL, Arch, Alpine)",
                            name);
    data.sandbox = is_script(data.perf) ? SANDBOX_TOOL_SCRIPT : SANDBOX_TOOL;
    /* ~/.perfconfig changes the text: call-graph.order reverses the call chains. */
    setenv("PERF_CONFIG", "/dev/null", true);
    TRY(open_input(&data, stream));
    AUTO_FREE char *path = string_format("/proc/self/fd/%d", data.descriptor);
    data.input_option = concat("--input=", path, NULL);
    TRY(read_events(&data));
    TRY(read_build_ids(&data, path));
    return read_samples(&data, *search, count_event, recording);
}
