/* Profile dialects: all that differs between the tools that consume a profile, and between releases of GCC. */
#pragma once

#include <stdbool.h>

enum profile_consumer {
    CONSUMER_LLVM,
    CONSUMER_GCC,
    CONSUMER_BOLT,
    CONSUMER_LINKER,
};

/* BOLT and linkers read no source profile, and set only `consumer`. */
struct profile_dialect {
    enum profile_consumer consumer;
    unsigned gcov_version; /* Version of GCC's AutoFDO file format. */
    bool has_discriminators;
    bool has_probes; /* A location's offset is the index of a pseudo-probe, and each function has a CFG checksum. */
    bool is_flow_sensitive; /* The counts of a location's copies are kept; see llvm/copy_counts.h. */
    bool has_direct_targets, has_indirect_targets; /* The kinds of calls whose targets are listed. */
    bool infers_flow;            /* A count of 0 at the entry of an inline instance implies 0 for the rest of it. */
    bool merges_coroutines;      /* See coroutines.h. */
    bool counts_statements;      /* See statements.h. */
    bool needs_offlining;        /* See offlining.h. */
    bool truncates_names;        /* A function name ends at its first dot. */
    bool uses_base_constructors; /* Unified constructors and destructors are named C2 and D2. */
};

static const struct profile_dialect profile_dialect_llvm = {
    CONSUMER_LLVM,       .has_discriminators = true, .has_direct_targets = true, .has_indirect_targets = true,
    .infers_flow = true, .merges_coroutines = true};

static const struct profile_dialect profile_dialect_llvm_probes = {
    CONSUMER_LLVM,       .has_probes = true,       .has_direct_targets = true, .has_indirect_targets = true,
    .infers_flow = true, .merges_coroutines = true};

/* `release` is GCC's major version. Every release warns about targets at a direct call. */
static inline struct profile_dialect profile_dialect_create_gcc(unsigned release)
{
    return (struct profile_dialect){
        .consumer = CONSUMER_GCC,
        .gcov_version = 1 + (release >= 12) + (release >= 16),
        .has_discriminators = release >= 13,
        .has_indirect_targets = release >= 12, /* GCC 11 crashes on call targets. */
        .counts_statements = true,
        .needs_offlining = release < 16,
        .truncates_names = release < 16, /* These keep one of equal names, and also look up a clone's origin. */
        .uses_base_constructors = release >= 16,
    };
}
