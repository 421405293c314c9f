#include "pgo/retarget/retarget.h"

#include "pgo/llvm/symbol_list.h"
#include "pgo/probes/probe_sum.h"
#include "pgo/retarget/count_filler.h"
#include "pgo/retarget/feature_extractor.h"
#include "pgo/retarget/text_projection.h"
#include "util/process/parallel.h"

#define MIN_RELATED_SHARE 0.4 /* Of the lines of a build that match its successor. */

struct retargeter {
    const struct retarget_request *request;
    struct source_tree old_tree, new_tree;
    struct feature_index target;
    struct build_view target_view;
    const struct profile_dialect *dialect;
    struct location_graph *graphs; /* For each function of `target`; NULL before the first build is moved. */
    struct count_table newer_counts;
    bool has_old_sources; /* The old tree has files of some build. */
    bool has_new_sources; /* Without targets: the new tree has some of those too. */
    struct retarget_weights weights;
    char *warning;
};

struct symbol_filter {
    const struct retarget_request *request;
    uint32_t binary;
};

/* Only executed functions have counts to move, and only new ones can have received their code. */
static bool is_relevant(void *context, const char *name)
{
    const struct symbol_filter *filter = context;
    bool has_predecessor = false, existed = false;
    for (size_t i = 0; i < filter->request->build_count; i++) {
        const struct retarget_build *build = &filter->request->builds[i];
        if (filter->binary >= build->scope.binary_limit)
            continue;
        if (feature_index_find_function(&build->features, name) != SOURCE_NONE)
            return true;
        bool is_predecessor =
            build->scope.successor == filter->binary || build->scope.successor == LINE_MATCHER_ANY_TARGET;
        has_predecessor |= is_predecessor;
        existed |= is_predecessor && feature_index_has_name(&build->features, name);
    }
    return has_predecessor && !existed;
}

static void index_targets(struct retargeter *retargeter)
{
    const struct retarget_request *request = retargeter->request;
    for (uint32_t i = 0; i < request->target_count; i++)
        feature_extractor_add_filtered(&retargeter->target, &request->targets[i], i, retargeter->dialect, is_relevant,
                                       &(struct symbol_filter){request, i});
    feature_index_finish(&retargeter->target);
    build_view_init(&retargeter->target_view, &retargeter->target, request->new_source ? &retargeter->new_tree : NULL);
}

static void warn_about_files(struct retargeter *retargeter, const struct build_view *view, const char *option)
{
    if (view->rejected_count && !retargeter->warning)
        retargeter->warning =
            string_format("%s has another version of %s than the build%s", option, lbasename(view->rejected_path),
                          view->rejected_count > 1 ? ", and of further files" : "");
}

/* Two programs may have one name by chance. Their functions of one name, such as main(), are then not one function. */
static bool are_related(const struct line_matches *matches, struct build_view *view)
{
    size_t line_count = 0, matched_count = 0;
    for (size_t function = 0; function < matches->function_count; function++)
        for (size_t i = 0; i < build_view_get_lines(view, function)->count; i++, line_count++)
            matched_count += matches->lines[function][i].function != SOURCE_NONE;
    return (double)matched_count >= MIN_RELATED_SHARE * (double)line_count;
}

struct move_job {
    struct retargeter *retargeter;
    struct retarget_build *build;
    struct build_view *old_view, *new_view;
    struct location_map map;
    struct moved_counts *moved;
};

/* The two steps run concurrently: only the second reads the target binaries. */
static void run_move_step(void *context, size_t step)
{
    struct move_job *job = context;
    struct retargeter *retargeter = job->retargeter;
    const struct retarget_request *request = retargeter->request;
    struct target_scope *scope = &job->build->scope;
    if (step == 1) {
        retargeter->graphs =
            location_graphs_create(&retargeter->target, request->targets, request->target_count, retargeter->dialect);
        return;
    }
    location_map_init(&job->map, job->old_view, job->new_view, *scope);
    if (request->keeps_absent && scope->successor != SOURCE_NONE && !are_related(&job->map.matches, job->old_view)) {
        location_map_deinit(&job->map);
        scope->successor = SOURCE_NONE;
        location_map_init(&job->map, job->old_view, job->new_view, *scope);
    }
    count_mover_run(job->moved, &job->build->counts, &job->map, request->keeps_absent);
}

