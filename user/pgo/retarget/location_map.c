#include "pgo/retarget/location_map.h"

#include "pgo/alignment/sequence_alignment.h"

struct location_entry {
    struct function_location old_location;

    struct function_location new_location;
};

struct origin_entry {
    struct function_location location;

    enum location_origin origin;
};

static void add_entry(struct location_map *map, struct function_location from, struct function_location to)
{
    ((struct location_entry *)hash_table_upsert(&map->locations, &from))->new_location = to;
    to.function = map->definitions[to.function];
    ((struct origin_entry *)hash_table_upsert(&map->origins, &to))->origin = LOCATION_MAPPED;
}

static void mark_unchanged(struct location_map *map, uint32_t function, struct feature_rows rows)
{
    ARRAY_FOR_EACH (row, rows) {
        struct origin_entry *entry = hash_table_upsert(
            &map->origins, &(struct function_location){map->definitions[function], feature_row_get_location(*row)});
        entry->origin = entry->origin ?: LOCATION_OPTIMIZED_AWAY;
    }
}

/* Nothing was inserted between two lines whose distance is the same in both builds. */
static void mark_gap(struct location_map *map, const struct sequence_item *old_lines, const struct line_match *matches)
{
    uint32_t distance = old_lines[1].position - old_lines[0].position;
    if (distance > 1 && matches[0].function == matches[1].function && matches[1].offset - matches[0].offset == distance)
        mark_unchanged(map, matches->function,
                       indexed_function_find_rows(feature_index_get_function(map->new_index, matches->function),
                                                  (struct source_location){matches[0].offset + 1, 0},
                                                  (struct source_location){matches[1].offset - 1, UINT16_MAX}));
}

/* A line has none if it is one block, or if its build lacks the flag for them. */
static bool has_discriminators(struct feature_rows line)
{
    return line.count && feature_row_get_location(line.items[line.count - 1]).discriminator;
}

/* Whether the rows have the same discriminators, with the same columns and operations. */
static bool are_rows_equal(struct feature_rows left, struct feature_rows right)
{
    if (left.count != right.count)
        return false;
    for (size_t i = 0; i < left.count; i++) {
        /* The rows belong to different string tables. */
        uint64_t ignored = feature_row_has_string(left.items[i]) ? FEATURE_VALUE_MASK : 0;
        if ((left.items[i] ^ right.items[i]) & ~ignored & ~(UINT64_MAX << FEATURE_ROW_OFFSET_SHIFT))
            return false;
    }
    return true;
}

/* Returns false if no discriminator has shifted. Those that the target lacks were then optimized away. */
static bool align_discriminators(const struct sequence *old_items, const struct sequence *new_items,
                                 uint32_t *discriminators)
{
    AUTO_FREE struct sequence_alignment alignment = sequence_alignment_compute(old_items, new_items, true);
    AUTO_FREE bool *is_claimed = xcalloc(new_items->count, sizeof(*is_claimed));
    size_t matched_count = 0, shifted_count = 0;
    for (size_t i = 0; i < old_items->count; i++) {
        uint32_t match = alignment.matches[i];
        discriminators[i] = match == SEQUENCE_NONE ? SEQUENCE_NONE : new_items->items[match].position;
        if (match == SEQUENCE_NONE)
            continue;
        is_claimed[match] = true;
        matched_count++;
        shifted_count += discriminators[i] != old_items->items[i].position;
    }
    sequence_alignment_interpolate(old_items, new_items, discriminators, is_claimed);
    /* The first block of a line runs as often as the line. */
    if (!old_items->items->position && !new_items->items->position && discriminators[0] == SEQUENCE_NONE &&
        !is_claimed[0])
        discriminators[0] = 0;
    return shifted_count || 2 * matched_count < old_items->count;
}

