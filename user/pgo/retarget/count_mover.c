#include "pgo/retarget/count_mover.h"

/* The destination of an old instance. */
struct instance_state {
    uint32_t counterpart;  /* A function of the target index, or SOURCE_NONE. */
    uint32_t new_instance; /* SOURCE_NONE if the function is dropped. */
    bool is_kept;          /* The names and call sites of its context are unchanged. */
};

struct count_mover {
    const struct source_counts *counts;
    const struct location_map *map;
    struct moved_counts *moved;
    bool keeps_absent;
    uint32_t *old_functions; /* For each instance of `counts`, its function in the old index, or SOURCE_NONE. */
    uint32_t *first_records;
    const double *entries;
    struct instance_state *states;
};

/* A location in an instance of the moved counts. */
struct destination {
    uint32_t instance; /* SOURCE_NONE if the location has no counterpart. */
    struct source_location location;
};

static uint32_t add_instance(struct moved_counts *moved, struct destination call_site, const char *name,
                             const struct feature_index *target, uint32_t function)
{
    struct source_instance key = {
        call_site.instance, string_table_intern(&moved->counts.names, name), call_site.location,
        .declaration = function == SOURCE_NONE ? 0 : feature_index_get_function(target, function)->declaration};
    uint32_t instance = hash_table_intern(&moved->counts.instances, &key);
    if (instance == moved->functions.count) {
        ARRAY_PUSH(moved->functions, function);
        ARRAY_PUSH(moved->is_complete, false);
        if (function != SOURCE_NONE)
            source_counts_get_instance(&moved->counts, instance)->checksum =
                feature_index_get_function(target, function)->checksum;
    }
    return instance;
}

uint32_t moved_counts_add_top_level(struct moved_counts *moved, const struct feature_index *target, uint32_t function)
{
    return add_instance(moved, (struct destination){.instance = SOURCE_NONE}, feature_index_get_name(target, function),
                        target, function);
}

static uint32_t get_counterpart(const struct count_mover *mover, uint32_t old_function)
{
    return old_function == SOURCE_NONE ? SOURCE_NONE : mover->map->matches.counterparts[old_function];
}

static bool is_copied(const struct count_mover *mover, uint32_t instance)
{
    return mover->states[instance].counterpart == SOURCE_NONE && mover->states[instance].new_instance != SOURCE_NONE;
}

/* A line that moved to another function stays in its context if that function is the caller there. */
static struct destination move_location(const struct count_mover *mover, uint32_t instance,
                                        struct source_location location)
{
    const struct feature_index *target = mover->map->new_index;
    struct function_location moved = location_map_find(mover->map, mover->old_functions[instance], location);
    if (moved.function == SOURCE_NONE)
        return (struct destination){is_copied(mover, instance) ? mover->states[instance].new_instance : SOURCE_NONE,
                                    location};
    for (uint32_t i = instance; i != SOURCE_NONE; i = source_counts_get_instance(mover->counts, i)->parent) {
        uint32_t counterpart = mover->states[i].counterpart;
        if (counterpart != SOURCE_NONE &&
            (mover->map->definitions[counterpart] == mover->map->definitions[moved.function] ||
             feature_index_get_function(target, counterpart)->name ==
                 feature_index_get_function(target, moved.function)->name))
            return (struct destination){mover->states[i].new_instance, moved.location};
    }
    return (struct destination){moved_counts_add_top_level(mover->moved, target, moved.function), moved.location};
}

struct call_search {
    size_t count;
    struct source_location location;
    uint32_t callee; /* A function of the target index. */
};

/* Finds the calls of `function` in `rows`, or else those of another instantiation of its template: one type may have
 * become two. */
static struct call_search find_calls(const struct count_mover *mover, struct feature_rows rows, uint32_t function)
{
    const struct feature_index *target = mover->map->new_index;
    struct call_search exact = {.callee = function}, instantiation = {0};
    ARRAY_FOR_EACH (row, rows) {
        uint32_t callee = function == SOURCE_NONE ? SOURCE_NONE : feature_index_find_callee(target, *row);
        if (callee == SOURCE_NONE)
            continue;
        if (feature_get_value(*row) == feature_index_get_function(target, function)->name)
            exact = (struct call_search){exact.count + 1, feature_row_get_location(*row), function};
        else if (mover->map->definitions[callee] == mover->map->definitions[function])
            instantiation = (struct call_search){instantiation.count + 1, feature_row_get_location(*row), callee};
    }
    return exact.count || !instantiation.count ? exact : instantiation;
}

/* Returns no rows for an instance that was copied. */
static struct feature_rows find_site_rows(const struct count_mover *mover, struct destination site)
{
    uint32_t function = mover->moved->functions.items[site.instance];
    if (function == SOURCE_NONE)
        return (struct feature_rows){0};
    return indexed_function_find_rows(feature_index_get_function(mover->map->new_index, function), site.location,
                                      site.location);
}

