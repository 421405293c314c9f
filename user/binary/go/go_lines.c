#include "binary/go/go_lines.h"

#include "util/container/range_map.h"

enum {
    MAX_INLINE_DEPTH = 1000,
};

/* The runtime's struct inlinedCall. */
struct inlined_call {
    uint32_t name_offset;
    uint32_t call_offset; /* In the function: an instruction whose position is that of the call. */
    uint32_t start_line;
};

void go_lines_deinit(struct go_lines *lines)
{
    free(lines->files.items);
    free(lines->lines.items);
    free(lines->inline_indexes.items);
}

static void decode_values(const struct go_table *table, const struct go_function *function, uint32_t table_offset,
                          struct go_value_ranges *ranges)
{
    ranges->count = 0;
    for (struct go_value_iterator values = go_table_iterate_values(table, function, table_offset);
         go_table_next_value(&values);)
        ARRAY_PUSH(*ranges, (struct go_value_range){values.end, values.value});
}

static void decode_function(struct go_lines *lines, const struct go_table *table, const struct go_function *function)
{
    lines->function_end = function->end;
    decode_values(table, function, function->files, &lines->files);
    decode_values(table, function, function->lines, &lines->lines);
    decode_values(table, function, function->inline_tree ? function->inline_indexes : 0, &lines->inline_indexes);
}

/* Returns -1 if `ranges` do not cover `address`. */
static int32_t find_value(const struct go_value_ranges *ranges, uint64_t address)
{
    size_t index = COUNT_WHILE(ranges->count, i, ranges->items[i].end <= address);
    return index < ranges->count ? ranges->items[index].value : -1;
}

/* Returns false if `index` names no inlined call. An entry has 4 or 5 words, and the members are its last. */
static bool read_inlined_call(const struct go_table *table, const struct go_function *function, int32_t index,
                              struct inlined_call *call)
{
    bool has_start_line = table->format >= GO_1_20;
    uint64_t entry_size = (has_start_line ? 4 : 5) * sizeof(uint32_t), size = (2 + has_start_line) * sizeof(uint32_t);
    const uint8_t *bytes =
        index < 0 ? NULL
                  : elf_file_get_data(table->file, function->inline_tree + (index + 1ULL) * entry_size - size, size);
    *call = (struct inlined_call){0};
    if (bytes)
        memcpy(call, bytes, size);
    return bytes;
}

void go_lines_lookup(struct go_lines *lines, const struct go_table *table, uint64_t address, struct inline_stack *stack)
{
    struct go_function function;
    if (!go_table_find_function(table, address, &function) || !function.lines)
        return;
    if (lines->function_end != function.end)
        decode_function(lines, table, &function);
    stack->count = 0;
    for (bool is_inlined = true; is_inlined;) {
        struct inlined_call call;
        is_inlined = stack->count < MAX_INLINE_DEPTH &&
                     read_inlined_call(table, &function, find_value(&lines->inline_indexes, address), &call);
        const char *file = go_table_get_file(table, &function, find_value(&lines->files, address));
        int32_t line = find_value(&lines->lines, address);
        ARRAY_PUSH(*stack,
                   (struct inline_frame){is_inlined ? go_table_get_name(table, call.name_offset) : function.name, file,
                                         file, is_inlined ? call.start_line : function.start_line, line < 0 ? 0 : line,
                                         .discriminator = {.duplication = 1}});
        if (is_inlined)
            address = function.start + call.call_offset;
    }
}
