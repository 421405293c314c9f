/* A handle to a sampled file, with the mtime and size that tell whether it still has the sampled bytes. A pinned file
 * survives deletion and renaming, but shows the new bytes after an overwrite in place. */
#pragma once

#include "record/files/pinned_file.h"

struct file_status {
    uint64_t device, inode, size;
    uint64_t modify_time, change_time; /* Nanoseconds since 1970. */
    uint32_t link_count;
};

/* A zeroed struct holds nothing. */
struct tracked_file {
    struct pinned_file *original;
    struct file_status status; /* Of `original`, when it was opened. */
    struct pinned_file *copy;  /* An O_TMPFILE copy from that time, or NULL. */
};

/* From the kernel's cached attributes, so that a stalled network file system cannot block it. */
bool file_status_get_cached(int descriptor, struct file_status *status);
/* From the file system itself. */
bool file_status_get(int descriptor, struct file_status *status);
/* The change time is left out: it also moves when a file is merely renamed or deleted. */
bool file_status_has_same_content(const struct file_status *left, const struct file_status *right);

void tracked_file_deinit(struct tracked_file *file);

/* These use cached attributes. */
bool tracked_file_has_intact_original(const struct tracked_file *file);
bool tracked_file_is_intact(const struct tracked_file *file);
bool tracked_file_is_deleted(const struct tracked_file *file);

/* These block if a file system does. */

/* A readable descriptor for the bytes that were sampled, or -1. */
int tracked_file_open(const struct tracked_file *file);
/* Whether `path`, as the profiler sees it, still leads to the intact original. */
bool tracked_file_is_at(const struct tracked_file *file, const char *path);
