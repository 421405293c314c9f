/* The features of the source locations for which a build has code, by source function. All instances of a function,
 * inlined or not, are merged, because two builds inline differently. */
#pragma once

#include "pgo/alignment/feature.h"
#include "pgo/source_counts.h"

/* One feature of one location: 16 bits of line offset, 16 of discriminator, and the feature. The value of a callee or
 * file feature is an index in the index's `strings`. */
typedef uint64_t feature_row;

enum {
    FEATURE_ROW_LOCATION_SHIFT = 32,
    FEATURE_ROW_OFFSET_SHIFT = 48,
};

static inline feature_row feature_row_create(struct source_location location, uint32_t feature)
{
    return (uint64_t)location.offset << FEATURE_ROW_OFFSET_SHIFT |
           (uint64_t)(uint16_t)location.discriminator << FEATURE_ROW_LOCATION_SHIFT | feature;
}

static inline struct source_location feature_row_get_location(feature_row row)
{
    return (struct source_location){row >> FEATURE_ROW_OFFSET_SHIFT, (uint16_t)(row >> FEATURE_ROW_LOCATION_SHIFT)};
}

static inline bool feature_row_has_string(feature_row row)
{
    enum feature_kind kind = feature_get_kind(row);
    return kind == FEATURE_KIND_FILE ||
           (kind == FEATURE_KIND_CALLEE && feature_get_value(row) != FEATURE_INDIRECT_CALLEE);
}

struct feature_rows {
    feature_row *items;
    size_t count, capacity;
};

/* Static functions of one name are distinct entries, although a profile adds their counts. */
struct indexed_function {
    uint32_t name;
    uint32_t declaration; /* As in struct source_instance. */
    uint32_t binary;      /* In an index of several binaries. */

    uint32_t file, declared_line; /* With probes, an empty path and 0. */
    uint64_t checksum;            /* CFG checksum, if the locations are probes. */
    uint32_t next;                /* The next function of this name, or SOURCE_NONE. */
    /* The symbol that has most of the function's code, by its index; and the number of those instructions. */
    uint32_t main_symbol, main_symbol_size;
    struct feature_rows rows; /* Sorted and distinct, without line 0. */
};

/* A value: it owns all its data. */
struct feature_index {
    struct string_table strings; /* Names, normalized by source_name.h, and file paths. */
    struct hash_table functions;
    struct string_table symbols; /* The normalized names of all function symbols, indexed or not. */
    uint32_t *first_functions;   /* For each string, the first function of that name, or SOURCE_NONE. */
};

struct feature_index feature_index_create(void);
void feature_index_deinit(struct feature_index *index);

/* Returns the index of the function, which it adds if it is new. */
uint32_t feature_index_add_function(struct feature_index *index, uint32_t name, uint32_t declared_line, uint32_t binary,
                                    const char *file);

/* Sorts the rows and links the functions by name. Call it before any lookup. */
void feature_index_finish(struct feature_index *index);

static inline struct indexed_function *feature_index_get_function(const struct feature_index *index, uint32_t function)
{
    return hash_table_at(&index->functions, function);
}

static inline const char *feature_index_get_name(const struct feature_index *index, uint32_t function)
{
    return index->strings.items[feature_index_get_function(index, function)->name];
}

/* Returns the first function that has `name`, or SOURCE_NONE. */
uint32_t feature_index_find_function(const struct feature_index *index, const char *name);

/* Returns the function of `instance`, which belongs to `counts`; or the first of its name; or SOURCE_NONE. */
uint32_t feature_index_find_instance(const struct feature_index *index, const struct source_counts *counts,
                                     uint32_t instance);

/* Returns the first function of the name that `row` calls, or SOURCE_NONE. */
uint32_t feature_index_find_callee(const struct feature_index *index, feature_row row);

/* Whether the build has a symbol or an indexed function of this name. */
bool feature_index_has_name(const struct feature_index *index, const char *name);

/* Returns a view of the rows of `function` at the locations from `first` to `last`. */
struct feature_rows indexed_function_find_rows(const struct indexed_function *function, struct source_location first,
                                               struct source_location last);

/* Returns a view of the rows of one line. */
static inline struct feature_rows indexed_function_find_line(const struct indexed_function *function, uint32_t offset)
{
    return indexed_function_find_rows(function, (struct source_location){offset, 0},
                                      (struct source_location){offset, UINT16_MAX});
}

/* Whether both functions have pseudo-probes, and number them alike. */
static inline bool indexed_function_has_same_probes(const struct indexed_function *left,
                                                    const struct indexed_function *right)
{
    return left->checksum && left->checksum == right->checksum;
}

/* The offset at which a profile has line 0, which compilers give to merged code. */
static inline uint32_t indexed_function_get_line_zero(const struct indexed_function *function)
{
    return -function->declared_line & UINT16_MAX;
}

void feature_index_write_reply(const struct feature_index *index, FILE *output);
/* `index` must be empty. Finishes it. */
struct error *feature_index_read_reply(struct feature_index *index, struct reply *reply);
