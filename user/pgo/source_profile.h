/* The source profile: source counts in the form that a file stores them, scaled to integers. Each function has its
 * lines, call targets and inline instances. All lists are sorted, so equal counts give equal files. */
#pragma once

#include "pgo/source_counts.h"

struct source_target {
    const char *name;
    uint64_t count;
};

struct source_profile_copy {
    uint32_t discriminator; /* With its flow-sensitive bits. */
    uint64_t count;
};

struct source_profile_line {
    struct source_location location;
    uint64_t count;
    ARRAY(struct source_target) targets; /* By descending count. */
    uint32_t first_copy, copy_count;     /* A range of the profile's `copies`. Unless empty, they add up to `count`. */
};

/* LLVM's ContextShouldBeInlined. The compiler replays the inlining, and so keeps the context's counts. As for
 * llvm-profgen's pre-inlined profiles, it then also uses profile inference (profi) and ext-TSP block layout instead of
 * weight propagation, which one misattributed line can distort. Inline instances with a count of 0 get the attribute
 * too: they would otherwise no longer be inlined, which slows other workloads. */
enum {
    SOURCE_ATTRIBUTE_SHOULD_BE_INLINED = 2
};

/* A top-level function or an inline instance. */
struct source_function {
    const char *name;                 /* Normalized by source_name.h. */
    struct source_location call_site; /* Location of an inline instance in its caller. */
    uint64_t head;                    /* Entry count; 0 in an inline instance. */
    uint64_t total;                   /* Includes the inline instances. Never 0. */
    uint64_t checksum;                /* CFG checksum, if the dialect has probes. */
    uint32_t attributes;              /* LLVM's context attributes. */
    ARRAY(struct source_profile_line) lines;
    ARRAY(struct source_function *) inlined;
};

struct source_profile {
    struct profile_dialect dialect;
    const char *header;                        /* The origin of the counts. Each line ends with a newline. */
    ARRAY(struct source_function *) functions; /* Top-level functions, by descending total. */
    ARRAY(struct source_function) storage;     /* Owns the functions and inline instances. */
    struct string_table names;                 /* Owns their names and those of call targets. */
    ARRAY(struct source_profile_copy) copies;  /* Empty unless the profile is flow-sensitive. */
    const struct string_table *symbols;        /* The profile symbol list. */
};

/* The profile points to `header` and to the symbols of `counts`. */
void source_profile_init(struct source_profile *profile, const struct source_counts *counts, const char *header);
void source_profile_deinit(struct source_profile *profile);
