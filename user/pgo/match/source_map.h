/* The source locations for which binaries have code, by function. All instances of a function, inlined or not and in
 * any of the binaries, are merged, because the optimized build inlines other calls than the profiled build. */
#pragma once

#include "util/container/hash_table.h"
#include "util/process/reply.h"

/* The values of an entry's `feature`: the line has code, has that discriminator, or calls that function. */
#define FEATURE_LINE UINT64_C(0)
#define FEATURE_DISCRIMINATOR(base) (UINT64_C(1) << 32 | (base))
#define FEATURE_CALL(name) (UINT64_C(2) << 32 | (name))
#define FEATURE_UNPROFILED_CALL (UINT64_C(3) << 32) /* Calls a function that the profile does not name. */
#define FEATURE_INDIRECT_CALL (UINT64_C(4) << 32)
#define FEATURE_CHECKSUM(checksum) (UINT64_C(1) << 63 | (checksum)) /* At offset 0. A checksum has 60 bits. */

struct source_map_entry {
    uint64_t feature;
    uint32_t function; /* Index in the profile's names. */
    uint32_t offset;   /* Relative to the function's declaration line, modulo 65536. */
};

/* Of several values for one function, the largest holds. */
enum source_map_availability {
    FUNCTION_ABSENT,
    FUNCTION_WITHOUT_DEBUG_INFO, /* Has code but no declaration line. */
    FUNCTION_WITH_DEBUG_INFO,
    FUNCTION_WITH_PROBES, /* Only for a pseudo-probe profile. */
};

struct source_map {
    ARRAY(enum source_map_availability) availability; /* For each name of the profile. */
    ARRAY(struct source_map_entry) entries;
    size_t *first_entries; /* After sorting: the index in `entries` for each name, and then their count. */
    struct string_table unprofiled_names; /* The functions that the profile does not name. */
};

/* Makes an empty map for a profile with `name_count` names. */
void source_map_init(struct source_map *map, size_t name_count);
void source_map_deinit(struct source_map *map);

/* Transfer a map from a worker to its parent, which adds it to `map`. They are the last fields of the reply. */
void source_map_write_reply(const struct source_map *map, FILE *output);
struct error *source_map_add_reply(struct source_map *map, struct reply *reply);

/* Sorts the entries and removes duplicates, as the lookups below require. */
void source_map_sort(struct source_map *map);

struct source_map_span {
    const struct source_map_entry *first, *end;
};

/* Returns the entries with the function and feature of `from`, and an offset from `from.offset` to `last_offset`. */
struct source_map_span source_map_find(const struct source_map *map, struct source_map_entry from,
                                       uint32_t last_offset);

bool source_map_contains(const struct source_map *map, struct source_map_entry entry);
