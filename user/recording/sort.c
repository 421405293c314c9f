#include "recording/sort.h"

#include "recording/schema.h"

struct sort_row {
    uint64_t prefix; /* The first one or two cells, which decide most comparisons without a cache miss. */
    uint32_t index;
};

struct level_ends {
    uint32_t *items;
    size_t count, capacity;
};

struct sorter {
    struct recording *source, *sorted;
    uint32_t first_event;
    uint32_t *strings, *tables[SCHEMA_TABLES]; /* For each old index, the new one. */
    const struct schema_table *schema;         /* The table that is being sorted. */
};

static int compare_string_indexes(const void *left, const void *right, void *recording)
{
    return strcmp(recording_get_string(recording, *(const uint32_t *)left),
                  recording_get_string(recording, *(const uint32_t *)right));
}

static void sort_strings(struct sorter *sorter)
{
    size_t count = sorter->source->strings.count;
    AUTO_FREE uint32_t *order = xcalloc(count, sizeof(*order));
    for (uint32_t i = 0; i < count; i++)
        order[i] = i;
    qsort_r(order, count, sizeof(*order), compare_string_indexes, sorter->source);
    sorter->strings = xcalloc(count, sizeof(*sorter->strings));
    for (uint32_t i = 0; i < count; i++)
        sorter->strings[order[i]] = recording_intern(sorter->sorted, recording_get_string(sorter->source, order[i]));
}

static void *get_row(const struct sorter *sorter, uint32_t index)
{
    return hash_table_at(schema_table_at(sorter->source, sorter->schema->offset), index);
}

/* NULL for a column that holds no index. */
static const uint32_t *find_index_map(const struct sorter *sorter, const struct schema_column *column)
{
    bool is_index = column->kind == COLUMN_INDEX || column->kind == COLUMN_OPTIONAL;
    for (size_t i = 0; is_index && i < SCHEMA_TABLES; i++)
        if (schema_tables[i].offset == column->limit)
            return sorter->tables[i];
    return column->kind == COLUMN_STRING ? sorter->strings : NULL;
}

static void renumber_rows(const struct sorter *sorter, const uint32_t *indexes, size_t count)
{
    for (const struct schema_column *column = sorter->schema->columns; column->name; column++) {
        const uint32_t *map = find_index_map(sorter, column);
        for (size_t i = 0; map && i < count; i++) {
            void *cells = get_row(sorter, indexes[i]);
            uint64_t stored = schema_get(column, cells), bias = column->kind == COLUMN_OPTIONAL;
            if (stored >= bias)
                schema_set(column, cells, map[stored - bias] + bias);
        }
    }
}

static const struct schema_column *find_parent_column(const struct schema_table *schema)
{
    for (const struct schema_column *column = schema->columns; column->name; column++)
        if (column->kind == COLUMN_OPTIONAL && column->limit == schema->offset)
            return column;
    return NULL;
}

/* Rows are sorted one level at a time, since a row that refers to its own table needs its parent's new index. Fills
 * `levels` for the `count` rows. */
static void compute_levels(const struct sorter *sorter, uint32_t *levels, size_t count)
{
    const struct schema_column *parent_column = find_parent_column(sorter->schema);
    bool is_events = sorter->schema->offset == offsetof(struct recording, events);
    for (uint32_t i = 0; i < count; i++) {
        uint64_t parent = parent_column ? schema_get(parent_column, get_row(sorter, i)) : 0;
        levels[i] = parent ? levels[parent - 1] + 1 : is_events && i != sorter->first_event;
    }
}

/* A counting sort. Returns the row indexes by level, and fills `level_ends` with the end of each level among them. */
static uint32_t *group_by_level(const uint32_t *levels, size_t count, struct level_ends *level_ends)
{
    for (uint32_t i = 0; i < count; i++) {
        while (level_ends->count <= levels[i])
            ARRAY_PUSH(*level_ends, 0);
        level_ends->items[levels[i]]++;
    }
    uint32_t start = 0;
    ARRAY_FOR_EACH (end, *level_ends) {
        uint32_t row_count = *end;
        *end = start;
        start += row_count;
    }
    uint32_t *indexes = xcalloc(count, sizeof(*indexes));
    for (uint32_t i = 0; i < count; i++)
        indexes[level_ends->items[levels[i]]++] = i;
    return indexes;
}

