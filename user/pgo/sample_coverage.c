#include "pgo/sample_coverage.h"

#include "pgo/coroutines.h"
#include "pgo/function_order.h"
#include "pgo/source_name.h"

struct address_weight {
    uint64_t address;

    double period;
};

/* Returns the counts of `symbol` or, for a cold part, those of its function; NULL if there are none. */
static const struct function_counts *find_counts(const struct execution_counts *counts, const struct symbol *symbol)
{
    const struct function_counts *functions = counts->functions.items;
    size_t index = COUNT_WHILE(counts->functions.count, i, functions[i].symbol < symbol);
    if (index < counts->functions.count && functions[index].symbol == symbol)
        return &functions[index];
    return symbol->hot ? find_counts(counts, symbol->hot) : NULL;
}

static enum sample_coverage_omission classify_source(struct inline_index *index, const struct profile_dialect *dialect,
                                                     uint64_t address)
{
    AUTO_FREE struct inline_stack stack = {0};
    inline_index_lookup(index, address, &stack);
    if (!stack.has_compile_unit)
        return OMISSION_NO_DEBUG_INFO;
    if (stack.dwo_file_missing)
        return OMISSION_NO_DWO_FILE;
    if (dialect->merges_coroutines)
        coroutine_offline_continuation(&stack);
    const struct inline_frame *outermost = &stack.items[stack.count - 1];
    bool is_llvm = stack.producer == PRODUCER_CLANG || stack.producer == PRODUCER_RUSTC;
    if (!outermost->declared_line)
        return is_llvm && !stack.has_discriminators ? OMISSION_LINE_TABLES_ONLY : OMISSION_NO_DECLARATION;
    if (dialect->consumer != CONSUMER_LLVM)
        return OMISSION_NONE;
    AUTO_FREE char *name = source_name_normalize(outermost->name, dialect);
    return source_name_is_found_by_llvm(name) ? OMISSION_NONE : OMISSION_NAME_NOT_FOUND;
}

static enum sample_coverage_omission classify_probes(const struct binary *binary, const struct profile_dialect *dialect,
                                                     const struct symbol *symbol)
{
    if (!probe_table_covers(&binary->probes, symbol))
        return OMISSION_NO_PROBES;
    enum sample_coverage_omission omission = classify_source(binary->index, dialect, symbol->address);
    return omission == OMISSION_NAME_NOT_FOUND ? omission : OMISSION_NONE;
}

/* `symbol` and `function` are those at `address`, or NULL. */
static enum sample_coverage_omission classify_address(const struct symbols *symbols, enum profile_consumer consumer,
                                                      uint64_t address, const struct symbol *symbol,
                                                      const struct function_counts *function)
{
    if (!symbol)
        return symbols_is_padding(symbols, address) ? OMISSION_PADDING : OMISSION_NO_SYMBOL;
    if (symbol_is_plt_stub(symbol))
        return OMISSION_PLT_STUB;
    if (!function)
        return OMISSION_NOT_DECODED;
    if (!function_counts_find_instruction(function, address))
        return OMISSION_PADDING;
    if (consumer == CONSUMER_BOLT && symbol->is_from_dwarf)
        return OMISSION_NO_SYMBOL;
    if (consumer == CONSUMER_LINKER && !function_order_accepts_name(symbol->name))
        return OMISSION_NAME_NOT_ORDERABLE;
    return OMISSION_NONE;
}

struct sample_coverage sample_coverage_measure(const struct inference_input *input,
                                               const struct execution_counts *counts, const struct binary *binary,
                                               const struct profile_dialect *dialect)
{
    CLEANUP(hash_table_deinit) struct hash_table weights = HASH_TABLE_OF(struct address_weight, period);
    double total = 0;
    HASH_TABLE_FOR_EACH (struct recording_sample, sample, input->recording->samples) {
        const struct recording_location *leaf = recording_get_leaf(input->recording, sample);
        if (!leaf || leaf->binary != input->binary || sample->event != input->event || sample->in_kernel)
            continue;
        ((struct address_weight *)hash_table_upsert(&weights, &leaf->address))->period += sample->weight.period;
        total += sample->weight.period;
    }

    struct sample_coverage coverage = {0};
    HASH_TABLE_FOR_EACH (struct address_weight, weight, weights) {
        double share = total > 0 ? weight->period / total : 0;
        const struct symbol *symbol = symbols_find(input->symbols, weight->address);
        const struct function_counts *function = symbol ? find_counts(counts, symbol) : NULL;
        enum sample_coverage_omission omission =
            classify_address(input->symbols, dialect->consumer, weight->address, symbol, function);
        if (omission == OMISSION_NONE && dialect->has_probes)
            omission = classify_probes(binary, dialect, function->symbol);
        else if (omission == OMISSION_NONE && (dialect->consumer == CONSUMER_LLVM || dialect->consumer == CONSUMER_GCC))
            omission = classify_source(binary->index, dialect, weight->address);
        coverage.by_omission[omission] += share;
        if (omission == OMISSION_NONE && function->is_unconserved)
            coverage.unconserved += share;
    }
    return coverage;
}
