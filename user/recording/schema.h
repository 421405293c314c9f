/* The schema of the stored recording: the tables and columns that encoding, decoding and sorting all follow. */
#pragma once

#include "recording/recording.h"

enum {
    SCHEMA_TABLES = 11,
    SCHEMA_COLUMN_LIMIT = 16
};

enum column_kind {
    COLUMN_NUMBER,
    COLUMN_ENUM, /* At most `limit`. */
    COLUMN_STRING,
    COLUMN_INDEX,    /* Of an earlier row in the table at offset `limit` of the recording. */
    COLUMN_OPTIONAL, /* The same, or RECORDING_NONE. Stored plus one, with 0 for none. */
};

struct schema_column {
    const char *name; /* NULL after the last. */
    size_t offset, size;
    enum column_kind kind;
    size_t limit;
};

struct schema_table {
    const char *name;
    size_t offset;
    struct schema_column columns[SCHEMA_COLUMN_LIMIT];
};

/* A table refers only to itself and to those before it. */
extern const struct schema_table schema_tables[SCHEMA_TABLES];

static inline struct hash_table *schema_table_at(const struct recording *recording, size_t offset)
{
    return (struct hash_table *)((char *)recording + offset);
}

/* The stored value of one cell. */
static inline uint64_t schema_get(const struct schema_column *column, const void *row)
{
    const void *cell = (const char *)row + column->offset;
    if (column->size == sizeof(uint64_t))
        return *(const uint64_t *)cell;
    return (uint32_t)(*(const uint32_t *)cell + (column->kind == COLUMN_OPTIONAL));
}

static inline void schema_set(const struct schema_column *column, void *row, uint64_t value)
{
    void *cell = (char *)row + column->offset;
    if (column->size == sizeof(uint64_t))
        *(uint64_t *)cell = value;
    else
        *(uint32_t *)cell = value - (column->kind == COLUMN_OPTIONAL);
}

/* Valid stored values are below this, given the rows that `recording` has so far. A 64-bit COLUMN_NUMBER has no bound.
 */
uint64_t schema_get_bound(const struct schema_column *column, const struct recording *recording);
