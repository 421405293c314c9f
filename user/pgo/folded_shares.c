#include "pgo/folded_shares.h"

#include "binary/dwarf/call_sites.h"

/* Inferred entry counts and call counts match only approximately. Below this ratio of calls to entries, the
 * difference is attributed to calls from other binaries. */
#define MIN_CALLS_PER_ENTRY 0.5

/* Each round propagates the shares one call further down a call chain of folded functions. */
#define PROPAGATION_ROUNDS 16

/* All indexes are into `functions`. */
struct folded_call {
    uint64_t site;
    uint32_t caller;       /* FOLDED_NONE if the caller is not folded. */
    uint32_t first_callee; /* The first function at the target. */

    uint32_t named_callee; /* FOLDED_NONE if no call site DIE names the callee. */
    double count;          /* Executions of the call instruction, for all folded callers together. */
};

/* Returns the index of the function `name` among the `count` functions from `first`, or FOLDED_NONE. */
static uint32_t find_by_name(const struct folded_shares *folded, size_t first, size_t count, const char *name)
{
    for (size_t i = first; name && i < first + count; i++)
        if (symbols_compare_source_names(folded->functions.items[i].name, name) == 0)
            return i;
    return FOLDED_NONE;
}

/* Returns the index of the only function in that range that `sites` name, or FOLDED_NONE. */
static uint32_t find_only_callee(const struct folded_shares *folded, size_t first, size_t count,
                                 const struct call_sites *sites)
{
    uint32_t only = FOLDED_NONE;
    ARRAY_FOR_EACH (site, *sites) {
        uint32_t callee = find_by_name(folded, first, count, site->callee);
        if (callee == FOLDED_NONE)
            continue;
        if (only != FOLDED_NONE && callee != only)
            return FOLDED_NONE;
        only = callee;
    }
    return only;
}

static bool calls_folded_code(const struct folded_shares *folded, const struct function_counts *function)
{
    size_t first;
    ARRAY_FOR_EACH (call, function->calls)
        if (folded_functions_find(&folded->functions, call->callee, &first))
            return true;
    return false;
}

/* Adds the calls that `function` makes as the folded function `caller`, or as itself if `caller` is FOLDED_NONE.
 * `subprogram` is the caller's DIE, or NULL. */
static void add_calls(struct folded_shares *folded, const struct function_counts *function, uint32_t caller,
                      Dwarf_Die *subprogram)
{
    AUTO_FREE struct call_sites sites = subprogram ? call_sites_read(subprogram) : (struct call_sites){0};
    ARRAY_FOR_EACH (call, function->calls) {
        size_t first, count = folded_functions_find(&folded->functions, call->callee, &first);
        if (!count || call->callee == function->symbol)
            continue;
        struct folded_call *added =
            hash_table_upsert(&folded->calls, &(struct folded_call){call->site, caller, .first_callee = first});
        added->count = call->count;
        uint32_t size = function_counts_find_instruction(function, call->site)->size;
        if (call->indirect)
            added->named_callee = FOLDED_NONE;
        else if (caller == FOLDED_NONE)
            added->named_callee = find_by_name(folded, first, count, call_sites_find_callee(&sites, call->site, size));
        else
            added->named_callee = find_only_callee(folded, first, count, &sites);
    }
}

static void add_caller(struct folded_shares *folded, const struct function_counts *function, struct inline_index *index)
{
    size_t first, count = folded_functions_find(&folded->functions, function->symbol, &first);
    for (size_t i = first; i < first + count; i++)
        add_calls(folded, function, i, &folded->functions.items[i].die);
    Dwarf_Die subprogram;
    if (!count)
        add_calls(folded, function, FOLDED_NONE,
                  inline_index_find_subprogram(index, function->symbol->address, &subprogram) ? &subprogram : NULL);
}

/* Converts the call counts in `shares` to fractions. Entries that no call site DIE names are divided evenly. */
static void normalize_shares(double *shares, size_t count, const struct function_counts *callee, double unnamed_count)
{
    double entry_count = callee->entry_count, named_count = 0;
    ARRAY_FOR_EACH (call, callee->calls)
        entry_count -= call->callee == callee->symbol ? call->count : 0;
    for (size_t i = 0; i < count; i++)
        named_count += shares[i];
    if (named_count + unnamed_count < MIN_CALLS_PER_ENTRY * entry_count)
        unnamed_count = entry_count - named_count;
    double total = named_count + unnamed_count;
    for (size_t i = 0; i < count; i++)
        shares[i] = total > 0 ? (shares[i] + unnamed_count / count) / total : 1.0 / count;
}

static void propagate_shares(struct folded_shares *folded, const struct execution_counts *counts)
{
    double *shares = xcalloc(folded->functions.count, sizeof(*shares));
    AUTO_FREE double *unnamed_counts = xcalloc(folded->functions.count, sizeof(*unnamed_counts));
    HASH_TABLE_FOR_EACH (struct folded_call, call, folded->calls) {
        double count = call->count * (call->caller == FOLDED_NONE ? 1 : folded->shares[call->caller]);
        if (call->named_callee == FOLDED_NONE)
            unnamed_counts[call->first_callee] += count;
        else
            shares[call->named_callee] += count;
    }
    ARRAY_FOR_EACH (function, counts->functions) {
        size_t first, count = folded_functions_find(&folded->functions, function->symbol, &first);
        if (count)
            normalize_shares(&shares[first], count, function, unnamed_counts[first]);
    }
    free(folded->shares);
    folded->shares = shares;
}

void folded_shares_init(struct folded_shares *folded, const struct execution_counts *counts, struct inline_index *index)
{
    *folded = (struct folded_shares){.calls = HASH_TABLE_OF(struct folded_call, named_callee)};
    ARRAY_FOR_EACH (function, counts->functions)
        folded_functions_add_candidates(&folded->functions, inline_index_get_symbols(index), function->symbol);
    folded_functions_resolve(&folded->functions, index);
    if (!folded->functions.count)
        return;
    ARRAY_FOR_EACH (function, counts->functions)
        if (calls_folded_code(folded, function))
            add_caller(folded, function, index);
    folded->shares = xcalloc(folded->functions.count, sizeof(*folded->shares));
    for (int round = 0; round < PROPAGATION_ROUNDS; round++)
        propagate_shares(folded, counts);
}

void folded_shares_deinit(struct folded_shares *folded)
{
    free(folded->functions.items);
    free(folded->shares);
    hash_table_deinit(&folded->calls);
}

double folded_shares_get_call_share(const struct folded_shares *folded, const struct execution_call_count *call,
                                    uint32_t caller, uint32_t callee)
{
    size_t first, count = folded_functions_find(&folded->functions, call->callee, &first);
    uint32_t index = hash_table_find(&folded->calls, &(struct folded_call){call->site, caller, .first_callee = first});
    const struct folded_call *found = index == HASH_TABLE_NONE ? NULL : hash_table_at(&folded->calls, index);
    return found && found->named_callee != FOLDED_NONE ? found->named_callee == callee : 1.0 / count;
}
