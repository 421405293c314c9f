/* The output directory of a recording and its profiles: creation, locking, and the --append and --overwrite policy. */
#pragma once

#include "recording/sum.h"

/* What to do with a directory that already contains a recording. */
enum output_policy {
    OUTPUT_REFUSE,
    OUTPUT_APPEND,
    OUTPUT_OVERWRITE,
};

struct output_directory {
    char *path;
    int descriptor;
    enum output_policy policy;
    bool created;
    bool has_previous_output;
    /* Under OUTPUT_APPEND: the existing recording's provenance, events, and binaries that can have a profile. */
    struct recording previous;
    uint32_t previous_chunk_count;
    uint64_t previous_sequence; /* Not 0 if the directory is an interval. */
};

/* Creates the directory if necessary, locks it against other runs, and checks that it is writable under `policy`.
 * If `path` is NULL, creates a new profile-YYYYMMDD-HHMMSS. Deinitialize `directory` even after a failure. */
struct error *output_directory_init(struct output_directory *directory, const char *path, enum output_policy policy);

/* Also removes the directory if this run created it and it is still empty. */
void output_directory_deinit(struct output_directory *directory);

/* Fails if samples of the events of `added` cannot be appended. Warns if the profiles will not use them. */
struct error *output_directory_check_events(const struct output_directory *directory, const struct recording *added);

/* Opens `name` in `parent`, and creates it, private to the invoking user, if necessary. Returns -1 on failure. */
int output_directory_open_subdirectory(int parent, const char *name);
