#include "binary/perf_map.h"

#include "util/file.h"

static void add_line(struct perf_map *map, char *line)
{
    char *size_string, *name;
    uint64_t start = strtoull(line, &size_string, 16), size = strtoull(size_string, &name, 16);
    if (*size_string != ' ' || *name != ' ' || name == size_string || start + size <= start)
        return;
    name[strcspn(name, "\r")] = '\0';
    range_map_add(&map->ranges, start, start + size, map->names.count);
    ARRAY_PUSH(map->names, name + 1);
}

struct error *perf_map_init(struct perf_map *map, int descriptor)
{
    *map = (struct perf_map){0};
    TRY(file_read_descriptor(descriptor, "the perf map", &map->content));
    for (char *rest = map->content.data, *line; (line = strsep(&rest, "\n")) && rest;)
        add_line(map, line);
    range_map_finish(&map->ranges, RANGE_LAST_WINS);
    return NULL;
}

void perf_map_deinit(struct perf_map *map)
{
    free(map->content.data);
    free(map->names.items);
    range_map_deinit(&map->ranges);
}

const char *perf_map_find(const struct perf_map *map, uint64_t address)
{
    uint32_t index = range_map_find(&map->ranges, address);
    return index == RANGE_MAP_NONE ? NULL : map->names.items[index];
}
