#include "binary/function_index.h"

#include <inttypes.h>

#include "binary/unwind/fde_ranges.h"

void function_index_init(struct function_index *index, const struct binary *binary, const char *binary_name)
{
    *index = (struct function_index){binary, .binary_name = binary_name};
}

void function_index_deinit(struct function_index *index)
{
    symbols_deinit(&index->ranges);
    go_lines_deinit(&index->go_lines);
}

static const struct go_table *get_go_table(struct function_index *index)
{
    if (!index->has_go_table && index->binary->files.code.path)
        go_table_init(&index->go_table, &index->binary->files.code.elf);
    index->has_go_table = true;
    return &index->go_table;
}

DEFINE_COMPARATOR(compare_symbols, struct symbol, address)

/* An FDE range has no name until it is found. Of overlapping ranges, the first is kept. */
static void read_ranges(struct function_index *index)
{
    struct symbols *symbols = &index->ranges;
    const struct go_table *go_table = get_go_table(index);
    struct go_function function;
    for (uint64_t i = 0; go_table_read_function(go_table, i, &function); i++)
        if (function.lines)
            ARRAY_PUSH(*symbols, (struct symbol){function.start, function.end - function.start, .name = function.name});
    CLEANUP(fde_ranges_deinit) struct fde_ranges ranges;
    fde_ranges_init(&ranges, &index->binary->files.code.elf);
    ARRAY_FOR_EACH (range, ranges)
        if (!go_table_find_function(go_table, range->start, &function) || !function.lines)
            ARRAY_PUSH(*symbols, (struct symbol){range->start, .size = range->end - range->start});
    ARRAY_SORT(*symbols, compare_symbols);
    size_t count = 0;
    ARRAY_FOR_EACH (symbol, *symbols)
        if (!count || symbol->address - symbols->items[count - 1].address >= symbols->items[count - 1].size)
            symbols->items[count++] = *symbol;
    symbols->count = count;
}

const struct symbol *function_index_find(struct function_index *index, uint64_t address)
{
    const struct symbol *symbol = symbols_find(&index->binary->symbols, address);
    if (symbol || !index->binary->files.code.path)
        return symbol;
    if (!index->has_ranges)
        read_ranges(index);
    index->has_ranges = true;
    struct symbol *range = (struct symbol *)symbols_find(&index->ranges, address);
    if (range && !range->name)
        range->name = ARRAY_PUSH(index->ranges.owned_names,
                                 string_format("[%s+0x%" PRIx64 "]", index->binary_name, range->address));
    return range;
}

void function_index_lookup(struct function_index *index, uint64_t address, struct inline_stack *stack)
{
    inline_index_lookup(index->binary->index, address, stack);
    if (!stack->has_compile_unit)
        go_lines_lookup(&index->go_lines, get_go_table(index), address, stack);
    const struct symbol *range = stack->count ? NULL : function_index_find(index, address);
    if (range)
        ARRAY_PUSH(*stack, (struct inline_frame){range->name, "", "", .discriminator = {.duplication = 1}});
}
