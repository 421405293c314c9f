/* One side of a comparison of two builds: presents the functions of a feature index as sequences, with features that
 * mean the same in every build. */
#pragma once

#include "pgo/retarget/feature_index.h"
#include "pgo/retarget/source_tree.h"

struct build_view {
    const struct feature_index *index;
    struct sequence *lines;                /* For each function; filled on first use. */
    uint32_t *definitions;                 /* NULL before their first use. */
    uint32_t *name_hashes;                 /* For each string; 0 before its first use. */
    const struct source_file **files;      /* For each string, the verified source file of that path, or NULL. */
    size_t verified_count, rejected_count; /* Files of the source tree that do and do not fit the debug info. */
    const char *rejected_path;             /* The first that does not. */
};

/* `tree` may be NULL. */
void build_view_init(struct build_view *view, const struct feature_index *index, struct source_tree *tree);
void build_view_deinit(struct build_view *view);

/* The positions are line offsets. */
const struct sequence *build_view_get_lines(struct build_view *view, uint32_t function);

/* Fills the empty `sequence` with the discriminators of one line. */
void build_view_get_discriminators(struct build_view *view, uint32_t function, uint32_t offset,
                                   struct sequence *sequence);

/* Returns a hash of source_name_make_plain() of the string `name` of the index, without template arguments. */
uint32_t build_view_get_name_hash(struct build_view *view, uint32_t name);

/* Returns for each function the first one with the same source code, such as another instantiation of its template. */
const uint32_t *build_view_get_definitions(struct build_view *view);

/* Returns the string index of the file that has line `offset` of `function`, and sets `number` to its line there. */
uint32_t build_view_locate_line(const struct build_view *view, uint32_t function, uint32_t offset, uint32_t *number);
