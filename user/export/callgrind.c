/* Writes the Callgrind format: each function's self cost and call costs, by line. Readers compute a function's
 * inclusive cost as the sum of the calls to it, so every outermost frame gets a synthetic caller, and a sample is
 * charged only to the outermost call of a recursive function. Inline instances are written as calls. */
#include <inttypes.h>

#include "callgraph/stack_ends.h"
#include "callgraph/stack_expander.h"
#include "export/formats.h"

static const char unknown_name[] = "???";

/* A function as Callgrind identifies it. The strings are interned. */
struct routine {
    const char *name, *file;
    uint32_t binary;
    uint32_t linkage_name; /* Distinguishes overloads. */

    uint32_t line;
    uint32_t active_count; /* Its frames in the stack being visited. */
    const char *object;
    char *label; /* The name, with a number if another routine has the same name and file. */
};

struct cost_position {
    uint32_t routine;
    uint32_t line;
};

struct cost {
    struct cost_position position;
    uint32_t callee; /* HASH_TABLE_NONE for self cost. */
    uint32_t padding;

    struct weight weight;
};

/* Caches the routine for the lines of function table entry `entry` in `file`. */
struct file_routine {
    uint32_t entry, file;

    uint32_t routine_plus_one;
    bool is_declaring_file;
};

struct stack_costs {
    struct weight total;
    uint32_t first_child_plus_one, next_sibling_plus_one;
};

struct cost_graph {
    const struct recording *recording;
    struct function_table function_table;
    struct hash_table routines, costs, file_routines;
    struct stack_expander expander;
    ARRAY(struct cost_position) positions; /* Parallel to expander.frames. */
    struct stack_costs *nodes;             /* For each stack. */
    FILE *output;
    struct string_table printed_objects, printed_files, printed_functions;
};

static struct routine *get_routine(const struct cost_graph *graph, uint32_t index)
{
    return hash_table_at(&graph->routines, index);
}

static uint32_t add_routine(struct cost_graph *graph, const char *name, const char *file, uint32_t binary,
                            uint32_t linkage_name)
{
    return hash_table_intern(
        &graph->routines, &(struct routine){name, *file ? file : unknown_name, binary, .linkage_name = linkage_name});
}

static struct cost_position add_synthetic_position(struct cost_graph *graph, enum function_kind kind)
{
    uint32_t entry = function_table_add_synthetic(&graph->function_table, kind, 0);
    const char *name = function_table_get(&graph->function_table, entry)->name;
    return (struct cost_position){add_routine(graph, name, "", RECORDING_NONE, 0), 0};
}

/* callgrind_annotate lists a function once per file, so lines of other files are charged to the declaration. */
static struct cost_position add_position(struct cost_graph *graph, struct expanded_frame frame)
{
    const struct call_function *function = function_table_get(&graph->function_table, frame.function);
    struct file_routine *cached =
        hash_table_upsert(&graph->file_routines, &(struct file_routine){frame.function, .file = frame.file});
    if (!cached->routine_plus_one) {
        const char *file = function_table_get_string(&graph->function_table, frame.file);
        const char *declaring_file = *function->file ? function->file : file;
        cached->routine_plus_one =
            add_routine(graph, function->name, declaring_file, function->binary, function->linkage_name) + 1;
        cached->is_declaring_file = strcmp(lbasename(file), lbasename(declaring_file)) == 0;
        get_routine(graph, cached->routine_plus_one - 1)->line = function->line;
    }
    return (struct cost_position){cached->routine_plus_one - 1,
                                  cached->is_declaring_file ? frame.line : function->line};
}

/* Returns the slice of `graph->positions` for the innermost location of `stack`. */
static struct expanded_location expand_stack(struct cost_graph *graph, uint32_t stack)
{
    struct expanded_location slice =
        stack_expander_expand(&graph->expander, recording_get_stack(graph->recording, stack)->location, 0);
    for (size_t i = graph->positions.count; i < graph->expander.frames.count; i++)
        ARRAY_PUSH(graph->positions, add_position(graph, graph->expander.frames.items[i]));
    return slice;
}

static struct cost_position get_leaf_position(struct cost_graph *graph, uint32_t stack)
{
    uint32_t first = expand_stack(graph, stack).first;
    return graph->positions.items[first];
}

static void add_cost(struct cost_graph *graph, struct cost_position position, uint32_t callee, struct weight weight)
{
    if (weight.count)
        weight_add(
            &((struct cost *)hash_table_upsert(&graph->costs, &(struct cost){position, .callee = callee}))->weight,
            weight);
}

