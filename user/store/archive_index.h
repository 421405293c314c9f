/* Finds the archived binaries of several output directories. */
#pragma once

#include <sys/types.h>

#include "recording/recording.h"
#include "util/error.h"

/* The largest, and so least stripped, archived copy of one binary in the directories so far. */
struct archive_index_copy {
    const char *directory;
    off_t size;
};

struct archive_index {
    struct recording archived;               /* Contains only the archived binaries. */
    ARRAY(struct archive_index_copy) copies; /* By binary index of `archived`. */
};

void archive_index_init(struct archive_index *index);
void archive_index_deinit(struct archive_index *index);

/* Adds the copies that the directory at `path` has of the binaries of `recording`. `path` must outlive `index`. */
void archive_index_add(struct archive_index *index, const struct recording *recording, const char *path);
/* The same, for the binaries that have no copy yet. */
void archive_index_add_missing(struct archive_index *index, const struct recording *recording, const char *path);

/* Like archive_open(), in the directory that has the best copy. */
int archive_index_open(const struct archive_index *index, const struct recording *recording, uint32_t binary);

/* Archives all copies in the output directory `directory`. */
struct error *archive_index_copy_all(const struct archive_index *index, int directory);
