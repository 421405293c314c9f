#include "record/files/tracked_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "util/clock.h"

static bool get_status(int descriptor, int flags, struct file_status *status)
{
    struct statx found;
    if (statx(descriptor, "", AT_EMPTY_PATH | flags, STATX_BASIC_STATS, &found))
        return false;
    *status = (struct file_status){
        .device = makedev(found.stx_dev_major, found.stx_dev_minor),
        .inode = found.stx_ino,
        .size = found.stx_size,
        .modify_time = found.stx_mtime.tv_sec * SECOND + found.stx_mtime.tv_nsec,
        .change_time = found.stx_ctime.tv_sec * SECOND + found.stx_ctime.tv_nsec,
        .link_count = found.stx_nlink,
    };
    return true;
}

bool file_status_get_cached(int descriptor, struct file_status *status)
{
    return get_status(descriptor, AT_STATX_DONT_SYNC, status);
}

bool file_status_get(int descriptor, struct file_status *status)
{
    return get_status(descriptor, AT_STATX_SYNC_AS_STAT, status);
}

bool file_status_has_same_content(const struct file_status *left, const struct file_status *right)
{
    return left->device == right->device && left->inode == right->inode && left->size == right->size &&
           left->modify_time == right->modify_time;
}

void tracked_file_deinit(struct tracked_file *file)
{
    pinned_file_destroy(TAKE(file->original));
    pinned_file_destroy(TAKE(file->copy));
}

static bool get_cached_status(const struct tracked_file *file, struct file_status *status)
{
    AUTO_CLOSE int pinned = pinned_file_duplicate(file->original);
    return pinned >= 0 && file_status_get_cached(pinned, status);
}

bool tracked_file_has_intact_original(const struct tracked_file *file)
{
    struct file_status status;
    return get_cached_status(file, &status) && file_status_has_same_content(&file->status, &status);
}

bool tracked_file_is_intact(const struct tracked_file *file)
{
    return file->copy || tracked_file_has_intact_original(file);
}

bool tracked_file_is_deleted(const struct tracked_file *file)
{
    struct file_status status;
    return !get_cached_status(file, &status) || !status.link_count;
}

static bool is_intact_original(const struct tracked_file *file, int descriptor)
{
    struct file_status status;
    return descriptor >= 0 && file_status_get(descriptor, &status) &&
           file_status_has_same_content(&file->status, &status);
}

int tracked_file_open(const struct tracked_file *file)
{
    AUTO_CLOSE int descriptor = pinned_file_open(file->copy);
    if (descriptor >= 0)
        return TAKE_DESCRIPTOR(descriptor);
    descriptor = pinned_file_open(file->original);
    return is_intact_original(file, descriptor) ? TAKE_DESCRIPTOR(descriptor) : -1;
}

bool tracked_file_is_at(const struct tracked_file *file, const char *path)
{
    AUTO_CLOSE int pinned = open(path, O_PATH | O_CLOEXEC);
    return is_intact_original(file, pinned);
}
