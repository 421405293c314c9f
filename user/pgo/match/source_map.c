#include "pgo/match/source_map.h"

#include "util/container/range_map.h"

void source_map_init(struct source_map *map, size_t name_count)
{
    *map = (struct source_map){
        .availability = {xcalloc(name_count, sizeof(*map->availability.items)), .count = name_count}};
}

void source_map_deinit(struct source_map *map)
{
    free(map->availability.items);
    free(map->entries.items);
    free(map->first_entries);
    string_table_deinit(&map->unprofiled_names);
}

void source_map_write_reply(const struct source_map *map, FILE *output)
{
    reply_write(output, map->availability.items, map->availability.count * sizeof(*map->availability.items));
    reply_write(output, map->entries.items, map->entries.count * sizeof(*map->entries.items));
    ARRAY_FOR_EACH (name, map->unprofiled_names)
        reply_write_string(output, *name);
}

struct error *source_map_add_reply(struct source_map *map, struct reply *reply)
{
    size_t count;
    const enum source_map_availability *availability = reply_read_array(reply, sizeof(*availability), &count);
    TRY(reply_check(reply, count == map->availability.count));
    for (size_t i = 0; i < count; i++)
        if (availability[i] > map->availability.items[i])
            map->availability.items[i] = availability[i];
    const struct source_map_entry *entries = reply_read_array(reply, sizeof(*entries), &count);
    for (size_t i = 0; i < count; i++)
        ARRAY_PUSH(map->entries, entries[i]);
    while (reply->fields.count)
        string_table_intern(&map->unprofiled_names, reply_read_string(reply));
    return reply_check(reply, true);
}

static int compare_entries(const void *left_entry, const void *right_entry)
{
    const struct source_map_entry *left = left_entry, *right = right_entry;
    return COMPARE(left->function, right->function) ?: COMPARE(left->feature, right->feature) ?: COMPARE(left->offset, right->offset);
}

void source_map_sort(struct source_map *map)
{
    ARRAY_SORT(map->entries, compare_entries);
    size_t count = 0;
    ARRAY_FOR_EACH (entry, map->entries)
        if (!count || compare_entries(&map->entries.items[count - 1], entry) != 0)
            map->entries.items[count++] = *entry;
    map->entries.count = count;
    map->first_entries = xcalloc(map->availability.count + 1, sizeof(*map->first_entries));
    for (size_t name = 0, index = 0; name <= map->availability.count; name++) {
        while (index < count && map->entries.items[index].function < name)
            index++;
        map->first_entries[name] = index;
    }
}

/* Returns the index of the first entry that is not less than `key`. */
static size_t find_lower_bound(const struct source_map *map, struct source_map_entry key)
{
    size_t first = map->first_entries[key.function], count = map->first_entries[key.function + 1] - first;
    return first + COUNT_WHILE(count, i, compare_entries(&map->entries.items[first + i], &key) < 0);
}

struct source_map_span source_map_find(const struct source_map *map, struct source_map_entry from, uint32_t last_offset)
{
    const struct source_map_entry *entries = map->entries.items;
    struct source_map_entry end = {from.feature, from.function, last_offset + 1};
    if (!entries)
        return (struct source_map_span){0};
    return (struct source_map_span){entries + find_lower_bound(map, from), entries + find_lower_bound(map, end)};
}

bool source_map_contains(const struct source_map *map, struct source_map_entry entry)
{
    size_t index = find_lower_bound(map, entry);
    return index < map->entries.count && compare_entries(&map->entries.items[index], &entry) == 0;
}
