/* Attributes raw samples and branch traces to single instructions, without profile inference. */
#pragma once

#include "binary/arch/instructions.h"
#include "recording/selection.h"

struct instruction_weight {
    struct weight self;
    struct weight calls;     /* Samples in its callees or in the kernel. Recursion counts a sample once. */
    struct weight taken;     /* Traces that branched here. */
    struct weight not_taken; /* Traces that fell through to the next instruction. */
};

/* Returns one weight for each instruction of `list`, which is sorted by address. The caller frees the array. */
struct instruction_weight *instruction_weights_compute(const struct sample_selection *selection, uint32_t binary,
                                                       const struct instruction_list *list);
