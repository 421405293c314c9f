/* Stack truncation statistics: how many selected samples were unwound to the root, and why the others were not. Samples
 * without a user stack are excluded. */
#pragma once

#include "recording/selection.h"

struct stack_ends {
    struct weight all;
    struct weight complete;      /* Stacks that reached the root. */
    const char *truncation_hint; /* The main cause of truncation, or how to avoid it. */
};

struct stack_ends stack_ends_count(const struct sample_selection *selection);

/* Whether few enough stacks are truncated for inclusive weights to be meaningful. */
bool stack_ends_are_complete(const struct stack_ends *ends);

/* Returns a sentence with the share of complete stacks, and the hint if it is low. The caller frees it. */
char *stack_ends_describe(const struct stack_ends *ends);
