#include "record/files/unwind_memory.h"

#include "sampler_types.h"

/* The first gap that is large enough, and the index of the extent after it. */
static uint32_t find_gap(const struct unwind_memory *memory, size_t size, size_t *index)
{
    uint32_t position = UNWIND_TABLE_FIRST_POSITION;
    for (*index = 0; *index < memory->used.count; ++*index) {
        const struct unwind_memory_extent *next = &memory->used.items[*index];
        if (next->position - position >= size)
            return position;
        position = next->position + next->size;
    }
    return memory->size - position >= size ? position : UNWIND_TABLE_NO_SPACE;
}

bool unwind_memory_has_space(const struct unwind_memory *memory, size_t size)
{
    return find_gap(memory, size, &(size_t){0}) != UNWIND_TABLE_NO_SPACE;
}

uint32_t unwind_memory_allocate(struct unwind_memory *memory, size_t size)
{
    size_t index;
    uint32_t position = find_gap(memory, size, &index);
    if (position != UNWIND_TABLE_NO_SPACE) {
        ARRAY_RESERVE(memory->used, memory->used.count + 1);
        struct unwind_memory_extent *extent = &memory->used.items[index];
        memmove(extent + 1, extent, (memory->used.count++ - index) * sizeof(*extent));
        *extent = (struct unwind_memory_extent){position, size};
    }
    return position;
}

void unwind_memory_free(struct unwind_memory *memory, uint32_t position)
{
    size_t retained_count = 0;
    ARRAY_FOR_EACH (extent, memory->used)
        if (extent->position != position)
            memory->used.items[retained_count++] = *extent;
    memory->used.count = retained_count;
}

void unwind_memory_deinit(struct unwind_memory *memory)
{
    free(memory->used.items);
}
