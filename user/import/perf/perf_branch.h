/* Parses one entry of perf's `brstack` field: "0xFROM/0xTO/PREDICTION/TRANSACTION/ABORT/CYCLES". Newer versions of perf
 * append "/TYPE" and "/SPECULATION". With the `dso` field, "(FILE)" or " (FILE)" follows each address. */
#pragma once

#include "util/memory.h"

struct perf_branch_address {
    uint64_t address;
    char *file, *file_end; /* The parentheses around the file, or NULL. */
};

struct perf_branch {
    struct perf_branch_address from, to;
    bool is_mispredicted;
    bool is_taken; /* False for a branch that fell through, or that was on a wrong speculative path. */
};

/* Whether `string` begins like an entry. Takes constant time. */
bool perf_branch_is_entry(char *string);

/* Returns the position after the entry at `string` and its trailing blanks, or NULL if the entry is malformed. */
char *perf_branch_parse(char *string, struct perf_branch *branch);