static struct sort_row make_sort_row(const struct sorter *sorter, uint32_t index)
{
    const struct schema_column *columns = sorter->schema->columns;
    uint64_t prefix = schema_get(&columns[0], get_row(sorter, index));
    if (columns[0].size == sizeof(uint32_t) && columns[1].size == sizeof(uint32_t))
        prefix = prefix << 32 | schema_get(&columns[1], get_row(sorter, index));
    return (struct sort_row){prefix, index};
}

static int compare_rows(const void *left_row, const void *right_row, void *argument)
{
    const struct sorter *sorter = argument;
    const struct sort_row *left = left_row, *right = right_row;
    if (left->prefix != right->prefix)
        return COMPARE(left->prefix, right->prefix);
    for (const struct schema_column *column = sorter->schema->columns; column->name; column++) {
        uint64_t left_value = schema_get(column, get_row(sorter, left->index));
        uint64_t right_value = schema_get(column, get_row(sorter, right->index));
        if (left_value != right_value)
            return COMPARE(left_value, right_value);
    }
    return 0;
}

static void sort_level(struct sorter *sorter, const uint32_t *indexes, size_t count, uint32_t *map)
{
    struct hash_table *sorted = schema_table_at(sorter->sorted, sorter->schema->offset);
    renumber_rows(sorter, indexes, count);
    AUTO_FREE struct sort_row *rows = xcalloc(count, sizeof(*rows));
    for (size_t i = 0; i < count; i++)
        rows[i] = make_sort_row(sorter, indexes[i]);
    qsort_r(rows, count, sizeof(*rows), compare_rows, sorter);
    for (size_t i = 0; i < count; i++) {
        const void *cells = get_row(sorter, rows[i].index);
        map[rows[i].index] = hash_table_append_unindexed(sorted, cells);
        memcpy(hash_table_at(sorted, map[rows[i].index]), cells, sorted->entry_size);
    }
}

/* Frees the old rows, so that only one table is ever held twice. */
static void sort_table(struct sorter *sorter, size_t number)
{
    sorter->schema = &schema_tables[number];
    struct hash_table *source = schema_table_at(sorter->source, sorter->schema->offset);
    hash_table_drop_index(source);
    /* It holds each row's level until the row has its new index. */
    uint32_t *map = sorter->tables[number] = xcalloc(source->count, sizeof(uint32_t));
    compute_levels(sorter, map, source->count);
    AUTO_FREE struct level_ends level_ends = {0};
    AUTO_FREE uint32_t *indexes = group_by_level(map, source->count, &level_ends);
    uint32_t start = 0;
    ARRAY_FOR_EACH (end, level_ends) {
        sort_level(sorter, indexes + start, *end - start, map);
        start = *end;
    }
    hash_table_deinit(source);
    hash_table_build_index(schema_table_at(sorter->sorted, sorter->schema->offset));
}

void recording_sort(struct recording *recording, uint32_t first_event)
{
    struct recording sorted;
    recording_init(&sorted);
    sorted.start_time = recording->start_time;
    sorted.end_time = recording->end_time;
    sorted.duration = recording->duration;
    provenance_append(&sorted.provenance, &recording->provenance);
    struct sorter sorter = {recording, &sorted, .first_event = first_event};
    sort_strings(&sorter);
    for (size_t i = 0; i < SCHEMA_TABLES; i++)
        sort_table(&sorter, i);
    for (size_t i = 0; i < SCHEMA_TABLES; i++)
        free(sorter.tables[i]);
    free(sorter.strings);
    recording_deinit(recording);
    *recording = sorted;
}
