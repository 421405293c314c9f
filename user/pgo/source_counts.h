/* Execution counts by source location, before they are scaled for a file. All counts that are derived from one
 * recording have the same unit (see sample_model.h), so those of several binaries and builds can be added. */
#pragma once

#include "binary/dwarf/inline_index.h"
#include "pgo/dialect.h"
#include "util/process/reply.h"

#define SOURCE_NONE HASH_TABLE_NONE

struct source_location {
    uint32_t offset; /* Relative to the function's declaration line, modulo 65536; or a probe index. */
    uint32_t discriminator;
};

static inline int source_location_compare(struct source_location left, struct source_location right)
{
    return COMPARE(left.offset, right.offset) ?: COMPARE(left.discriminator, right.discriminator);
}

static inline struct source_location source_location_from_frame(const struct inline_frame *frame,
                                                                const struct profile_dialect *dialect)
{
    return (struct source_location){(frame->line - frame->declared_line) & UINT16_MAX,
                                    dialect->has_discriminators ? frame->discriminator.base : 0};
}

/* A top-level function or an inline instance. */
struct source_instance {
    uint32_t parent; /* Index of the calling instance, which is smaller, or SOURCE_NONE. */
    uint32_t name;
    struct source_location call_site;
    uint32_t declaration; /* Tells apart static functions of one name, until source_counts_add() merges them. */
    uint32_t padding;     /* Always 0: keys are compared as bytes. */

    double head;           /* Entry count; 0 in an inline instance. */
    double executed_bytes; /* Executions times instruction sizes, without the inline instances. With probes, the sum of
                              their counts. */
    uint64_t checksum;     /* CFG checksum, if the dialect has probes. */
};

/* A body sample record. */
struct source_record {
    uint32_t instance;
    struct source_location location;
    uint32_t callee; /* SOURCE_NONE for the location's own count, else the name of a call target. */
    double count;
};

/* The part of a location's count that has one flow-sensitive discriminator. Only ratios within a location matter. */
struct source_copy {
    uint32_t instance;
    struct source_location location;
    uint32_t id;   /* As `copy` in struct discriminator. */
    uint64_t part; /* Orders the copies of a sum by the source_counts_add() call that added them. */
    double count;
};

/* A value: it owns all its data. */
struct source_counts {
    struct profile_dialect dialect;
    struct string_table names; /* Normalized by source_name.h. */
    struct hash_table instances;
    ARRAY(struct source_record) records;
    ARRAY(struct source_copy) copies; /* Only in a flow-sensitive dialect. */
    struct string_table symbols;      /* See llvm/symbol_list.h. source_counts_add() ignores them. */
};

struct source_counts source_counts_create(struct profile_dialect dialect);
void source_counts_deinit(struct source_counts *counts);

/* Returns the `declaration` of a function that is declared on `line` of `file`. */
uint32_t source_counts_hash_declaration(const char *file, uint32_t line);

static inline struct source_instance *source_counts_get_instance(const struct source_counts *counts, uint32_t index)
{
    return hash_table_at(&counts->instances, index);
}

/* Appends `record`, which counts the copy `copy_id` of its location. */
void source_counts_add_record(struct source_counts *counts, struct source_record record, uint32_t copy_id);

/* Sorts the records by instance, location and callee, and sums those with equal keys. Call it after adding records. */
void source_counts_merge_records(struct source_counts *counts);

/* Returns the index of each instance's first merged record, followed by the record count. The caller frees it. */
uint32_t *source_counts_index_records(const struct source_counts *counts);

/* Returns an estimate of each instance's entry count, as in LLVM: the count of its first line, or that of an inlined
 * call before that line. The records must be merged. The caller frees the result. */
double *source_counts_estimate_entries(const struct source_counts *counts);

double source_counts_get_max(const struct source_counts *counts);

/* Adds the instances and records of `part` to `sum`, without merging the records. Functions of one name become one,
 * as for a compiler. Where their checksums differ, the instance of `part` is omitted, with its inline instances. */
void source_counts_add(struct source_counts *sum, const struct source_counts *part);

void source_counts_write_reply(const struct source_counts *counts, FILE *output);
/* `counts` must be empty. */
struct error *source_counts_read_reply(struct source_counts *counts, struct reply *reply);