/* Charges the calls from the caller of `stack`, if any, down to its innermost frame. */
static void enter_stack(struct cost_graph *graph, uint32_t stack)
{
    uint32_t caller = recording_get_stack(graph->recording, stack)->caller;
    struct cost_position from =
        caller == RECORDING_NONE ? (struct cost_position){HASH_TABLE_NONE, 0} : get_leaf_position(graph, caller);
    struct expanded_location slice = expand_stack(graph, stack);
    for (uint32_t i = slice.count; i--; from = graph->positions.items[slice.first + i]) {
        uint32_t callee = graph->positions.items[slice.first + i].routine;
        if (!get_routine(graph, callee)->active_count++ && from.routine != HASH_TABLE_NONE)
            add_cost(graph, from, callee, graph->nodes[stack].total);
    }
}

static void leave_stack(struct cost_graph *graph, uint32_t stack)
{
    struct expanded_location slice = expand_stack(graph, stack);
    for (uint32_t i = 0; i < slice.count; i++)
        get_routine(graph, graph->positions.items[slice.first + i].routine)->active_count--;
}

/* Depth first and iterative, since stacks can be very deep. */
static void add_subtree_calls(struct cost_graph *graph, uint32_t root)
{
    for (uint32_t stack = root; stack != RECORDING_NONE;) {
        enter_stack(graph, stack);
        uint32_t next_plus_one = graph->nodes[stack].first_child_plus_one;
        for (; !next_plus_one && stack != RECORDING_NONE;
             stack = recording_get_stack(graph->recording, stack)->caller) {
            leave_stack(graph, stack);
            next_plus_one = graph->nodes[stack].next_sibling_plus_one;
        }
        stack = next_plus_one - 1;
    }
}

static void add_call_costs(struct cost_graph *graph)
{
    for (uint32_t stack = graph->recording->stacks.count; stack--;) {
        struct stack_costs *node = &graph->nodes[stack];
        uint32_t caller = recording_get_stack(graph->recording, stack)->caller;
        if (!node->total.count)
            continue;
        if (caller == RECORDING_NONE) {
            add_subtree_calls(graph, stack);
            continue;
        }
        weight_add(&graph->nodes[caller].total, node->total);
        node->next_sibling_plus_one = graph->nodes[caller].first_child_plus_one;
        graph->nodes[caller].first_child_plus_one = stack + 1;
    }
}

/* Charges the root call and the self cost of each sample, and stores its weight for add_call_costs(). */
static void add_sample_costs(struct cost_graph *graph, const struct sample_selection *selection)
{
    struct cost_position root = {add_routine(graph, "[root]", "", RECORDING_NONE, 0), 0};
    struct cost_position truncated = add_synthetic_position(graph, FUNCTION_TRUNCATED),
                         kernel = add_synthetic_position(graph, FUNCTION_KERNEL);
    AUTO_FREE uint32_t *roots = xcalloc(graph->recording->stacks.count, sizeof(*roots));
    for (uint32_t stack = 0; stack < graph->recording->stacks.count; stack++) {
        uint32_t caller = recording_get_stack(graph->recording, stack)->caller;
        roots[stack] = caller == RECORDING_NONE ? stack : roots[caller];
    }
    HASH_TABLE_FOR_EACH (struct recording_sample, sample, graph->recording->samples) {
        if (!selection_has_sample(selection, sample))
            continue;
        struct cost_position leaf = selection_is_truncated(selection, sample) ? truncated : root;
        if (sample->stack != RECORDING_NONE) {
            struct expanded_location top = expand_stack(graph, roots[sample->stack]);
            add_cost(graph, leaf, graph->positions.items[top.first + top.count - 1].routine, sample->weight);
            weight_add(&graph->nodes[sample->stack].total, sample->weight);
            leaf = get_leaf_position(graph, sample->stack);
        }
        if (sample_is_in_kernel(sample)) {
            add_cost(graph, leaf, kernel.routine, sample->weight);
            leaf = kernel;
        }
        add_cost(graph, leaf, HASH_TABLE_NONE, sample->weight);
    }
}

/* callgrind_annotate identifies a function by file and name only, and would merge routines whose names collide. */
static void label_routines(struct cost_graph *graph)
{
    struct name_count {
        const char *name, *file;

        size_t count;
    };
    CLEANUP(hash_table_deinit) struct hash_table name_counts = HASH_TABLE_OF(struct name_count, count);
    AUTO_FREE uint32_t *paths = xcalloc(graph->recording->binaries.count, sizeof(*paths));
    HASH_TABLE_FOR_EACH (struct routine, routine, graph->routines) {
        uint32_t binary = routine->binary, path = 0;
        if (binary != RECORDING_NONE)
            path = paths[binary] = paths[binary] ?: recording_get_binary_path(graph->recording, binary);
        routine->object = path ? function_table_get_string(&graph->function_table, path) : unknown_name;
        struct name_count *uses =
            hash_table_upsert(&name_counts, &(struct name_count){routine->name, routine->file, 0});
        routine->label = uses->count++ ? string_format("%s (%zu)", routine->name, uses->count) : xstrdup(routine->name);
    }
}