static void move_build(struct retargeter *retargeter, struct retarget_build *build, struct moved_counts *moved)
{
    const struct retarget_request *request = retargeter->request;
    CLEANUP(build_view_deinit) struct build_view view;
    build_view_init(&view, &build->features, request->old_source ? &retargeter->old_tree : NULL);
    if (view.verified_count > view.rejected_count) {
        retargeter->has_old_sources = true;
        warn_about_files(retargeter, &view, "--old-source");
    }
    CLEANUP(feature_index_deinit) struct feature_index projected = feature_index_create();
    if (!request->target_count)
        retargeter->has_new_sources |=
            text_projection_add(&projected, &view, &retargeter->old_tree, &retargeter->new_tree);
    feature_index_finish(&projected);
    CLEANUP(build_view_deinit) struct build_view projected_view;
    build_view_init(&projected_view, &projected, NULL);
    struct move_job job = {retargeter, build, &view, request->target_count ? &retargeter->target_view : &projected_view,
                           .moved = moved};
    /* clang infers the count of a probe that has none. */
    bool fills_counts = !retargeter->dialect->has_probes;
    parallel_for(retargeter->graphs || !fills_counts ? 1 : 2, 1, run_move_step, &job);
    if (request->target_count && fills_counts)
        count_filler_run(moved, &job.map, retargeter->graphs, &retargeter->newer_counts);
    location_map_deinit(&job.map);
    if (build->scope.successor == SOURCE_NONE)
        return;
    retargeter->weights.kept += moved->weights.kept;
    retargeter->weights.moved += moved->weights.moved;
    retargeter->weights.dropped += moved->weights.dropped;
    retargeter->weights.inferred += moved->weights.inferred;
}

static void add_build(struct retargeter *retargeter, struct retarget_build *build, struct source_counts *sum)
{
    CLEANUP(moved_counts_deinit) struct moved_counts moved = {0};
    const struct source_counts *counts = &build->counts;
    if (build->scope.binary_limit) {
        move_build(retargeter, build, &moved);
        counts = &moved.counts;
    }
    if (sum->dialect.has_probes) {
        probe_sum_add(sum, counts);
        return;
    }
    source_counts_add(sum, counts);
    if (build + 1 == retargeter->request->builds + retargeter->request->build_count)
        return;
    CLEANUP(count_table_deinit) struct count_table instances = count_table_create();
    count_table_add_instances(&instances, counts);
    count_table_add_by_definition(&retargeter->newer_counts, &instances, counts, &retargeter->target,
                                  build_view_get_definitions(&retargeter->target_view));
}

static struct error *check_inputs(struct retargeter *retargeter)
{
    const struct retarget_request *request = retargeter->request;
    const struct build_view *view = &retargeter->target_view;
    if (request->target_count && !request->keeps_absent && !retargeter->target.functions.count)
        return error_create(
            "--target has no function with a declaration line in its debug information; run `check` on it");
    if (request->old_source && !retargeter->has_old_sources)
        return error_create("--old-source %s does not have the sources that the recorded build was compiled from",
                            request->old_source);
    if (request->new_source && request->target_count && view->verified_count <= view->rejected_count)
        return error_create("--new-source %s does not have the sources that the target was compiled from",
                            request->new_source);
    if (request->new_source && !request->target_count && !retargeter->has_new_sources)
        return error_create("--new-source %s has none of the recorded build's source files", request->new_source);
    warn_about_files(retargeter, view, "--new-source");
    return NULL;
}

struct error *retarget_add_builds(struct source_counts *sum, const struct retarget_request *request,
                                  struct retarget_weights *weights, char **warning)
{
    struct retargeter retargeter = {request,
                                    {.directory = request->old_source},
                                    {.directory = request->new_source},
                                    feature_index_create(),
                                    .dialect = &sum->dialect,
                                    .newer_counts = count_table_create()};
    index_targets(&retargeter);
    AUTO_FREE const struct source_counts **parts = xcalloc(request->build_count, sizeof(*parts));
    for (size_t i = 0; i < request->build_count; i++) {
        add_build(&retargeter, &request->builds[i], sum);
        parts[i] = &request->builds[i].counts;
    }
    symbol_list_merge(sum, parts, request->build_count);
    struct error *error = check_inputs(&retargeter);
    *weights = retargeter.weights;
    *warning = retargeter.warning;
    count_table_deinit(&retargeter.newer_counts);
    location_graphs_destroy(retargeter.graphs, retargeter.target.functions.count);
    build_view_deinit(&retargeter.target_view);
    feature_index_deinit(&retargeter.target);
    source_tree_deinit(&retargeter.old_tree);
    source_tree_deinit(&retargeter.new_tree);
    return error;
}
