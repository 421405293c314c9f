#include "pipeline/profile_sums.h"

#include "pipeline/sum_worker.h"
#include "recording/binary_globs.h"
#include "recording/selection.h"
#include "store/profile_files.h"
#include "util/text/text.h"

static int compare_newest_first(const void *left, const void *right, void *recording)
{
    return recording_compare_build_ages(recording, *(const uint32_t *)right, *(const uint32_t *)left);
}

enum sum_grouping {
    GROUPING_ALL,
    GROUPING_BY_SONAME, /* The versions of a library have different file names. */
    GROUPING_BY_NAME,
};

struct sum_planner {
    const struct recording *recording;
    const struct binary_stats *stats;
    struct profile_results *results;
    bool moves_counts;
};

struct sum_group {
    uint32_t name;

    uint32_t first_name;
    struct profile_sum sum;
    bool has_several_names, has_own_name; /* Among its builds' base names. */
};

static void add_to_group(const struct sum_planner *planner, struct sum_group *group, uint32_t binary,
                         enum sum_grouping grouping)
{
    uint32_t name = recording_get_binary(planner->recording, binary)->name;
    if (planner->results->items[binary].filter == PROFILE_EXCLUDED) {
        group->sum.is_partial = grouping != GROUPING_ALL;
        return;
    }
    group->first_name = group->sum.binaries.count ? group->first_name : name;
    group->has_several_names |= name != group->first_name;
    group->has_own_name |= name == group->name;
    ARRAY_PUSH(group->sum.binaries, binary);
}

static bool needs_sum(const struct sum_planner *planner, const struct sum_group *group, enum sum_grouping grouping)
{
    if (!group->sum.binaries.count)
        return false;
    if (grouping == GROUPING_BY_SONAME)
        return group->name && group->has_several_names && !group->has_own_name;
    if (planner->moves_counts)
        return !profile_results_find_sum(planner->results, group->sum.binaries.items[0]);
    return group->sum.binaries.count > 1 || group->sum.is_partial;
}

static void add_sums(const struct sum_planner *planner, enum sum_grouping grouping)
{
    const struct recording *recording = planner->recording;
    CLEANUP(hash_table_deinit) struct hash_table groups = HASH_TABLE_OF(struct sum_group, first_name);
    for (uint32_t i = 0; i < recording->binaries.count; i++) {
        const struct recording_binary *binary = recording_get_binary(recording, i);
        uint32_t names[] = {
            [GROUPING_ALL] = 0, [GROUPING_BY_SONAME] = binary->soname, [GROUPING_BY_NAME] = binary->name};
        if (profile_files_is_build(recording, planner->stats, i))
            add_to_group(planner, hash_table_upsert(&groups, &names[grouping]), i, grouping);
    }
    HASH_TABLE_FOR_EACH (struct sum_group, group, groups) {
        struct profile_sum sum = group->sum;
        if (!needs_sum(planner, group, grouping)) {
            free(sum.binaries.items);
            continue;
        }
        qsort_r(sum.binaries.items, sum.binaries.count, sizeof(uint32_t), compare_newest_first, (void *)recording);
        sum.name = recording_get_string(recording, group->name ?: group->first_name);
        ARRAY_PUSH(planner->results->sums, sum);
    }
}

void profile_sums_plan(const struct recording *recording, const struct binary_stats *stats,
                       const struct analyzer_request *request, struct profile_results *results)
{
    struct sum_planner planner = {recording, stats, results, sum_options_move_counts(&request->sum)};
    if (!request->format->write_source)
        return;
    if (request->sum.is_single_file && request->binaries.count) {
        add_sums(&planner, GROUPING_ALL);
        return;
    }
    add_sums(&planner, GROUPING_BY_SONAME);
    add_sums(&planner, GROUPING_BY_NAME);
}

static void warn_about_missing_parts(const struct recording *recording, const struct weight *weights,
                                     const struct profile_results *results, struct profile_sum *sum)
{
    struct weight total = {0};
    ARRAY_FOR_EACH (binary, sum->binaries)
        weight_add(&total, weights[*binary]);
    ARRAY_FOR_EACH (binary, sum->binaries) {
        const struct profile_result *part = &results->items[*binary];
        if (profile_sum_includes(sum, part))
            continue;
        AUTO_FREE char *name = binary_globs_make_build_name(recording, *binary);
        profile_result_add_warning(&sum->result, "%s, with %.1f%% of the samples, is left out: %s", name,
                                   weight_get_share(weights[*binary], total),
                                   part->error_message ?: "it has no pseudo-probes");
    }
    const struct profile_result *newest = &results->items[sum->binaries.items[0]];
    if (sum->result.flags && newest->has_probes && !sum->result.has_probes)
        profile_result_add_warning(
            &sum->result, "the profile is keyed by line, because a binary that it is for has no pseudo-probes");
}

/* The next build is like the newest part. */
static struct error *build_sum(struct sum_worker_job job, struct profile_sum *sum)
{
    AUTO_ARRAY(uint32_t, parts);
    ARRAY_FOR_EACH (binary, sum->binaries)
        if (!job.results->items[*binary].error_message)
            ARRAY_PUSH(parts, *binary);
    if (!parts.count)
        return NULL;
    job.parts = parts.items;
    job.part_count = parts.count;
    TRY(sum_worker_run(&job, sum));
    const struct profile_result *newest = &job.results->items[parts.items[0]];
    sum->result.flags = xstrdup(newest->flags);
    sum->result.profile_option = xstrdup(newest->profile_option);
    sum->result.built_by_gcc = newest->built_by_gcc;
    return NULL;
}

struct error *profile_sums_build(const struct recording *recording, uint32_t event,
                                 const struct analyzer_request *request, struct profile_results *results)
{
    AUTO_FREE struct weight *weights = selection_sum_by_binary(&(struct sample_selection){recording, .event = event});
    ARRAY_FOR_EACH (sum, results->sums) {
        AUTO_ERROR struct error *error =
            build_sum((struct sum_worker_job){recording, event, request, .results = results}, sum);
        if (error && (request->sum.is_single_file || sum_options_move_counts(&request->sum)))
            return TAKE(error);
        if (error)
            sum->result.error_message = text_make_printable(error->message);
        warn_about_missing_parts(recording, weights, results, sum);
    }
    return NULL;
}
