#include "store/parts/input_part.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>

#include "recording/storage.h"
#include "store/intervals.h"
#include "util/log.h"

void input_parts_deinit(struct input_parts *parts)
{
    ARRAY_FOR_EACH (part, *parts) {
        free(part->name);
        recording_head_deinit(&part->head);
    }
    free(parts->items);
}

static struct error *open_reader(const struct input_part *part, struct recording_reader *reader)
{
    AUTO_CLOSE int directory = open(part->name, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return directory < 0 ? error_system("cannot open the directory") : recording_reader_init(reader, directory);
}

struct error *input_part_read(const struct input_part *part, struct recording *recording)
{
    CLEANUP(recording_reader_deinit) struct recording_reader reader = {.descriptor = -1};
    TRY(open_reader(part, &reader));
    return recording_reader_read_sum(reader, &(struct recording_sum){.recording = recording});
}

struct error *input_part_handle_failure(struct input_part *part, struct error *error)
{
    if (part->kind == PART_RECORDING)
        return error_context(error, part->name);
    /* A concurrent run may have pruned or published the interval since it was listed. */
    bool is_gone = part->kind == PART_INTERVAL && access(part->name, F_OK) && errno == ENOENT;
    if (!is_gone)
        log_message("%s is skipped: %s", part->name, error->message);
    part->state = is_gone ? PART_EXCLUDED : PART_FAILED;
    error_destroy(error);
    return NULL;
}

/* Takes `name`. */
static struct error *add_part(struct input_parts *parts, char *name, enum input_part_kind kind)
{
    ARRAY_PUSH(*parts, (struct input_part){name, .kind = kind});
    struct input_part *part = &parts->items[parts->count - 1];
    CLEANUP(recording_reader_deinit) struct recording_reader reader = {.descriptor = -1};
    struct error *error = open_reader(part, &reader) ?: recording_reader_read_head(reader, &part->head);
    return error ? input_part_handle_failure(part, error) : NULL;
}

static bool is_being_written(int directory)
{
    bool is_locked = flock(directory, LOCK_SH | LOCK_NB) && errno == EWOULDBLOCK;
    flock(directory, LOCK_UN);
    return is_locked;
}

struct error *input_parts_add_directory(struct input_parts *parts, const char *path, bool omits_growing)
{
    AUTO_CLOSE int directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0)
        return error_system("cannot open the directory %s", path);
    bool is_single = recording_exists(directory) || !intervals_exist(directory);
    CLEANUP(interval_list_deinit) struct interval_list intervals = intervals_list(directory);
    ARRAY_FOR_EACH (interval, intervals) {
        if (is_single || interval->state == INTERVAL_REPLACEMENT)
            log_message("%s/%s is not included: it is from a run with --overwrite that has not finished", path,
                        interval->name);
        else if (omits_growing && interval->state == INTERVAL_PARTIAL && is_being_written(directory))
            log_message("%s/%s is not included: it is still being recorded", path, interval->name);
        else if (interval_has_content(directory, interval))
            TRY(add_part(parts, concat(path, "/", interval->name, NULL), PART_INTERVAL));
    }
    return is_single ? add_part(parts, xstrdup(path), interval_is_published_name(path) ? PART_INTERVAL : PART_RECORDING)
                     : NULL;
}
