/* Samples a child process for a self-test, and hands over the samples as they come. */
#pragma once

#include "record/session.h"

struct test_session {
    void (*run_child)(void *context); /* In the child, which is killed when the session ends. */
    /* Gets the samples of each tenth of a second, with file offsets as addresses. Returns whether the test is done. */
    bool (*add_chunk)(void *context, const struct recording *chunk);
    void *context;
    unsigned max_chunk_count;
};

/* Also ends when the child does. Ignores the target and the overhead budget of `options`. */
struct error *test_session_run(const struct test_session *test, struct session_options options);
