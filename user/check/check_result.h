/* The structured result of checking binaries, with or without a profile. Text and JSON are both made from it. */
#pragma once

#include "binary/profile_use.h"
#include "check/build_check.h"
#include "pgo/match/profile_match.h"

struct check_request {
    struct string_list binaries, debug_directories;
    const char *profile;               /* The path, "-" for standard input, or NULL. */
    double min_match, min_profile_use; /* In percent. */
};

/* Has no pointers, so that a worker can return it as it is. */
struct binary_facts {
    struct build_toolchain toolchain;
    struct profile_use profile_use;
    uint32_t has_probes;
    uint32_t has_dwarf, is_flow_sensitive;
};

struct checked_binary {
    const char *path;
    struct binary_facts facts;
    char *build_id;           /* Empty if the binary has none. */
    char *plain_unit_name;    /* A compile unit that was built without a profile, or empty. */
    struct findings findings; /* Those of build_check(). */
};

/* A zeroed result is empty. */
struct check_result {
    ARRAY(struct checked_binary) binaries; /* In the order of the request, each file once. */
    struct parsed_profile profile;
    struct profile_match match; /* `total_weight` is 0 if there is no profile, or no binary has DWARF. */
    /* The display names of the functions in `match.causes` and `match.functions`. */
    char *cause_function_names[MATCH_CAUSE_END], *function_names[MATCH_MAX_FUNCTIONS];
};

/* Reads the files of `request` in workers. Deinit `result` even after a failure. */
struct error *check_result_compute(struct check_result *result, const struct check_request *request);
void check_result_deinit(struct check_result *result);

struct profile_use check_result_sum_profile_use(const struct check_result *result);
