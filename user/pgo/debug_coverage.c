#include "pgo/debug_coverage.h"

bool debug_coverage_add(struct debug_coverage *coverage, const struct inline_stack *stack, double weight)
{
    bool is_llvm = stack->producer == PRODUCER_CLANG || stack->producer == PRODUCER_RUSTC;
    bool is_declared = stack->count && stack->items[stack->count - 1].declared_line;
    coverage->total += weight;
    coverage->covered[stack->producer] += stack->has_compile_unit ? weight : 0;
    coverage->declared[stack->producer] += is_declared ? weight : 0;
    coverage->without_discriminators += is_declared && is_llvm && !stack->has_discriminators ? weight : 0;
    coverage->line_tables_only += !is_declared && is_llvm ? weight : 0;
    coverage->without_debug_info += stack->has_compile_unit ? 0 : weight;
    return is_declared;
}

enum dwarf_producer debug_coverage_find_main_producer(const double weights[PRODUCER_GCC + 1])
{
    enum dwarf_producer main_producer = PRODUCER_OTHER;
    for (enum dwarf_producer producer = 0; producer <= PRODUCER_GCC; producer++)
        if (weights[producer] > weights[main_producer])
            main_producer = producer;
    return main_producer;
}
