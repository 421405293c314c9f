/* Matches the functions and lines of a profiled build to those of the target builds. The stages:
 *   1. Functions of equal name are paired, and their lines aligned.
 *   2. A function whose name no target has is paired with a new one: one that matched lines call in its place, one
 * whose name differs only in parameters or hashes, or one with similar code.
 *   3. The remaining lines are searched for among the remaining new ones. That finds code that was reordered, split off
 * into a new function, or merged into a caller. */
#pragma once

#include "pgo/retarget/build_view.h"

#define LINE_MATCHER_ANY_TARGET (SOURCE_NONE - 1)

/* Which binaries of the target index a build is matched to. */
struct target_scope {
    uint32_t binary_limit; /* Only those with a smaller index. */
    /* The newer build of the same program; LINE_MATCHER_ANY_TARGET; or SOURCE_NONE. In other binaries a function of
     * equal name may be unrelated, so its code must be similar too. */
    uint32_t successor;
};

struct line_match {
    uint32_t function; /* In the target index, or SOURCE_NONE. */
    uint32_t offset;
};

struct line_matches {
    uint32_t *counterparts;    /* For each old function, a target function or SOURCE_NONE. */
    struct line_match **lines; /* For each old function, for each item of its line sequence. */
    size_t function_count;
};

void line_matcher_run(struct line_matches *matches, struct build_view *old_view, struct build_view *new_view,
                      struct target_scope scope);
void line_matches_deinit(struct line_matches *matches);
