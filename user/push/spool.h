/* The spool directory: one file for each pending upload, in a hidden subdirectory of the output directory. On disk,
 * uploads take no memory and outlast both --keep and the run. A file is removed after the server's final response. */
#pragma once

#include "util/file.h"

/* Spool time, in milliseconds, orders and ages the uploads. It advances only while a run lasts, so steps of
 * the wall clock do not affect it, and it never overstates an age. */
struct spool_clock {
    uint64_t start_spool_time, start_boot_time;
};

/* Continues from the newest upload. */
struct spool_clock spool_clock_resume(int spool);

/* The result is later than every upload in `spool`. */
uint64_t spool_clock_read(const struct spool_clock *clock, int spool);

/* Uploads are sent in the order of `spool_time`, then of `index`. */
struct spool_upload {
    uint64_t spool_time;
    uint32_t index;
    const char *address; /* The query for Pyroscope, or the key for S3. */
    struct bytes content;
};

struct error *spool_add(int spool, const struct spool_upload *upload);

/* The names of the completely written uploads, oldest first. */
struct file_names spool_list(int spool);
size_t spool_count(int spool);

/* Sets the address and the content of `upload`, which point into `file`. The caller frees `file`. */
struct error *spool_read(int spool, const char *name, struct bytes *file, struct spool_upload *upload);

/* Removes the uploads that are more than `age_limit` older than `spool_time`, and returns their number. */
size_t spool_expire(int spool, uint64_t spool_time, uint64_t age_limit);