static bool has_direct_call(struct feature_rows rows)
{
    ARRAY_FOR_EACH (row, rows)
        if (feature_get_kind(*row) == FEATURE_KIND_CALLEE && feature_get_value(*row) != FEATURE_INDIRECT_CALLEE)
            return true;
    return false;
}

static size_t count_old_calls(const struct count_mover *mover, const struct source_instance *instance)
{
    const struct feature_index *index = mover->map->old_index;
    uint32_t caller = mover->old_functions[instance->parent];
    uint32_t callee = string_table_find(&index->strings, mover->counts->names.items[instance->name]);
    size_t count = 0;
    if (caller != SOURCE_NONE)
        ARRAY_FOR_EACH (row, feature_index_get_function(index, caller)->rows)
            count += (uint32_t)*row == feature_create(FEATURE_KIND_CALLEE, callee);
    return count;
}

/* Finds the call that replaces the inlined call `instance`, and may replace `callee` by another instantiation. A
 * location without a direct call is accepted: the call is indirect, or the target has no code for it. */
static struct destination move_call_site(const struct count_mover *mover, const struct source_instance *instance,
                                         uint32_t *callee)
{
    struct destination site = move_location(mover, instance->parent, instance->call_site);
    bool is_mapped = site.instance != SOURCE_NONE;
    if (is_mapped && (*callee == SOURCE_NONE || !has_direct_call(find_site_rows(mover, site))))
        return site;
    site.instance = is_mapped ? site.instance : mover->states[instance->parent].new_instance;
    if (site.instance == SOURCE_NONE || mover->moved->functions.items[site.instance] == SOURCE_NONE)
        return site;
    const struct indexed_function *caller =
        feature_index_get_function(mover->map->new_index, mover->moved->functions.items[site.instance]);
    struct call_search found = {0};
    if (is_mapped)
        found = find_calls(mover, find_site_rows(mover, site), *callee);
    if (is_mapped && !found.count) {
        found = find_calls(mover, indexed_function_find_line(caller, site.location.offset), *callee);
        found.count = found.count == 1;
    }
    if (!found.count) {
        found = find_calls(mover, caller->rows, *callee);
        found.count = found.count == 1 && count_old_calls(mover, instance) == 1;
    }
    if (!found.count)
        return (struct destination){.instance = SOURCE_NONE};
    *callee = found.callee;
    return (struct destination){site.instance, found.location};
}

static struct instance_state move_instance(const struct count_mover *mover, uint32_t index)
{
    const struct feature_index *target = mover->map->new_index;
    const struct source_instance *instance = source_counts_get_instance(mover->counts, index);
    const char *old_name = mover->counts->names.items[instance->name];
    uint32_t counterpart = get_counterpart(mover, mover->old_functions[index]);
    bool is_top_level = instance->parent == SOURCE_NONE;
    struct destination site = {.instance = SOURCE_NONE};
    if (!is_top_level)
        site = move_call_site(mover, instance, &counterpart);
    const char *name = counterpart == SOURCE_NONE ? old_name : feature_index_get_name(target, counterpart);
    /* A target may have the function without debug info. */
    bool may_copy =
        feature_index_has_name(target, name) ||
        (is_top_level ? mover->keeps_absent
                      : site.instance != SOURCE_NONE && (mover->keeps_absent || is_copied(mover, instance->parent)));
    if (counterpart == SOURCE_NONE && !may_copy)
        return (struct instance_state){SOURCE_NONE, SOURCE_NONE, false};
    if (site.instance == SOURCE_NONE)
        site.location = (struct source_location){0};
    uint32_t added = add_instance(mover->moved, site, name, target, counterpart);
    mover->moved->is_complete.items[added] = true;
    if (counterpart == SOURCE_NONE)
        source_counts_get_instance(&mover->moved->counts, added)->checksum = instance->checksum;
    if (site.instance == SOURCE_NONE)
        source_counts_get_instance(&mover->moved->counts, added)->head +=
            is_top_level ? instance->head : mover->entries[index];
    bool has_same_context = is_top_level || (mover->states[instance->parent].is_kept &&
                                             site.instance == mover->states[instance->parent].new_instance &&
                                             !source_location_compare(site.location, instance->call_site));
    return (struct instance_state){counterpart, added, has_same_context && strcmp(name, old_name) == 0};
}

