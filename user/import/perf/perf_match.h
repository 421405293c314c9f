/* Verifies that a binary is the build that perf sampled, and resolves printed frames to link-time addresses. Parses
 * untrusted files: call it in a worker. */
#pragma once

#include "binary/file_search.h"
#include "import/perf/perf_text.h"

#define PERF_UNRESOLVED UINT64_MAX

struct perf_frame_list {
    uint32_t *items;
    size_t count, capacity;
};

struct perf_match {
    const struct perf_text *text;
    /* The frames of this file, and the frames without a DSO, which are resolved only if their symbol matches. */
    const struct perf_frame_list *frames;
    bool same_name, same_build_id;
    bool is_same_code;  /* Already proven, so the instructions need no check. */
    bool ignores_names; /* perf may have read them from another build. */

    uint64_t *addresses; /* Output: one for each of `frames`. */
    bool has_evidence;   /* Output: the symbols or the branches that perf printed identify the binary. */
    bool has_all_names;  /* Output: the binary has every symbol that perf could print. */
};

/* Fails if the frames contradict the binary. The error message describes the difference; the caller prefixes the
 * binary's name. */
struct error *perf_match_run(struct perf_match *match, const struct file_search_result *files);
