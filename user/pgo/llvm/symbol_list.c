#include "pgo/llvm/symbol_list.h"

#include "pgo/source_name.h"

/* The largest estimated share of the run time in functions that have no sample. */
#define MAX_MISSED_SHARE 0.01

/* Returns the index of the function that contains `address`, or the symbol count. A cold part is no function. */
static size_t find_function(const struct symbols *symbols, uint64_t address)
{
    const struct symbol *symbol = symbols_find(symbols, address);
    return symbol ? (size_t)((symbol->hot ?: symbol) - symbols->items) : symbols->count;
}

/* The Good-Turing estimate: functions without a sample take as much time as those with exactly one. */
static double estimate_missed_share(const struct inference_input *observed)
{
    AUTO_FREE uint64_t *sample_counts = xcalloc(observed->symbols->count + 1, sizeof(*sample_counts));
    HASH_TABLE_FOR_EACH (struct recording_sample, sample, observed->recording->samples) {
        const struct recording_location *leaf = recording_get_leaf(observed->recording, sample);
        if (leaf && leaf->binary == observed->binary && sample->event == observed->event && !sample->in_kernel)
            sample_counts[find_function(observed->symbols, leaf->address)] += sample->weight.count;
    }
    double singleton_count = 1, total = 1;
    for (size_t i = 0; i < observed->symbols->count; i++) {
        singleton_count += sample_counts[i] == 1;
        total += (double)sample_counts[i];
    }
    return singleton_count / total;
}

/* Returns for each symbol whether it has counts or is in a call stack. */
static bool *find_executed(const struct inference_input *observed, const struct execution_counts *executed)
{
    bool *is_executed = xcalloc(observed->symbols->count + 1, sizeof(*is_executed));
    ARRAY_FOR_EACH (function, executed->functions)
        is_executed[function->symbol - observed->symbols->items] = true;
    HASH_TABLE_FOR_EACH (struct recording_location, location, observed->recording->locations)
        if (location->binary == observed->binary)
            is_executed[find_function(observed->symbols, location->address)] = true;
    return is_executed;
}

/* Adds the names of the functions that have a positive count. clang ignores the list for them. */
static void list_counted_names(const struct source_counts *counts, struct string_table *names)
{
    ARRAY_FOR_EACH (record, counts->records)
        if (record->count > 0)
            string_table_intern(names, counts->names.items[source_counts_get_instance(counts, record->instance)->name]);
}

void symbol_list_collect(struct source_counts *counts, const struct inference_input *observed,
                         const struct execution_counts *executed, struct inline_index *index)
{
    if (estimate_missed_share(observed) > MAX_MISSED_SHARE)
        return;
    AUTO_FREE bool *is_executed = find_executed(observed, executed);
    CLEANUP(string_table_deinit) struct string_table all = {0}, counted = {0};
    CLEANUP(source_names_deinit) struct source_names names;
    source_names_init(&names, &all, &counts->dialect);
    AUTO_ARRAY(bool, may_have_run); /* For each name of `all`. */
    AUTO_FREE struct string_list functions = {0};
    ARRAY_FOR_EACH (symbol, *observed->symbols) {
        if (symbol->hot || symbol_is_plt_stub(symbol))
            continue;
        bool has_run = is_executed[symbol - observed->symbols->items];
        functions.count = 0;
        inline_index_list_functions(index, symbol->address, &functions);
        /* Without debug info, an executed function has no counts, but may be inlined elsewhere. */
        if (has_run)
            ARRAY_PUSH(functions, symbol->name);
        size_t alias_count;
        const struct symbol_alias *aliases = symbols_find_aliases(observed->symbols, symbol, &alias_count);
        for (size_t i = 0; functions.count && i < alias_count; i++)
            ARRAY_PUSH(functions, aliases[i].name);
        ARRAY_FOR_EACH (function, functions) {
            uint32_t name = source_names_intern(&names, *function);
            if (name == may_have_run.count)
                ARRAY_PUSH(may_have_run, false);
            may_have_run.items[name] |= has_run;
        }
    }
    list_counted_names(counts, &counted);
    for (size_t i = 0; i < may_have_run.count; i++)
        if (!may_have_run.items[i] || string_table_find(&counted, all.items[i]) != HASH_TABLE_NONE)
            string_table_intern(&counts->symbols, all.items[i]);
}

void symbol_list_merge(struct source_counts *sum, const struct source_counts *const *parts, size_t part_count)
{
    size_t symbol_count = 0;
    for (size_t i = 0; i < part_count; i++)
        symbol_count += parts[i]->symbols.count;
    if (!symbol_count)
        return;
    CLEANUP(string_table_deinit) struct string_table counted_before = {0}, counted_after = {0};
    for (size_t i = 0; i < part_count; i++)
        list_counted_names(parts[i], &counted_before);
    list_counted_names(sum, &counted_after);
    for (size_t i = 0; i < part_count; i++)
        ARRAY_FOR_EACH (name, parts[i]->symbols)
            if (string_table_find(&counted_before, *name) == HASH_TABLE_NONE ||
                string_table_find(&counted_after, *name) != HASH_TABLE_NONE)
                string_table_intern(&sum->symbols, *name);
}
