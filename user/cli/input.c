#include "cli/input.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <glob.h>

#include "cli/filter_options.h"
#include "cli/option_value.h"
#include "import/perf/perf_data.h"
#include "push/s3/s3_input.h"
#include "recording/binary_globs.h"
#include "recording/event_kind.h"
#include "recording/filter/thread_filter.h"
#include "recording/storage.h"
#include "store/intervals.h"
#include "util/log.h"
#include "util/text/glob.h"
#include "util/text/name_list.h"

#define CGROUP_MOUNT "/sys/fs/cgroup"

enum {
    OPTION_BINARY = 512,
    OPTION_COMM,
    OPTION_TID,
    OPTION_CGROUP,
    OPTION_DEBUG_DIR,
};

enum {
    MAX_LISTED_VALUES = 12,
    MAX_LISTED_DIRECTORIES = 3,
    MAX_COMMAND_LENGTH = 15,
};

static const struct argp_option option_table[] = {
    {"binary", OPTION_BINARY, "GLOB", 0, "only binaries with this base name, path, soname or NAME.BUILDID8; repeatable",
     0},
    {"comm", OPTION_COMM, "GLOB", 0, "only samples of commands with this name; repeatable", 0},
    {"pid", 'p', "PID[,PID]", 0, "only samples of these processes; repeatable", 0},
    {"tid", OPTION_TID, "TID[,TID]", 0, "only samples of these threads; repeatable", 0},
    {"cgroup", OPTION_CGROUP, "PATH", 0, "only samples in or below this cgroup; a glob, and repeatable", 0},
    {"event", 'e', "NAME", 0, "the recorded event to use (default: the one that counts come from)", 0},
    {"debug-dir", OPTION_DEBUG_DIR, "DIR", 0, "also search here for binaries and debug files; repeatable", 0},
    {0},
};

static error_t add_ids(struct argp_state *state, const char *option, const char *list, struct hash_table *ids)
{
    AUTO_FREE char *copy = xstrdup(list);
    for (char *rest = copy, *item; (item = strsep(&rest, ","));) {
        uint64_t id = 0;
        AUTO_ERROR struct error *error = option_value_parse_count(option, item + strspn(item, " "), 1, INT32_MAX, &id);
        if (error)
            argp_error(state, "%s", error->message);
        hash_table_intern(ids, &(uint32_t){id});
    }
    return 0;
}

