/* Finds the files that the profiler holds for the binaries of a recording. The functions that open files
 * block if a file system does, so they are for workers. */
#pragma once

#include "record/files/file_cache.h"
#include "recording/recording.h"

/* It must not outlive a change to the files. */
struct file_index {
    const struct file_cache *files;
    struct string_table keys;
    ARRAY(uint32_t) first; /* For each key, a row of `files->sampled`. */
    uint32_t *next;        /* For each such row, the next with its key, or HASH_TABLE_NONE. */
};

void file_index_init(struct file_index *index, const struct file_cache *files);
void file_index_deinit(struct file_index *index);

/* Returns the build ID and code hash of a file that has a build, or else its formatted inode key, which also identifies
 * it in a recording. The caller frees the result. */
char *file_index_make_key(const struct sampled_file *file);

/* `context` is a struct file_index. A readable descriptor for the binary, or for JIT code its perf map; or -1. */
int file_index_open(const void *context, const struct recording *recording, uint32_t binary);
/* If no path leads to the binary, as for one inside a larger file, an O_PATH descriptor of its original file; otherwise
 * -1. */
int file_index_pin_unreachable(const void *context, const struct recording *recording, uint32_t binary);
