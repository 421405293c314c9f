/* Expands the locations of a recording's stacks into source frames, inlined ones included. Results are cached. */
#pragma once

#include "callgraph/function_table.h"

struct expanded_frame {
    uint32_t function; /* An index into the function table. */
    uint32_t file;     /* A string of the recording. */
    uint32_t line;
};

/* A non-empty slice of stack_expander.frames, the innermost frame first. */
struct expanded_location {
    uint32_t first, count;
    uint32_t command;
};

/* Set the first two members and zero the rest. */
struct stack_expander {
    struct function_table *functions; /* Receives the function of each frame. */
    bool without_inlined;             /* Keep only the outermost frame of each location. */
    struct expanded_location *locations;
    ARRAY(struct expanded_frame) frames;
};

/* Returns the frames of location `index`. Expanding it for another `command` overwrites them. */
struct expanded_location stack_expander_expand(struct stack_expander *expander, uint32_t index, uint32_t command);
void stack_expander_deinit(struct stack_expander *expander);
