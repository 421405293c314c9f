#include "recording/filter/subset.h"

#include "recording/schema.h"

struct subset_builder {
    const struct recording *source;
    struct recording *subset;
    /* For each row of each table: 0 to remove it; otherwise 1, and once it is copied, its new index plus 1. */
    uint32_t *rows[SCHEMA_TABLES];
};

static uint32_t *get_row_map(const struct subset_builder *builder, size_t table_offset)
{
    size_t table = 0;
    while (schema_tables[table].offset != table_offset)
        table++;
    return builder->rows[table];
}

#define GET_ROW_MAP(builder, table) get_row_map(builder, offsetof(struct recording, table))

/* The entry of a row map for the row that a cell refers to, or NULL if it refers to none. */
static uint32_t *find_referenced_row(const struct subset_builder *builder, const struct schema_column *column,
                                     const void *row)
{
    uint64_t value = schema_get(column, row), bias = column->kind == COLUMN_OPTIONAL;
    if ((column->kind != COLUMN_INDEX && column->kind != COLUMN_OPTIONAL) || value < bias)
        return NULL;
    return &get_row_map(builder, column->limit)[value - bias];
}

static void mark_selected_rows(const struct subset_builder *builder, const bool *is_selected)
{
    const struct recording *source = builder->source;
    uint32_t *marks = GET_ROW_MAP(builder, samples);
    HASH_TABLE_FOR_EACH (struct recording_sample, sample, source->samples)
        *marks++ = is_selected[sample->labels];
    marks = GET_ROW_MAP(builder, ranges);
    HASH_TABLE_FOR_EACH (struct recording_range, range, source->ranges)
        *marks++ = is_selected[range->labels];
    marks = GET_ROW_MAP(builder, labels);
    HASH_TABLE_FOR_EACH (struct recording_label, label, source->labels)
        *marks++ = is_selected[label->set];
    marks = GET_ROW_MAP(builder, counters);
    HASH_TABLE_FOR_EACH (struct recording_counter, counter, source->counters)
        *marks++ = counter->value != 0;
}

/* A row refers only to earlier rows, so one backward pass reaches all. */
static void mark_referenced_rows(const struct subset_builder *builder, size_t table)
{
    const struct hash_table *rows = schema_table_at(builder->source, schema_tables[table].offset);
    for (uint32_t index = rows->count; index-- > 0;) {
        if (!builder->rows[table][index])
            continue;
        for (const struct schema_column *column = schema_tables[table].columns; column->name; column++) {
            uint32_t *mark = find_referenced_row(builder, column, hash_table_at(rows, index));
            if (mark)
                *mark = 1;
        }
    }
}

static void mark_paths(const struct subset_builder *builder)
{
    uint32_t *marks = GET_ROW_MAP(builder, paths);
    HASH_TABLE_FOR_EACH (struct recording_path, path, builder->source->paths)
        *marks++ = GET_ROW_MAP(builder, binaries)[path->binary];
}

static uint64_t translate_cell(const struct subset_builder *builder, const struct schema_column *column,
                               const void *row)
{
    if (column->kind == COLUMN_STRING)
        return recording_intern(builder->subset, recording_get_string(builder->source, schema_get(column, row)));
    const uint32_t *referenced = find_referenced_row(builder, column, row);
    return referenced ? *referenced - (column->kind == COLUMN_INDEX) : schema_get(column, row);
}

static void copy_marked_rows(const struct subset_builder *builder, size_t table)
{
    const struct hash_table *rows = schema_table_at(builder->source, schema_tables[table].offset);
    struct hash_table *copies = schema_table_at(builder->subset, schema_tables[table].offset);
    for (uint32_t index = 0; index < rows->count; index++) {
        if (!builder->rows[table][index])
            continue;
        const void *row = hash_table_at(rows, index);
        void *copy = hash_table_at(copies, hash_table_append_unindexed(copies, row));
        for (const struct schema_column *column = schema_tables[table].columns; column->name; column++)
            schema_set(column, copy, translate_cell(builder, column, row));
        builder->rows[table][index] = copies->count;
    }
    hash_table_build_index(copies);
}

void subset_keep_label_sets(struct recording *recording, const bool *is_selected)
{
    CLEANUP(recording_deinit) struct recording source = *recording;
    recording_init(recording);
    recording->start_time = source.start_time;
    recording->end_time = source.end_time;
    recording->duration = source.duration;
    recording->provenance = provenance_select_label_sets(&source, is_selected);
    struct subset_builder builder = {&source, .subset = recording};
    for (size_t table = 0; table < SCHEMA_TABLES; table++)
        builder.rows[table] = xcalloc(schema_table_at(&source, schema_tables[table].offset)->count, sizeof(uint32_t));
    mark_selected_rows(&builder, is_selected);
    for (size_t table = SCHEMA_TABLES; table-- > 0;)
        mark_referenced_rows(&builder, table);
    mark_paths(&builder);
    for (size_t table = 0; table < SCHEMA_TABLES; table++)
        copy_marked_rows(&builder, table);
    for (size_t table = 0; table < SCHEMA_TABLES; table++)
        free(builder.rows[table]);
}
