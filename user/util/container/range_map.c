#include "util/container/range_map.h"

#include <limits.h>

void range_map_add(struct range_map *map, uint64_t start, uint64_t end, uint32_t value)
{
    if (start < end)
        ARRAY_PUSH(map->added, (struct range_map_entry){start, end, value});
}

/* A radix sort, over only the low bytes that differ: two or three within a function. With qsort() this
 * would be a tenth of all symbolizing. */
static void sort_boundaries(uint64_t *boundaries, size_t count)
{
    uint64_t differing = 0;
    for (size_t i = 0; i < count; i++)
        differing |= boundaries[i] ^ boundaries[0];
    AUTO_FREE uint64_t *sorted = xcalloc(count, sizeof(*sorted));
    for (unsigned shift = 0; shift < 64 && differing >> shift; shift += CHAR_BIT) {
        size_t starts[UINT8_MAX + 2] = {0};
        for (size_t i = 0; i < count; i++)
            starts[(uint8_t)(boundaries[i] >> shift) + 1]++;
        for (size_t byte = 0; byte < UINT8_MAX; byte++)
            starts[byte + 1] += starts[byte];
        for (size_t i = 0; i < count; i++)
            sorted[starts[(uint8_t)(boundaries[i] >> shift)]++] = boundaries[i];
        memcpy(boundaries, sorted, count * sizeof(*boundaries));
    }
}

static void collect_boundaries(struct range_map *map)
{
    ARRAY_RESERVE(map->boundaries, 2 * map->added.count);
    ARRAY_FOR_EACH (range, map->added) {
        ARRAY_PUSH(map->boundaries, range->start);
        ARRAY_PUSH(map->boundaries, range->end);
    }
    sort_boundaries(map->boundaries.items, map->boundaries.count);
    size_t distinct = 0;
    ARRAY_FOR_EACH (boundary, map->boundaries)
        if (!distinct || *boundary != map->boundaries.items[distinct - 1])
            map->boundaries.items[distinct++] = *boundary;
    map->boundaries.count = distinct;
}

static size_t count_boundaries_up_to(const struct range_map *map, uint64_t address)
{
    return COUNT_WHILE(map->boundaries.count, i, map->boundaries.items[i] <= address);
}

/* `skip` is a union-find forest that leads from each assigned segment to the next unassigned one, so that deeply nested
 * ranges cost no more than flat ones. */
static size_t find_unassigned_segment(size_t *skip, size_t segment)
{
    for (; skip[segment] != segment; segment = skip[segment])
        skip[segment] = skip[skip[segment]];
    return segment;
}

void range_map_finish(struct range_map *map, enum range_precedence precedence)
{
    collect_boundaries(map);
    map->values = xcalloc(map->boundaries.count, sizeof(*map->values));
    AUTO_FREE size_t *skip = xcalloc(map->boundaries.count, sizeof(*skip));
    for (size_t segment = 0; segment < map->boundaries.count; segment++) {
        map->values[segment] = RANGE_MAP_NONE;
        skip[segment] = segment;
    }
    for (size_t i = 0; i < map->added.count; i++) {
        const struct range_map_entry *range =
            &map->added.items[precedence == RANGE_FIRST_WINS ? i : map->added.count - 1 - i];
        for (size_t segment = find_unassigned_segment(skip, count_boundaries_up_to(map, range->start) - 1);
             map->boundaries.items[segment] < range->end; segment = find_unassigned_segment(skip, segment)) {
            map->values[segment] = range->value;
            skip[segment] = segment + 1;
        }
    }
    free(TAKE(map->added.items));
    map->added.count = map->added.capacity = 0;
}

uint32_t range_map_find(const struct range_map *map, uint64_t address)
{
    size_t count = count_boundaries_up_to(map, address);
    return count ? map->values[count - 1] : RANGE_MAP_NONE;
}

void range_map_deinit(struct range_map *map)
{
    free(map->added.items);
    free(map->boundaries.items);
    free(map->values);
    *map = (struct range_map){0};
}
