/* The functions of a call graph: deduplicated, with demangled display names and self and total weights. */
#pragma once

#include "recording/recording.h"
#include "util/process/reply.h"

enum function_kind {
    FUNCTION_NAMED,
    FUNCTION_UNKNOWN,   /* All code of one binary that has no symbol. */
    FUNCTION_KERNEL,    /* "[kernel]": a synthetic leaf below the call that entered the kernel. */
    FUNCTION_TRUNCATED, /* "[cut stacks]": the synthetic parent of truncated stacks. */
};

/* Inline instances share their function's entry. Overloads, and static functions of different files, do not. */
struct call_function {
    uint32_t kind;         /* enum function_kind */
    uint32_t binary;       /* RECORDING_NONE for synthetic functions. */
    uint32_t command;      /* A string of the recording; 0 unless the tree is split by command. */
    uint32_t linkage_name; /* A string of the recording. */
    uint32_t file_key;     /* The interned base name of `file`: compile units spell one path in many ways. */
    uint32_t line;         /* The declaration's line; 0 if unknown. */

    const char *name;        /* Demangled and printable. */
    const char *binary_name; /* Printable. */
    const char *build_name;  /* NAME.BUILDID8 if several builds have the name of the binary; otherwise `binary_name`. */
    const char *file;        /* The declaration's file, printable; empty if unknown. */
    struct weight self;
    struct weight total;       /* A sample counts once, however often the function is in its stack. */
    bool inlined, out_of_line; /* Whether some sample has such a frame of the function. */
    bool has_name_collision;   /* Another function of the binary has the same `name`. */
};

struct function_table {
    const struct recording *recording;
    struct hash_table entries; /* struct call_function */
    struct string_table strings;
    struct reply demangler_reply;
    const char **names;       /* The display name of each function of the recording. */
    uint32_t *build_counts;   /* For each string of the recording, the builds with that name. */
    const char **build_names; /* For each binary; NULL until first use. */
    struct hash_table first_by_name;
    struct hash_table lookups; /* Caches the results of function_table_add(). */
};

void function_table_init(struct function_table *table, const struct recording *recording);
void function_table_deinit(struct function_table *table);

/* Returns the entry index of the recording's `function`, or for RECORDING_NONE of the unknown code of `binary`. */
uint32_t function_table_add(struct function_table *table, uint32_t function, uint32_t binary, uint32_t command);

/* Returns the entry index for `kind`, which is FUNCTION_KERNEL or FUNCTION_TRUNCATED. */
uint32_t function_table_add_synthetic(struct function_table *table, enum function_kind kind, uint32_t command);

/* A printable copy of a string of the recording, which lives as long as the table. */
const char *function_table_get_string(struct function_table *table, uint32_t string);

/* The `build_name` of the functions of `binary`. */
const char *function_table_get_build_name(struct function_table *table, uint32_t binary);

static inline struct call_function *function_table_get(const struct function_table *table, uint32_t index)
{
    return hash_table_at(&table->entries, index);
}