/* Returns the name of a call target in the moved counts, or SOURCE_NONE if no target has the function. */
static uint32_t move_callee(const struct count_mover *mover, uint32_t callee, struct destination site)
{
    uint32_t counterpart =
        get_counterpart(mover, feature_index_find_function(mover->map->old_index, mover->counts->names.items[callee]));
    counterpart = find_calls(mover, find_site_rows(mover, site), counterpart).callee;
    const char *name = counterpart == SOURCE_NONE ? mover->counts->names.items[callee]
                                                  : feature_index_get_name(mover->map->new_index, counterpart);
    bool exists = mover->keeps_absent || feature_index_has_name(mover->map->new_index, name);
    return exists ? string_table_intern(&mover->moved->counts.names, name) : SOURCE_NONE;
}

static bool is_unmoved(const struct count_mover *mover, uint32_t instance, struct source_location from,
                       struct destination to)
{
    const struct instance_state *state = &mover->states[instance];
    return state->is_kept && to.instance == state->new_instance && !source_location_compare(to.location, from);
}

static void add_weight(const struct count_mover *mover, const struct source_record *record, struct destination to)
{
    struct retarget_weights *weights = &mover->moved->weights;
    uint32_t function = mover->old_functions[record->instance];
    if (function != SOURCE_NONE && record->location.offset == indexed_function_get_line_zero(feature_index_get_function(
                                                                  mover->map->old_index, function)))
        return;
    if (to.instance == SOURCE_NONE)
        weights->dropped += record->count;
    else if (is_unmoved(mover, record->instance, record->location, to))
        weights->kept += record->count;
    else
        weights->moved += record->count;
}

/* The executed bytes follow the counts. */
static void move_records(const struct count_mover *mover, uint32_t instance)
{
    const struct source_record *first = mover->counts->records.items + mover->first_records[instance];
    const struct source_record *end = mover->counts->records.items + mover->first_records[instance + 1];
    struct source_counts *moved = &mover->moved->counts;
    double total = 0, staying = 0, bytes = source_counts_get_instance(mover->counts, instance)->executed_bytes;
    for (const struct source_record *record = first; record < end; record++)
        total += record->callee == SOURCE_NONE ? record->count : 0;
    for (const struct source_record *record = first; record < end; record++) {
        struct destination to = move_location(mover, instance, record->location);
        bool is_line = record->callee == SOURCE_NONE;
        uint32_t callee = is_line || to.instance == SOURCE_NONE ? SOURCE_NONE : move_callee(mover, record->callee, to);
        if (is_line)
            add_weight(mover, record, to);
        if (to.instance == SOURCE_NONE || (!is_line && callee == SOURCE_NONE))
            continue;
        ARRAY_PUSH(moved->records, (struct source_record){to.instance, to.location, callee, record->count});
        if (is_line && to.instance == mover->states[instance].new_instance)
            staying += record->count;
        else if (is_line && total > 0)
            source_counts_get_instance(moved, to.instance)->executed_bytes += bytes * record->count / total;
    }
    if (mover->states[instance].new_instance != SOURCE_NONE)
        source_counts_get_instance(moved, mover->states[instance].new_instance)->executed_bytes +=
            total > 0 ? bytes * (staying / total) : bytes;
}

/* Flow-sensitive discriminators number machine blocks, which cannot be matched. So only unmoved lines keep them. */
static void keep_unmoved_copies(const struct count_mover *mover)
{
    ARRAY_FOR_EACH (original, mover->counts->copies) {
        struct source_copy copy = *original;
        copy.instance = mover->states[original->instance].new_instance;
        if (is_unmoved(mover, original->instance, copy.location,
                       move_location(mover, original->instance, copy.location)))
            ARRAY_PUSH(mover->moved->counts.copies, copy);
    }
}

void count_mover_run(struct moved_counts *moved, const struct source_counts *counts, const struct location_map *map,
                     bool keeps_absent)
{
    *moved = (struct moved_counts){.counts = source_counts_create(counts->dialect)};
    AUTO_FREE uint32_t *old_functions = xcalloc(counts->instances.count, sizeof(*old_functions));
    for (uint32_t i = 0; i < counts->instances.count; i++)
        old_functions[i] = feature_index_find_instance(map->old_index, counts, i);
    AUTO_FREE uint32_t *first_records = source_counts_index_records(counts);
    AUTO_FREE double *entries = source_counts_estimate_entries(counts);
    AUTO_FREE struct instance_state *states = xcalloc(counts->instances.count, sizeof(*states));
    struct count_mover mover = {counts, map, moved, keeps_absent, old_functions, first_records, entries, states};
    for (uint32_t i = 0; i < counts->instances.count; i++) {
        states[i] = move_instance(&mover, i);
        move_records(&mover, i);
    }
    if (keeps_absent)
        keep_unmoved_copies(&mover);
    source_counts_merge_records(&moved->counts);
}

void moved_counts_deinit(struct moved_counts *moved)
{
    source_counts_deinit(&moved->counts);
    free(moved->functions.items);
    free(moved->is_complete.items);
}
