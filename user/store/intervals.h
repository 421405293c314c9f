/* The interval subdirectories of continuous mode. An interval is written under a hidden staging name, where its
 * checkpoints survive a crash, and is published by a rename. Sequence numbers follow the order of writing. */
#pragma once

#include "recording/sum.h"

enum interval_state {
    INTERVAL_PUBLISHED,
    INTERVAL_PARTIAL,
    INTERVAL_REPLACEMENT, /* The partial output of --overwrite. Never summed with the output it replaces. */
};

struct interval {
    char *name;
    uint64_t sequence; /* 0 in format 1, and if the recording cannot be read. */
    enum interval_state state;
    bool is_inaccessible; /* Its recording cannot be opened, so its age is unknown. */
};

struct interval_list {
    struct interval *items;
    size_t count, capacity;
};

/* Lists the intervals in `directory`, oldest first. */
struct interval_list intervals_list(int directory);
void interval_list_deinit(struct interval_list *list);

/* Whether the last component of `path` is the name of a published interval. */
bool interval_is_published_name(const char *path);
/* False for a partial interval without a checkpoint, and for one that a concurrent run has pruned or published since it
 * was listed. */
bool interval_has_content(int directory, const struct interval *interval);
/* Whether any interval in `directory` is published, or is partial and has a checkpoint. */
bool intervals_exist(int directory);
/* Adds those intervals to `sum`, and finishes it. An unreadable interval is logged, with `path`, and skipped. Fails if
 * none is readable. */
struct error *intervals_read(struct recording_sum *sum, int directory, const char *path);

/* The caller frees the result. */
char *interval_make_staging_name(enum interval_state state, uint64_t sequence);
/* Renames `staging_name` to "profile-YYYYMMDD-HHMMSS.mmm", for `start_time` in UTC. The caller frees `name`. */
struct error *interval_publish(int directory, const char *staging_name, uint64_t start_time, char **name);

/* Of the intervals numbered `first_sequence` to `last_sequence`, removes all but the newest `retained_count`.
 * Replacements and inaccessible intervals are removed only if that is 0. */
void intervals_remove(int directory, uint64_t first_sequence, uint64_t last_sequence, size_t retained_count);
