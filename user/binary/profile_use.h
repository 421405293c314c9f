/* Counts the compile units that were built with a sample profile, by the options that their compiler recorded.
 * Parses untrusted input: call only in a worker. */
#pragma once

#include "binary/binary.h"

enum profile_use_state {
    PROFILE_USE_YES,
    PROFILE_USE_NO,
    PROFILE_USE_UNKNOWN,
    PROFILE_USE_STATE_COUNT,
};

struct profile_use {
    uint32_t unit_counts[PROFILE_USE_STATE_COUNT];
    uint32_t unknown_producers; /* Bit N is set if enum dwarf_producer N built a unit of unknown state. */
};

/* Counts no assembly, and no unit of Rust's standard library. A binary without any other unit counts as one. Sets
 * `plain_unit_name` to the name of the first unit with PROFILE_USE_NO, which `binary` owns, or to NULL. */
struct profile_use profile_use_read(const struct binary *binary, const char **plain_unit_name);

static inline uint64_t profile_use_count_units(const struct profile_use *use)
{
    return (uint64_t)use->unit_counts[PROFILE_USE_YES] + use->unit_counts[PROFILE_USE_NO] +
           use->unit_counts[PROFILE_USE_UNKNOWN];
}
