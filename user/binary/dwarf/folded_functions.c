#include "binary/dwarf/folded_functions.h"

#include "binary/dwarf/die.h"

struct die_search {
    struct folded_functions *candidates; /* Sorted by name. */
    struct inline_index *index;
    uint32_t compile_unit_index;
};

/* Whether two names are variants of one C++ constructor or destructor, such as C1 and C2. Those aliases are
 * in nearly every C++ binary, and would each trigger a search of all compile units. */
static bool are_structor_variants(const char *left, const char *right)
{
    size_t digit = symbols_find_structor_variant(left, right);
    return digit > 2 && strncmp(left, "_Z", 2) == 0 && strchr("12", left[digit]) && strchr("12", right[digit]);
}

void folded_functions_add_candidates(struct folded_functions *functions, const struct symbols *symbols,
                                     const struct symbol *symbol)
{
    size_t count;
    const struct symbol_alias *aliases = symbols_find_aliases(symbols, symbol, &count);
    if (symbol->hot || !count || (count == 1 && are_structor_variants(symbol->name, aliases->name)))
        return;
    ARRAY_PUSH(*functions, (struct folded_function){symbol, .name = symbol->name});
    for (size_t i = 0; i < count; i++)
        ARRAY_PUSH(*functions, (struct folded_function){symbol, .name = aliases[i].name});
}

static int compare_names(const void *left_function, const void *right_function)
{
    const struct folded_function *left = left_function, *right = right_function;
    return symbols_compare_source_names(left->name, right->name) ?: COMPARE(left->symbol, right->symbol);
}

static int compare_addresses(const void *left_function, const void *right_function)
{
    const struct folded_function *left = left_function, *right = right_function;
    return COMPARE(left->symbol, right->symbol) ?: symbols_compare_source_names(left->name, right->name);
}

static bool visit_definition(void *context, struct die_cursor *cursor)
{
    const struct die_search *search = context;
    Dwarf_Die *die = &cursor->die;
    if (!die_is_concrete_subprogram(die))
        return die_is_namespace(die);
    const char *name = die_get_linkage_name(die) ?: "";
    struct folded_function *candidates = search->candidates->items;
    size_t count = search->candidates->count;
    for (size_t i = COUNT_WHILE(count, k, symbols_compare_source_names(candidates[k].name, name) < 0);
         i < count && symbols_compare_source_names(candidates[i].name, name) == 0; i++) {
        /* A static function of the same name, or a discarded COMDAT copy, has no rows at the address. */
        if (!candidates[i].die.addr &&
            inline_index_has_line_row(search->index, search->compile_unit_index, candidates[i].symbol->address)) {
            candidates[i].die = *die;
            candidates[i].compile_unit_index = search->compile_unit_index;
        }
    }
    return false;
}

static void keep_distinct_definitions(struct folded_functions *functions)
{
    size_t count = 0;
    ARRAY_FOR_EACH (function, *functions)
        if (function->die.addr && (!count || compare_addresses(&functions->items[count - 1], function) != 0))
            functions->items[count++] = *function;
    functions->count = count;
}

static void keep_shared_code(struct folded_functions *functions)
{
    struct folded_function *items = functions->items;
    size_t count = 0;
    for (size_t i = 0; i < functions->count; i++)
        if ((count && items[count - 1].symbol == items[i].symbol) ||
            (i + 1 < functions->count && items[i + 1].symbol == items[i].symbol))
            items[count++] = items[i];
    functions->count = count;
}

void folded_functions_resolve(struct folded_functions *functions, struct inline_index *index)
{
    if (!functions->count)
        return;
    ARRAY_SORT(*functions, compare_names);
    AUTO_ARRAY(uint64_t, addresses);
    ARRAY_FOR_EACH (function, *functions)
        ARRAY_PUSH(addresses, function->symbol->address);
    ARRAY_SORT(addresses, compare_uint64);
    for (uint32_t compile_unit_index = 0; compile_unit_index < inline_index_count_compile_units(index);
         compile_unit_index++) {
        Dwarf_Die root;
        if (inline_index_may_cover(index, compile_unit_index, addresses.items, addresses.count) &&
            inline_index_open_compile_unit(index, compile_unit_index, &root))
            die_walk(root, visit_definition, &(struct die_search){functions, index, compile_unit_index});
    }
    ARRAY_SORT(*functions, compare_addresses);
    keep_distinct_definitions(functions);
    keep_shared_code(functions);
}

size_t folded_functions_find(const struct folded_functions *functions, const struct symbol *symbol, size_t *first)
{
    *first = COUNT_WHILE(functions->count, i, functions->items[i].symbol < symbol);
    return COUNT_WHILE(functions->count, i, functions->items[i].symbol <= symbol) - *first;
}

void folded_function_select(struct folded_function *function, struct inline_index *index)
{
    inline_index_select_folded(index, function->symbol, function->compile_unit_index, &function->die);
}
