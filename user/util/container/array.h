/* Dynamic arrays of any type. A zeroed array is empty. Growth invalidates pointers to the items. */
#pragma once

#include "util/memory.h"

#define ARRAY(type)                                                                                                    \
    struct {                                                                                                           \
        __typeof__(type) *items;                                                                                       \
        size_t count, capacity;                                                                                        \
    }

#define ARRAY_RESERVE(array, min_capacity)                                                                             \
    ((array).items = array_reserve((array).items, &(array).capacity, (min_capacity), sizeof(*(array).items)))

/* The value must not point into the array or mention its count. */
#define ARRAY_PUSH(array, ...) (ARRAY_RESERVE(array, (array).count + 1), (array).items[(array).count++] = __VA_ARGS__)

#define ARRAY_FOR_EACH(item, array)                                                                                    \
    for (__typeof__(*(array).items) *(item) = (array).items; (item) && (item) < (array).items + (array).count; (item)++)

#define ARRAY_SORT(array, compare)                                                                                     \
    ((array).count ? qsort((array).items, (array).count, sizeof(*(array).items), compare) : (void)0)

/* A local array that is freed when it leaves scope. */
#define AUTO_ARRAY(type, name) AUTO_FREE ARRAY(type)(name) = {0}

/* -1, 0 or 1, for sorting. */
#define COMPARE(left, right) (((left) > (right)) - ((left) < (right)))

/* Defines the qsort() comparator `name`, which orders values of `type` by ascending `member`. */
#define DEFINE_COMPARATOR(name, type, member)                                                                          \
    static int name(const void *left, const void *right)                                                               \
    {                                                                                                                  \
        return COMPARE(((const type *)left)->member, ((const type *)right)->member);                                   \
    }

/* Also compares structs whose first member is a uint64_t. */
static inline int compare_uint64(const void *left, const void *right)
{
    return COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

/* Sorts `values` and removes duplicates. Returns the new count. */
static inline size_t array_sort_distinct(uint64_t *values, size_t count)
{
    if (count)
        qsort(values, count, sizeof(*values), compare_uint64);
    size_t distinct_count = 0;
    for (size_t i = 0; i < count; i++)
        if (!distinct_count || values[i] != values[distinct_count - 1])
            values[distinct_count++] = values[i];
    return distinct_count;
}

static inline int compare_strings(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

static inline void *array_reserve(void *items, size_t *capacity, size_t min_capacity, size_t item_size)
{
    if (min_capacity <= *capacity)
        return items;
    *capacity = min_capacity > 2 * *capacity + 8 ? min_capacity : 2 * *capacity + 8;
    return memory_reallocate_large(items, *capacity * item_size);
}

/* Strings that the list does not own, such as repeated options. */
struct string_list {
    const char **items;
    size_t count, capacity;
};

/* Owned bytes. `AUTO_FREE struct bytes` frees them. */
struct bytes {
    char *data;
    size_t size;
};
