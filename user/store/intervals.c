#include "store/intervals.h"

#include <errno.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>

#include "recording/storage.h"
#include "util/clock.h"
#include "util/file.h"
#include "util/log.h"

#define DIGIT "[0-9]"
#define THREE_DIGITS DIGIT DIGIT DIGIT
#define NAME_PATTERN "profile-" DIGIT DIGIT THREE_DIGITS THREE_DIGITS "-" THREE_DIGITS THREE_DIGITS "." THREE_DIGITS
#define TRASH_DIRECTORY ".partial" /* An interval that is being removed. */

char *interval_make_staging_name(enum interval_state state, uint64_t sequence)
{
    return string_format(".%s-%" PRIu64, state == INTERVAL_REPLACEMENT ? "overwrite" : "partial", sequence);
}

static bool parse_staging_name(const char *name, struct interval *interval)
{
    interval->sequence = strtoull(name + strcspn(name, "123456789"), NULL, 10);
    for (interval->state = INTERVAL_PARTIAL; interval->state <= INTERVAL_REPLACEMENT; interval->state++) {
        AUTO_FREE char *expected = interval_make_staging_name(interval->state, interval->sequence);
        if (strcmp(name, expected) == 0)
            return true;
    }
    return false;
}

bool interval_is_published_name(const char *path)
{
    AUTO_FREE char *resolved = lrealpath(path);
    return fnmatch(NAME_PATTERN, lbasename(resolved), 0) == 0;
}

static int open_interval(int directory, const char *name)
{
    return openat(directory, name, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

static void read_sequence(int directory, const char *name, struct interval *interval)
{
    AUTO_CLOSE int descriptor = open_interval(directory, name);
    CLEANUP(recording_reader_deinit) struct recording_reader reader;
    error_destroy(recording_reader_init(&reader, descriptor));
    interval->sequence = reader.sequence;
    interval->is_inaccessible = reader.descriptor < 0 && (descriptor < 0 || recording_exists(descriptor));
}

static int compare_intervals(const void *left_interval, const void *right_interval)
{
    const struct interval *left = left_interval, *right = right_interval;
    return COMPARE(left->sequence, right->sequence) ?: strcmp(left->name, right->name);
}

struct interval_list intervals_list(int directory)
{
    struct interval_list list = {0};
    CLEANUP(file_names_deinit) struct file_names names = file_list(directory);
    ARRAY_FOR_EACH (name, names) {
        struct interval interval = {.state = INTERVAL_PUBLISHED};
        if (fnmatch(NAME_PATTERN, *name, 0) == 0)
            read_sequence(directory, *name, &interval);
        else if (!parse_staging_name(*name, &interval))
            continue;
        interval.name = TAKE(*name);
        ARRAY_PUSH(list, interval);
    }
    ARRAY_SORT(list, compare_intervals);
    return list;
}

void interval_list_deinit(struct interval_list *list)
{
    ARRAY_FOR_EACH (interval, *list)
        free(interval->name);
    free(list->items);
}

bool interval_has_content(int directory, const struct interval *interval)
{
    AUTO_CLOSE int descriptor = open_interval(directory, interval->name);
    if (descriptor < 0)
        return errno != ENOENT;
    return interval->state == INTERVAL_PUBLISHED || recording_exists(descriptor);
}

bool intervals_exist(int directory)
{
    CLEANUP(interval_list_deinit) struct interval_list list = intervals_list(directory);
    ARRAY_FOR_EACH (interval, list)
        if (interval->state != INTERVAL_REPLACEMENT && interval_has_content(directory, interval))
            return true;
    return false;
}

struct error *intervals_read(struct recording_sum *sum, int directory, const char *path)
{
    CLEANUP(interval_list_deinit) struct interval_list list = intervals_list(directory);
    size_t added_count = 0;
    ARRAY_FOR_EACH (interval, list) {
        if (interval->state == INTERVAL_REPLACEMENT)
            continue;
        CLEANUP(recording_deinit) struct recording part;
        recording_init(&part);
        struct recording_sum part_sum = {&part, .stack_limit = sum->stack_limit};
        AUTO_CLOSE int descriptor = open_interval(directory, interval->name);
        AUTO_ERROR struct error *error =
            descriptor < 0 ? error_system("cannot open the directory") : recording_read_sum(&part_sum, descriptor);
        if (!error)
            TRY(error_context(recording_sum_add(sum, &part), interval->name));
        else if (interval_has_content(directory, interval))
            log_message("%s/%s is skipped: %s", path, interval->name, error->message);
        added_count += !error;
    }
    return added_count ? recording_sum_finish(sum) : error_create("none of the intervals can be read");
}

static char *make_published_name(uint64_t start_time)
{
    char date[32];
    time_t seconds = start_time / SECOND;
    strftime(date, sizeof(date), "%Y%m%d-%H%M%S", gmtime_r(&seconds, &(struct tm){0}));
    return string_format("profile-%s.%03u", date, (unsigned)(start_time % SECOND / MILLISECOND));
}

struct error *interval_publish(int directory, const char *staging_name, uint64_t start_time, char **name)
{
    /* The name can be in use if the clock has stepped back. */
    for (*name = make_published_name(start_time); faccessat(directory, *name, F_OK, AT_SYMLINK_NOFOLLOW) == 0;) {
        free(*name);
        *name = make_published_name(start_time += MILLISECOND);
    }
    if (renameat(directory, staging_name, directory, *name))
        return error_system("cannot rename %s to %s", staging_name, *name);
    return file_sync_parent(directory, *name);
}

/* The rename is synced first, so that no crash leaves a published interval half removed. */
static void remove_interval(int directory, const char *name)
{
    AUTO_ERROR struct error *error = renameat(directory, name, directory, TRASH_DIRECTORY)
                                         ? error_system("cannot remove %s", name)
                                         : file_sync_parent(directory, name);
    if (error)
        log_message("%s", error->message);
    else
        file_remove_tree(directory, TRASH_DIRECTORY);
}

void intervals_remove(int directory, uint64_t first_sequence, uint64_t last_sequence, size_t retained_count)
{
    file_remove_tree(directory, TRASH_DIRECTORY);
    CLEANUP(interval_list_deinit) struct interval_list list = intervals_list(directory);
    AUTO_ARRAY(const char *, candidates);
    ARRAY_FOR_EACH (interval, list) {
        if (interval->sequence < first_sequence || interval->sequence > last_sequence)
            continue;
        if (!interval_has_content(directory, interval))
            remove_interval(directory, interval->name);
        else if (!retained_count || (interval->state != INTERVAL_REPLACEMENT && !interval->is_inaccessible))
            ARRAY_PUSH(candidates, interval->name);
    }
    for (size_t i = 0; candidates.count - i > retained_count; i++)
        remove_interval(directory, candidates.items[i]);
}
