/* A first-fit allocator for the BPF map that holds unwind tables. Positions and sizes are in 32-bit words. */
#pragma once

#include "util/container/array.h"

struct unwind_memory_extent {
    uint32_t position, size;
};

struct unwind_memory {
    uint32_t size;
    ARRAY(struct unwind_memory_extent) used; /* Sorted. */
};

bool unwind_memory_has_space(const struct unwind_memory *memory, size_t size);

/* Returns UNWIND_TABLE_NO_SPACE if there is none. */
uint32_t unwind_memory_allocate(struct unwind_memory *memory, size_t size);
void unwind_memory_free(struct unwind_memory *memory, uint32_t position);
void unwind_memory_deinit(struct unwind_memory *memory);