static void map_line(struct location_map *map, struct build_view *old_view, struct build_view *new_view,
                     struct line_match from, struct line_match to)
{
    struct feature_rows old_rows =
        indexed_function_find_line(feature_index_get_function(map->old_index, from.function), from.offset);
    struct feature_rows new_rows =
        indexed_function_find_line(feature_index_get_function(map->new_index, to.function), to.offset);
    CLEANUP(sequence_deinit) struct sequence old_items = {0}, new_items = {0};
    AUTO_FREE uint32_t *discriminators = NULL;
    bool is_equal = are_rows_equal(old_rows, new_rows);
    if (has_discriminators(old_rows) && has_discriminators(new_rows) && !is_equal) {
        build_view_get_discriminators(old_view, from.function, from.offset, &old_items);
        build_view_get_discriminators(new_view, to.function, to.offset, &new_items);
        discriminators = xcalloc(old_items.count, sizeof(*discriminators));
        if (!align_discriminators(&old_items, &new_items, discriminators))
            free(TAKE(discriminators));
    }
    if (!is_equal && !discriminators)
        mark_unchanged(map, to.function, new_rows);
    uint32_t previous = SOURCE_NONE, item = 0;
    ARRAY_FOR_EACH (row, old_rows) {
        struct source_location location = feature_row_get_location(*row);
        if (location.discriminator == previous)
            continue;
        previous = location.discriminator;
        uint32_t discriminator = discriminators ? discriminators[item++] : previous;
        if (discriminator != SEQUENCE_NONE)
            add_entry(map, (struct function_location){from.function, location},
                      (struct function_location){to.function, {to.offset, discriminator}});
    }
}

void location_map_init(struct location_map *map, struct build_view *old_view, struct build_view *new_view,
                       struct target_scope scope)
{
    *map = (struct location_map){old_view->index, new_view->index, build_view_get_definitions(new_view),
                                 .locations = HASH_TABLE_OF(struct location_entry, new_location),
                                 .origins = HASH_TABLE_OF(struct origin_entry, origin)};
    line_matcher_run(&map->matches, old_view, new_view, scope);
    for (uint32_t function = 0; function < map->old_index->functions.count; function++) {
        const struct sequence *lines = build_view_get_lines(old_view, function);
        const struct line_match *matches = map->matches.lines[function];
        for (size_t i = 0; i < lines->count; i++) {
            if (matches[i].function == SOURCE_NONE)
                continue;
            map_line(map, old_view, new_view, (struct line_match){function, lines->items[i].position}, matches[i]);
            if (i + 1 < lines->count)
                mark_gap(map, &lines->items[i], &matches[i]);
        }
    }
}

void location_map_deinit(struct location_map *map)
{
    line_matches_deinit(&map->matches);
    hash_table_deinit(&map->locations);
    hash_table_deinit(&map->origins);
}

static struct function_location find_entry(const struct location_map *map, struct function_location from)
{
    uint32_t entry = hash_table_find(&map->locations, &from);
    return entry == HASH_TABLE_NONE
               ? (struct function_location){.function = SOURCE_NONE}
               : ((const struct location_entry *)hash_table_at(&map->locations, entry))->new_location;
}

/* A probe that has a count but no code stays next to the branch that it was recovered from; see merged_probes.h. */
static struct function_location find_merged_probe(const struct location_map *map, struct function_location from)
{
    if (indexed_function_find_line(feature_index_get_function(map->old_index, from.function), from.location.offset)
            .count)
        return (struct function_location){.function = SOURCE_NONE};
    from.location.offset--;
    struct function_location moved = find_entry(map, from);
    moved.location.offset++;
    return moved;
}

struct function_location location_map_find(const struct location_map *map, uint32_t function,
                                           struct source_location location)
{
    struct function_location moved = find_entry(map, (struct function_location){function, location});
    uint32_t counterpart = function == SOURCE_NONE ? SOURCE_NONE : map->matches.counterparts[function];
    if (moved.function != SOURCE_NONE || counterpart == SOURCE_NONE)
        return moved;
    const struct indexed_function *old_function = feature_index_get_function(map->old_index, function);
    const struct indexed_function *new_function = feature_index_get_function(map->new_index, counterpart);
    if (indexed_function_has_same_probes(old_function, new_function))
        return (struct function_location){counterpart, location};
    if (old_function->checksum)
        return find_merged_probe(map, (struct function_location){function, location});
    if (location.offset != indexed_function_get_line_zero(old_function))
        return moved;
    location.offset = indexed_function_get_line_zero(new_function);
    return (struct function_location){counterpart, location};
}

enum location_origin location_map_get_origin(const struct location_map *map, struct function_location location)
{
    location.function = map->definitions[location.function];
    uint32_t entry = hash_table_find(&map->origins, &location);
    return entry == HASH_TABLE_NONE ? LOCATION_NEW
                                    : ((const struct origin_entry *)hash_table_at(&map->origins, entry))->origin;
}
