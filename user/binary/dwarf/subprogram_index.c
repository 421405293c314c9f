#include "binary/dwarf/subprogram_index.h"

#include <dwarf.h>

struct range_collector {
    struct subprogram_index *index;
    struct range_map *ranges;
    uint32_t function_instance; /* Only for visit_call(). */
};

static uint32_t add_instance(struct subprogram_index *index, const Dwarf_Die *die, uint32_t parent)
{
    ARRAY_PUSH(*index, (struct subprogram_instance){.die = *die, .parent = parent});
    return index->count - 1;
}

static bool visit_function(void *context, struct die_cursor *cursor)
{
    const struct range_collector *collector = context;
    struct subprogram_index *index = collector->index;
    if (die_is_concrete_subprogram(&cursor->die) &&
        live_code_add_die_ranges(index->code, &cursor->die, collector->ranges, index->functions.count))
        ARRAY_PUSH(index->functions,
                   (struct subprogram_function){.instance = add_instance(index, &cursor->die, SUBPROGRAM_NONE)});
    return index->search_depth == SUBPROGRAM_SEARCH_ALL || die_is_namespace(&cursor->die);
}

/* `cursor->inherited` is the instance of the enclosing inlined call. */
static bool visit_call(void *context, struct die_cursor *cursor)
{
    const struct range_collector *collector = context;
    int tag = dwarf_tag(&cursor->die);
    if (tag != DW_TAG_inlined_subroutine)
        return tag == DW_TAG_lexical_block || tag == DW_TAG_try_block || tag == DW_TAG_catch_block;
    uint32_t parent = cursor->inherited == DIE_NO_VALUE ? collector->function_instance : cursor->inherited;
    cursor->inherited = add_instance(collector->index, &cursor->die, parent);
    live_code_add_die_ranges(collector->index->code, &cursor->die, collector->ranges, cursor->inherited);
    return true;
}

static struct subprogram_function *find_function(struct subprogram_index *index, uint64_t address)
{
    for (enum subprogram_search_depth depth = SUBPROGRAM_SEARCH_NAMESPACES; depth <= SUBPROGRAM_SEARCH_ALL; depth++) {
        struct range_map *ranges = &index->ranges[depth - SUBPROGRAM_SEARCH_NAMESPACES];
        if (index->search_depth < depth) {
            index->search_depth = depth;
            die_walk(index->compile_unit, visit_function, &(struct range_collector){index, ranges, SUBPROGRAM_NONE});
            range_map_finish(ranges, RANGE_FIRST_WINS);
        }
        uint32_t function = range_map_find(ranges, address);
        if (function != RANGE_MAP_NONE)
            return &index->functions.items[function];
        /* Otherwise any address in alignment padding would trigger a walk of all DIEs. */
        if (symbols_is_padding(index->code->symbols, address))
            break;
    }
    return NULL;
}

static void read_inlined_calls(struct subprogram_index *index, struct subprogram_function *function)
{
    if (function->has_calls)
        return;
    function->first_call = index->count;
    die_walk(index->items[function->instance].die, visit_call,
             &(struct range_collector){index, &function->calls, function->instance});
    function->call_count = index->count - function->first_call;
    range_map_finish(&function->calls, RANGE_LAST_WINS);
    function->has_calls = true;
}

static uint32_t find_in_function(const struct subprogram_function *function, uint64_t address)
{
    uint32_t call = range_map_find(&function->calls, address);
    return call == RANGE_MAP_NONE ? function->instance : call;
}

const struct subprogram_function *subprogram_index_find_function(struct subprogram_index *index, uint64_t address)
{
    struct subprogram_function *function = find_function(index, address);
    if (function)
        read_inlined_calls(index, function);
    return function;
}

uint32_t subprogram_index_find(struct subprogram_index *index, uint64_t address)
{
    const struct subprogram_function *function = subprogram_index_find_function(index, address);
    return function ? find_in_function(function, address) : SUBPROGRAM_NONE;
}

/* Returns the position of the parent of the inlined call at `position` in `function`, or SUBPROGRAM_NONE. */
static uint32_t get_parent_call(const struct subprogram_index *index, const struct subprogram_function *function,
                                uint32_t position)
{
    uint32_t parent = index->items[function->first_call + position].parent;
    return parent == function->instance ? SUBPROGRAM_NONE : parent - function->first_call;
}

struct subprogram_folded_function subprogram_index_add_folded(struct subprogram_index *index, Dwarf_Die *die,
                                                              struct subprogram_index *kept, uint64_t address)
{
    struct subprogram_folded_function folded = {index->functions.count, .has_addresses = dwarf_haspc(die, address) > 0};
    ARRAY_PUSH(index->functions, (struct subprogram_function){.instance = add_instance(index, die, SUBPROGRAM_NONE)});
    struct subprogram_function *original = find_function(kept, address);
    struct subprogram_function *function = &index->functions.items[folded.function];
    read_inlined_calls(index, function);
    if (!original)
        return folded;
    read_inlined_calls(kept, original);
    folded.mirrors_kept = function->call_count == original->call_count;
    for (uint32_t i = 0; folded.mirrors_kept && i < function->call_count; i++)
        folded.mirrors_kept = get_parent_call(index, function, i) == get_parent_call(kept, original, i);
    return folded;
}

uint32_t subprogram_index_find_folded(struct subprogram_index *index, struct subprogram_folded_function folded,
                                      struct subprogram_index *kept, uint64_t address)
{
    const struct subprogram_function *original = find_function(kept, address);
    const struct subprogram_function *function = &index->functions.items[folded.function];
    if (folded.has_addresses)
        return find_in_function(function, address);
    uint32_t call = original && original->has_calls ? range_map_find(&original->calls, address) : RANGE_MAP_NONE;
    if (call == RANGE_MAP_NONE || !function->call_count)
        return function->instance;
    uint32_t position = call - original->first_call;
    return folded.mirrors_kept && position < function->call_count ? function->first_call + position : SUBPROGRAM_NONE;
}

struct subprogram_counter {
    const struct live_code *code;
    struct hash_table *starts;
    struct subprogram_counts *counts;
};

/* `cursor->inherited` has a value inside a function that was counted. */
static bool visit_to_count(void *context, struct die_cursor *cursor)
{
    const struct subprogram_counter *counter = context;
    int tag = dwarf_tag(&cursor->die);
    if (tag == DW_TAG_subprogram) {
        Dwarf_Addr base, start, end;
        size_t previous_count = counter->starts->count;
        bool is_new = dwarf_ranges(&cursor->die, 0, &base, &start, &end) > 0 &&
                      live_code_contains(counter->code, start, end) &&
                      hash_table_intern(counter->starts, &start) == previous_count;
        cursor->inherited = is_new ? 0 : DIE_NO_VALUE;
        counter->counts->functions += is_new;
    }
    counter->counts->inlined_calls += tag == DW_TAG_inlined_subroutine && cursor->inherited != DIE_NO_VALUE;
    return true;
}

void subprogram_index_count(struct subprogram_index *index, struct hash_table *starts, struct subprogram_counts *counts)
{
    die_walk(index->compile_unit, visit_to_count, &(struct subprogram_counter){index->code, starts, counts});
}

void subprogram_index_deinit(struct subprogram_index *index)
{
    ARRAY_FOR_EACH (function, index->functions)
        range_map_deinit(&function->calls);
    for (size_t i = 0; i < ARRAY_SIZE(index->ranges); i++)
        range_map_deinit(&index->ranges[i]);
    free(index->functions.items);
    free(index->items);
}