/* Callgrind's name compression: `name` is printed on first use, and only its number afterwards. */
static void print_compressed_name(FILE *output, const char *key, struct string_table *names, const char *name)
{
    size_t count = names->count;
    uint32_t index = string_table_intern(names, name);
    fprintf(output, "%s=(%u)%s%s\n", key, index + 1, index == count ? " " : "", index == count ? name : "");
}

/* callgrind_annotate strips the current directory from callers' files but not from callees', which splits a function's
 * cost between two names. The prefix "/./" matches no current directory. */
static void print_file(struct cost_graph *graph, const char *key, const char *file)
{
    AUTO_FREE char *path = concat(*file == '/' ? "/." : "", file, NULL);
    print_compressed_name(graph->output, key, &graph->printed_files, path);
}

static void print_cost(struct cost_graph *graph, const struct cost *cost, bool first)
{
    FILE *output = graph->output;
    const struct routine *routine = get_routine(graph, cost->position.routine);
    if (first) {
        fputc('\n', output);
        print_compressed_name(output, "ob", &graph->printed_objects, routine->object);
        print_file(graph, "fl", routine->file);
        print_compressed_name(output, "fn", &graph->printed_functions, routine->label);
    }
    if (cost->callee != HASH_TABLE_NONE) {
        /* callgrind_annotate shows only the source around lines that have a self cost. */
        if (first || cost[-1].position.line != cost->position.line)
            fprintf(output, "%u 0\n", cost->position.line);
        const struct routine *callee = get_routine(graph, cost->callee);
        if (callee->binary != routine->binary)
            print_compressed_name(output, "cob", &graph->printed_objects, callee->object);
        if (callee->file != routine->file)
            print_file(graph, "cfi", callee->file);
        print_compressed_name(output, "cfn", &graph->printed_functions, callee->label);
        fprintf(output, "calls=%" PRIu64 " %u\n", cost->weight.count, callee->line);
    }
    fprintf(output, "%u %" PRIu64 " %" PRIu64 "\n", cost->position.line, cost->weight.count, cost->weight.period);
}

static int compare_costs(const void *left_cost, const void *right_cost)
{
    const struct cost *left = left_cost, *right = right_cost;
    return COMPARE(left->position.routine, right->position.routine) ?: COMPARE(left->position.line, right->position.line)
                                                        ?: COMPARE(right->callee, left->callee);
}

static void print_graph(struct cost_graph *graph, const struct sample_selection *selection)
{
    FILE *output = graph->output;
    const struct recording_event *event = recording_get_event(graph->recording, selection->event);
    struct weight total = selection_sum_weights(selection);
    const char *period_name = event->kind == EVENT_TIME ? "Nanoseconds" : "Events";
    fprintf(output,
            "# callgrind format\nversion: 1\ncreator: bpfsampleprof\ndesc: Event: %s\n"
            "desc: Calls: samples taken during a call, not executions of it\n",
            function_table_get_string(&graph->function_table, event->name));
    if (selection_find_period_unit(selection) * total.count != total.period)
        fprintf(output, "desc: Shares: use %s, since the samples have different periods\n", period_name);
    struct stack_ends ends = stack_ends_count(selection);
    if (!stack_ends_are_complete(&ends))
        fputs("desc: Inclusive costs: lower bounds, since stacks are truncated\n", output);
    fprintf(output, "positions: line\nevents: Samples %s\nsummary: %" PRIu64 " %" PRIu64 "\n", period_name, total.count,
            total.period);
    struct cost *costs = graph->costs.entries;
    qsort(costs, graph->costs.count, sizeof(*costs), compare_costs);
    for (size_t i = 0; i < graph->costs.count; i++)
        print_cost(graph, &costs[i], !i || costs[i].position.routine != costs[i - 1].position.routine);
    string_table_deinit(&graph->printed_objects);
    string_table_deinit(&graph->printed_files);
    string_table_deinit(&graph->printed_functions);
}

void callgrind_write(const struct sample_selection *selection, FILE *output)
{
    const struct recording *recording = selection->recording;
    AUTO_FREE struct stack_costs *nodes = xcalloc(recording->stacks.count, sizeof(*nodes));
    struct cost_graph graph = {recording,
                               .routines = HASH_TABLE_OF(struct routine, line),
                               .costs = HASH_TABLE_OF(struct cost, weight),
                               .file_routines = HASH_TABLE_OF(struct file_routine, routine_plus_one),
                               .expander = {.functions = &graph.function_table},
                               .nodes = nodes,
                               .output = output};
    function_table_init(&graph.function_table, recording);
    add_sample_costs(&graph, selection);
    add_call_costs(&graph);
    label_routines(&graph);
    print_graph(&graph, selection);

    HASH_TABLE_FOR_EACH (struct routine, routine, graph.routines)
        free(routine->label);
    function_table_deinit(&graph.function_table);
    hash_table_deinit(&graph.routines);
    hash_table_deinit(&graph.costs);
    hash_table_deinit(&graph.file_routines);
    stack_expander_deinit(&graph.expander);
    free(graph.positions.items);
}
