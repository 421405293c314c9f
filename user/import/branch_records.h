/* Converts hardware branch records (Intel LBR, AMD BRS and LbrExtV2, Arm BRBE) to the address ranges of a recording.
 * Memory follows the number of distinct ranges. */
#pragma once

#include "recording/recording.h"

/* The `file` of an address in the kernel, and of address 0, which stands for one that the kernel withheld. */
#define BRANCH_FILE_KERNEL UINT32_MAX

/* `file` is any number that the caller gives to a mapped file, or to all unmapped addresses. Within a file, `address`
 * may be a file offset, a run-time address or a link-time address: branch_records_finish() translates both. */
struct branch_location {
    uint64_t address;
    uint32_t file;
};

/* A taken branch that retired. The caller omits entries that are flagged as not taken, or as on a wrong path. */
struct branch_entry {
    struct branch_location from, to;
    bool is_mispredicted;
};

struct branch_record {
    const struct branch_entry *entries; /* The newest first, as perf prints them. */
    size_t entry_count;
    /* The event is known to record only some types of branch, or the call stack. Otherwise the inference finds out. */
    bool is_filtered;
};

enum branch_drop_reason {
    BRANCH_DROP_FILTERED,
    BRANCH_DROP_KERNEL,
    BRANCH_DROP_DUPLICATE,
    BRANCH_DROP_DISCONTINUOUS,
    BRANCH_DROP_NO_BINARY,
    BRANCH_DROP_REASON_COUNT,
};

enum {
    BRANCH_RANGE_CACHE_SIZE = 16384
};

struct branch_records {
    struct hash_table ranges; /* Of struct recording_range, with the caller's files and addresses. */
    uint32_t recent_ranges[BRANCH_RANGE_CACHE_SIZE]; /* Indexes in `ranges`. */
    uint64_t record_count, entry_count;
    uint64_t dropped_counts[BRANCH_DROP_REASON_COUNT]; /* In entries. */
};

void branch_records_init(struct branch_records *records);
void branch_records_deinit(struct branch_records *records);

/* Adds the record of one sample, whose `event` and `weight` must be set. Sets `sample->has_branch_record`, which is
 * part of the sample's key, so call it before the sample is added to a table. */
void branch_records_add(struct branch_records *records, const struct branch_record *record,
                        struct recording_sample *sample);

/* Returns the binary of `location` in the recording, of any kind, and sets `address` to its address in that binary.
 * RECORDING_NONE if it has none. */
typedef uint32_t branch_location_resolver(void *context, struct branch_location location, uint64_t *address);

/* Adds the ranges that lie in ELF binaries to `recording`, and the counters "branch_records.*". */
void branch_records_finish(const struct branch_records *records, branch_location_resolver *resolve, void *context,
                           struct recording *recording);
