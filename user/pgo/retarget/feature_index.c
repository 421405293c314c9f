#include "pgo/retarget/feature_index.h"

#include "util/container/range_map.h"
#include "util/process/parallel.h"

#define FUNCTIONS_PER_THREAD 64

struct feature_index feature_index_create(void)
{
    return (struct feature_index){.functions = HASH_TABLE_OF(struct indexed_function, file)};
}

void feature_index_deinit(struct feature_index *index)
{
    HASH_TABLE_FOR_EACH (struct indexed_function, function, index->functions)
        free(function->rows.items);
    hash_table_deinit(&index->functions);
    string_table_deinit(&index->strings);
    string_table_deinit(&index->symbols);
    free(index->first_functions);
}

uint32_t feature_index_add_function(struct feature_index *index, uint32_t name, uint32_t declared_line, uint32_t binary,
                                    const char *file)
{
    size_t old_count = index->functions.count;
    uint32_t function = hash_table_intern(
        &index->functions, (uint32_t[]){name, source_counts_hash_declaration(file, declared_line), binary});
    if (function == old_count) {
        feature_index_get_function(index, function)->file = string_table_intern(&index->strings, file);
        feature_index_get_function(index, function)->declared_line = declared_line;
    }
    return function;
}

static void sort_rows(void *index, size_t function)
{
    struct feature_rows *rows = &feature_index_get_function(index, function)->rows;
    rows->count = array_sort_distinct(rows->items, rows->count);
}

void feature_index_finish(struct feature_index *index)
{
    parallel_for(index->functions.count, FUNCTIONS_PER_THREAD, sort_rows, index);
    index->first_functions = xmalloc(index->strings.count * sizeof(uint32_t));
    memset(index->first_functions, 0xff, index->strings.count * sizeof(uint32_t));
    for (uint32_t i = index->functions.count; i--;) {
        struct indexed_function *function = feature_index_get_function(index, i);
        function->next = index->first_functions[function->name];
        index->first_functions[function->name] = i;
    }
}

uint32_t feature_index_find_function(const struct feature_index *index, const char *name)
{
    uint32_t string = string_table_find(&index->strings, name);
    return string == HASH_TABLE_NONE ? SOURCE_NONE : index->first_functions[string];
}

uint32_t feature_index_find_instance(const struct feature_index *index, const struct source_counts *counts,
                                     uint32_t instance)
{
    const struct source_instance *key = source_counts_get_instance(counts, instance);
    uint32_t first = feature_index_find_function(index, counts->names.items[key->name]);
    for (uint32_t i = first; i != SOURCE_NONE; i = feature_index_get_function(index, i)->next)
        if (feature_index_get_function(index, i)->declaration == key->declaration)
            return i;
    return first;
}

uint32_t feature_index_find_callee(const struct feature_index *index, feature_row row)
{
    bool is_direct = feature_get_kind(row) == FEATURE_KIND_CALLEE && feature_get_value(row) != FEATURE_INDIRECT_CALLEE;
    return is_direct ? index->first_functions[feature_get_value(row)] : SOURCE_NONE;
}

bool feature_index_has_name(const struct feature_index *index, const char *name)
{
    return feature_index_find_function(index, name) != SOURCE_NONE ||
           string_table_find(&index->symbols, name) != HASH_TABLE_NONE;
}

struct feature_rows indexed_function_find_rows(const struct indexed_function *function, struct source_location first,
                                               struct source_location last)
{
    feature_row *rows = function->rows.items;
    size_t start = COUNT_WHILE(function->rows.count, i, rows[i] < feature_row_create(first, 0));
    size_t end = COUNT_WHILE(function->rows.count, i, rows[i] <= feature_row_create(last, UINT32_MAX));
    return (struct feature_rows){start < end ? rows + start : NULL, .count = end - start};
}

void feature_index_write_reply(const struct feature_index *index, FILE *output)
{
    reply_write_strings(output, &index->strings);
    reply_write_strings(output, &index->symbols);
    reply_write(output, index->functions.entries, index->functions.count * sizeof(struct indexed_function));
    HASH_TABLE_FOR_EACH (struct indexed_function, function, index->functions)
        reply_write(output, function->rows.items, function->rows.count * sizeof(feature_row));
}

struct error *feature_index_read_reply(struct feature_index *index, struct reply *reply)
{
    reply_read_strings(reply, &index->strings);
    reply_read_strings(reply, &index->symbols);
    size_t function_count;
    const struct indexed_function *functions = reply_read_array(reply, sizeof(*functions), &function_count);
    for (const struct indexed_function *stored = functions; stored < functions + function_count; stored++) {
        TRY(reply_check(reply, stored->name < index->strings.count && stored->file < index->strings.count));
        struct indexed_function *function = hash_table_upsert(&index->functions, stored);
        function->file = stored->file;
        function->declared_line = stored->declared_line;
        function->checksum = stored->checksum;
        size_t row_count;
        const feature_row *rows = reply_read_array(reply, sizeof(*rows), &row_count);
        for (size_t i = 0; i < row_count; i++) {
            if (feature_row_has_string(rows[i]) && feature_get_value(rows[i]) >= index->strings.count)
                return reply_check(reply, false);
            ARRAY_PUSH(function->rows, rows[i]);
        }
    }
    feature_index_finish(index);
    return reply_check(reply, true);
}
