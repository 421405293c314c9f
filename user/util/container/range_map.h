/* An interval map from address ranges, which may overlap, to integers. Add all ranges, call range_map_finish(), then
 * look up. A zeroed map is empty. */
#pragma once

#include "util/container/array.h"

#define RANGE_MAP_NONE UINT32_MAX

/* Binary search: the number of leading values of `index`, below `count`, for which `condition` holds. `condition` must
 * be monotonic. */
#define COUNT_WHILE(count, index, condition)                                                                           \
    ({                                                                                                                 \
        size_t low = 0, high = (count);                                                                                \
        while (low < high) {                                                                                           \
            size_t(index) = (low + high) / 2;                                                                          \
            if (condition)                                                                                             \
                low = (index) + 1;                                                                                     \
            else                                                                                                       \
                high = (index);                                                                                        \
        }                                                                                                              \
        low;                                                                                                           \
    })

struct range_map_entry {
    uint64_t start, end;
    uint32_t value;
};

struct range_map {
    ARRAY(struct range_map_entry) added;
    ARRAY(uint64_t) boundaries;
    uint32_t *values; /* For the segment from each boundary to the next. */
};

enum range_precedence {
    RANGE_FIRST_WINS,
    RANGE_LAST_WINS,
};

void range_map_add(struct range_map *map, uint64_t start, uint64_t end, uint32_t value);
void range_map_finish(struct range_map *map, enum range_precedence precedence);
uint32_t range_map_find(const struct range_map *map, uint64_t address);
void range_map_deinit(struct range_map *map);
