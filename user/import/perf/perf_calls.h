/* Finds the callers that a frame-pointer chain skipped. A function without a frame hides its caller, but the call
 * instruction before the next return address names it. A worker parses the binaries. */
#pragma once

#include "recording/recording.h"
#include "util/error.h"

#define PERF_CALLS_EMPTY HASH_TABLE_OF(struct perf_call, skipped)

struct perf_skipped_caller {
    uint64_t address; /* Inside its call instruction if it has only one that fits, and otherwise its first address. */
    uint32_t binary;  /* RECORDING_NONE if no skipped caller is known. */
    uint32_t has_gap; /* 1 if unknown functions lie between the callee and its last known caller. */
};

/* Two adjacent frames of a call chain. The caller's binary is an ELF file. */
struct perf_call {
    uint64_t return_address, callee_address;
    uint32_t caller_binary, callee_binary;

    struct perf_skipped_caller skipped;
};

/* Sets `skipped` in each entry of `calls`, whose binaries are those of `recording`. After a failure, none has one. */
struct error *perf_calls_find_skipped(struct hash_table *calls, const struct recording *recording,
                                      struct string_list debug_directories);
