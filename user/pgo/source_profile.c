#include "pgo/source_profile.h"

#include "inference/execution_counts.h"
#include "pgo/llvm/copy_counts.h"
#include "pgo/llvm/inline_replay.h"
#include "pgo/offlining.h"

static int compare_targets(const void *left_target, const void *right_target)
{
    const struct source_target *left = left_target, *right = right_target;
    return COMPARE(right->count, left->count) ?: strcmp(left->name, right->name);
}

static int compare_inlined(const void *left_call, const void *right_call)
{
    const struct source_function *const *left = left_call, *const *right = right_call;
    return source_location_compare((*left)->call_site, (*right)->call_site) ?: strcmp((*left)->name, (*right)->name);
}

static int compare_functions(const void *left_function, const void *right_function)
{
    const struct source_function *const *left = left_function, *const *right = right_function;
    return COMPARE((*right)->total, (*left)->total) ?: strcmp((*left)->name, (*right)->name);
}

/* As in llvm-profgen, a total is the bytes executed, inline instances included. */
static double *compute_totals(const struct source_counts *counts)
{
    double *totals = xcalloc(counts->instances.count, sizeof(*totals));
    for (uint32_t i = counts->instances.count; i--;) {
        const struct source_instance *instance = source_counts_get_instance(counts, i);
        totals[i] += instance->executed_bytes;
        if (instance->parent != SOURCE_NONE)
            totals[instance->parent] += totals[i];
    }
    return totals;
}

static void emit_functions(struct source_profile *profile, const struct source_counts *counts, const double *totals,
                           double scale)
{
    ARRAY_RESERVE(profile->storage, counts->instances.count);
    for (uint32_t i = 0; i < counts->instances.count; i++) {
        const struct source_instance *instance = source_counts_get_instance(counts, i);
        /* With a total of 0, clang would ignore the function, including its lines with a count of 0. */
        ARRAY_PUSH(profile->storage,
                   (struct source_function){counts->names.items[instance->name], instance->call_site,
                                            execution_count_apply_scale(instance->head, scale),
                                            .total = execution_count_apply_scale(totals[i], scale) ?: 1,
                                            .checksum = instance->checksum});
        profile->storage.items[i].attributes = instance->parent == SOURCE_NONE ? 0 : SOURCE_ATTRIBUTE_SHOULD_BE_INLINED;
        if (instance->parent != SOURCE_NONE)
            ARRAY_PUSH(profile->storage.items[instance->parent].inlined, &profile->storage.items[i]);
        else if (totals[i] > 0)
            ARRAY_PUSH(profile->functions, &profile->storage.items[i]);
    }
}

/* An inlined call that never ran needs only its first line, and the calls inlined into it need none. */
static bool is_implied_zero(const struct source_profile *profile, const struct source_counts *counts,
                            const double *totals, const struct source_record *record)
{
    uint32_t parent = source_counts_get_instance(counts, record->instance)->parent;
    return counts->dialect.infers_flow && parent != SOURCE_NONE && totals[record->instance] <= 0 &&
           record->count <= 0 && (totals[parent] <= 0 || profile->storage.items[record->instance].lines.count);
}

static void emit_lines(struct source_profile *profile, const struct source_counts *counts, const double *totals,
                       double scale)
{
    ARRAY_FOR_EACH (record, counts->records) {
        if (is_implied_zero(profile, counts, totals, record))
            continue;
        struct source_function *function = &profile->storage.items[record->instance];
        if (!function->lines.count ||
            source_location_compare(function->lines.items[function->lines.count - 1].location, record->location))
            ARRAY_PUSH(function->lines, (struct source_profile_line){.location = record->location});
        struct source_profile_line *line = &function->lines.items[function->lines.count - 1];
        uint64_t count = execution_count_apply_scale(record->count, scale);
        if (record->callee == SOURCE_NONE)
            line->count = count;
        else if (counts->dialect.has_indirect_targets)
            ARRAY_PUSH(line->targets, (struct source_target){counts->names.items[record->callee], count});
    }
}

static void sort_profile(struct source_profile *profile)
{
    ARRAY_SORT(profile->functions, compare_functions);
    ARRAY_FOR_EACH (function, profile->storage) {
        ARRAY_SORT(function->inlined, compare_inlined);
        ARRAY_FOR_EACH (line, function->lines)
            ARRAY_SORT(line->targets, compare_targets);
    }
}

void source_profile_init(struct source_profile *profile, const struct source_counts *counts, const char *header)
{
    *profile = (struct source_profile){counts->dialect, .header = header, .symbols = &counts->symbols};
    CLEANUP(source_counts_deinit) struct source_counts merged = source_counts_create(counts->dialect);
    source_counts_add(&merged, counts);
    source_counts_merge_records(&merged);
    if (counts->dialect.needs_offlining) {
        offlining_add_functions(&merged);
        source_counts_merge_records(&merged);
    }
    if (counts->dialect.consumer == CONSUMER_LLVM)
        inline_replay_offline_instances(&merged);
    double max_count = source_counts_get_max(&merged);
    if (max_count <= 0)
        return;
    AUTO_FREE double *totals = compute_totals(&merged);
    emit_functions(profile, &merged, totals, execution_count_choose_scale(max_count));
    emit_lines(profile, &merged, totals, execution_count_choose_scale(max_count));
    copy_counts_distribute(profile, &merged);
    sort_profile(profile);
    profile->names = merged.names;
    merged.names = (struct string_table){0};
}

void source_profile_deinit(struct source_profile *profile)
{
    ARRAY_FOR_EACH (function, profile->storage) {
        ARRAY_FOR_EACH (line, function->lines)
            free(line->targets.items);
        free(function->lines.items);
        free(function->inlined.items);
    }
    free(profile->storage.items);
    free(profile->functions.items);
    free(profile->copies.items);
    string_table_deinit(&profile->names);
}
