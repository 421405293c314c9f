/* Reads and caches lines of source files. Paths and contents are untrusted: use it inside a worker. */
#pragma once

#include "util/container/hash_table.h"

/* Set the first two members and zero the rest. */
struct source_files {
    const struct string_list *directories; /* Searched for each suffix of a path that cannot be opened. */
    time_t build_time;                     /* The binary's mtime; 0 if unknown. */
    struct string_table paths;
    ARRAY(struct source_file) files;
    const char *missing_path, *modified_path; /* The first unreadable file, and the first newer than `build_time`. */
};

/* Returns line `line` of `path`, without indentation and limited in length, or NULL. The caller frees it. */
char *source_files_read_line(struct source_files *files, const char *path, uint32_t line);
void source_files_deinit(struct source_files *files);