static error_t parse_option(int key, char *value, struct argp_state *state)
{
    struct input_options *options = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &options->filter;
        options->pids = options->tids = HASH_TABLE_OF_KEYS(uint32_t);
        return 0;
    case OPTION_BINARY:
        ARRAY_PUSH(options->binaries, value);
        return 0;
    case OPTION_COMM:
        ARRAY_PUSH(options->commands, value);
        return 0;
    case 'p':
        return add_ids(state, "--pid", value, &options->pids);
    case OPTION_TID:
        return add_ids(state, "--tid", value, &options->tids);
    case OPTION_CGROUP:
        ARRAY_PUSH(options->cgroups, value);
        return 0;
    case OPTION_DEBUG_DIR:
        ARRAY_PUSH(options->debug_directories, value);
        return 0;
    case 'e':
        options->event = value;
        return 0;
    case ARGP_KEY_ARG:
        ARRAY_PUSH(options->directories, value);
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp_child children[] = {{.argp = &filter_options_parser}, {0}};

const struct argp input_parser = {
    .options = option_table, .parser = parse_option, .args_doc = "[DIR...]", .children = children};

void input_options_deinit(struct input_options *options)
{
    free(options->directories.items);
    free(options->filter.labels.items);
    free(options->binaries.items);
    free(options->commands.items);
    hash_table_deinit(&options->pids);
    hash_table_deinit(&options->tids);
    free(options->cgroups.items);
    free(options->debug_directories.items);
}

/* Default directories are named after their time, so the newest sorts last. */
static char *find_newest_directory(void)
{
    CLEANUP(globfree) glob_t found = {0};
    glob("profile-*", 0, NULL, &found);
    for (size_t i = found.gl_pathc; i--;) {
        AUTO_CLOSE int directory = open(found.gl_pathv[i], O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (directory >= 0 && (recording_exists(directory) || intervals_exist(directory)))
            return xstrdup(found.gl_pathv[i]);
    }
    return NULL;
}

static struct error *choose_event(const char *name, const struct recording *recording, uint32_t *event)
{
    if (!name && !recording->samples.count)
        return error_create("the recording has no samples");
    TRY(analyzer_select_event(recording, name, event));
    bool has_other_event = false;
    for (uint32_t other = 0; !name && !has_other_event && other < recording->events.count; other++)
        has_other_event = other != *event && !event_kind_is_auxiliary(recording, other);
    if (has_other_event)
        log_message("using the event %s; --event chooses another", recording_get_event_name(recording, *event));
    return NULL;
}

/* The kernel truncates a command name to MAX_COMMAND_LENGTH bytes. */
static bool command_matches(const char *glob, const char *command)
{
    return strncmp(glob, command, strlen(command) == MAX_COMMAND_LENGTH ? MAX_COMMAND_LENGTH : SIZE_MAX) == 0 ||
           glob_matches_name(glob, command);
}

/* Accepts the same paths as `record --cgroup`. Backslashes are literal, since systemd's names contain them. */
static bool cgroup_matches(const char *glob, const char *cgroup)
{
    if (strncmp(glob, CGROUP_MOUNT, strlen(CGROUP_MOUNT)) == 0)
        glob += strlen(CGROUP_MOUNT);
    AUTO_FREE char *pattern = xstrdup(glob + strspn(glob, "/"));
    for (size_t length = strlen(pattern); length && pattern[length - 1] == '/'; length--)
        pattern[length - 1] = '\0';
    return !*pattern || fnmatch(pattern, cgroup + strspn(cgroup, "/"), FNM_LEADING_DIR | FNM_NOESCAPE) == 0;
}

/* A filter on one string member of struct recording_sample. */
struct string_filter {
    const char *option;
    size_t member_offset;
    bool (*matches)(const char *glob, const char *text);
};

static struct error *create_no_match_error(const struct recording *recording, const char *option, const char *glob,
                                           const struct hash_table *values)
{
    AUTO_FREE struct string_list names = {0};
    HASH_TABLE_FOR_EACH (uint32_t, value, *values)
        ARRAY_PUSH(names, recording_get_string(recording, *value));
    AUTO_FREE char *list = name_list_format(&names, MAX_LISTED_VALUES);
    return error_create("%s %s matches no samples (sampled: %s)", option, glob, *list ? list : "none");
}

static struct error *select_strings(const struct recording *recording, struct string_filter filter,
                                    const struct string_list *globs, const bool **selected)
{
    if (!globs->count)
        return NULL;
    CLEANUP(hash_table_deinit) struct hash_table values = HASH_TABLE_OF_KEYS(uint32_t);
    HASH_TABLE_FOR_EACH (struct recording_sample, sample, recording->samples)
        hash_table_intern(&values, (const char *)sample + filter.member_offset);
    bool *is_selected = xcalloc(recording->strings.count, sizeof(*is_selected));
    *selected = is_selected;
    ARRAY_FOR_EACH (glob, *globs) {
        bool matched = false;
        HASH_TABLE_FOR_EACH (uint32_t, value, values)
            if (filter.matches(*glob, recording_get_string(recording, *value)))
                matched = is_selected[*value] = true;
        if (!matched)
            return create_no_match_error(recording, filter.option, *glob, &values);
    }
    return NULL;
}

static struct error *select_samples(struct input *input, const struct input_options *options)
{
    const struct recording *recording = &input->recording;
    struct sample_selection *selection = &input->selection;
    TRY(choose_event(options->event, recording, &selection->event));
    selection->binaries = binary_globs_match(recording, &options->binaries);
    selection->kernel = binary_globs_match_kernel(&options->binaries);
    selection->pids = options->pids.count ? &options->pids : NULL;
    selection->tids = options->tids.count ? &options->tids : NULL;
    TRY(thread_filter_check(selection, input->name));
    struct string_filter command = {"--comm", offsetof(struct recording_sample, command), command_matches};
    struct string_filter cgroup = {"--cgroup", offsetof(struct recording_sample, cgroup), cgroup_matches};
    TRY(select_strings(recording, command, &options->commands, &selection->commands));
    return select_strings(recording, cgroup, &options->cgroups, &selection->cgroups);
}

static struct error *read_one_directory(struct input *input, struct merge_request request)
{
    input->name = request.inputs.count ? xstrdup(request.inputs.items[0]) : find_newest_directory();
    if (!input->name)
        return error_create("there is no profile-* directory with a recording here; name the directory to read");
    input->locator.directory = input->directory = input->name;
    request.inputs = (struct string_list){.items = &input->directory, .count = 1};
    request.preserves_single_part = true;
    return directory_merger_run(&request, &input->recording, NULL, &(struct merge_result){0});
}

static struct error *read_inputs(struct input *input, const struct input_options *options)
{
    struct string_list paths = options->directories;
    struct merge_request request = {paths, &options->filter, .objects = &s3_object_store};
    if (!paths.count || (paths.count == 1 && !s3_object_store.is_url(paths.items[0])))
        return read_one_directory(input, request);
    input->locator.archives = &input->archives;
    TRY(directory_merger_run(&request, &input->recording, &input->archives, &(struct merge_result){0}));
    ARRAY_SORT(paths, compare_strings);
    input->name = name_list_format(&paths, MAX_LISTED_DIRECTORIES);
    return NULL;
}

struct error *input_init(struct input *input, const struct input_options *options)
{
    *input = (struct input){.locator.debug_directories = options->debug_directories,
                            .selection.recording = &input->recording};
    recording_init(&input->recording);
    archive_index_init(&input->archives);
    TRY(binary_locator_check(&input->locator));
    ARRAY_FOR_EACH (path, options->directories)
        if (perf_data_recognize_path(*path))
            return error_create("%s is perf's data; convert it first, with `bpfsampleprof import %s -o DIR`", *path,
                                *path);
    TRY(read_inputs(input, options));
    return error_context(select_samples(input, options), input->name);
}

void input_deinit(struct input *input)
{
    free(input->name);
    archive_index_deinit(&input->archives);
    recording_deinit(&input->recording);
    free((void *)input->selection.binaries);
    free((void *)input->selection.commands);
    free((void *)input->selection.cgroups);
}

struct error *input_symbolize(struct input *input, enum analyzer_scope scope)
{
    struct recording *recording = &input->recording;
    if (!selection_sum_weights(&input->selection).count) {
        AUTO_FREE char *sampled = binary_globs_list_candidates(recording);
        return error_create("%s: no samples match the event and filters asked for (sampled: %s)", input->name, sampled);
    }
    return analyzer_symbolize(recording, &input->locator, scope, input->selection.binaries);
}
