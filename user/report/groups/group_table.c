#include "report/groups/group_table.h"

#include "callgraph/stack_expander.h"
#include "recording/filter/thread_filter.h"

enum group_attribute {
    ATTRIBUTE_COMMAND,
    ATTRIBUTE_FUNCTION,
    ATTRIBUTE_COUNT
};

/* The samples of one row that have one value of an attribute. */
struct attribute_weight {
    uint32_t row;
    uint32_t attribute; /* enum group_attribute */
    uint32_t value;     /* A string of the recording, or an index into the function table. */
    uint32_t padding;

    struct weight weight;
};

const char *group_key_get_name(enum group_key key)
{
    static const char *const names[] = {"thread", "process", "command", "cgroup", "binary", "build"};
    _Static_assert(ARRAY_SIZE(names) == GROUP_KEY_COUNT, "each key has a name");
    return names[key];
}

bool group_key_uses_ids(enum group_key key)
{
    return key == GROUP_BY_THREAD || key == GROUP_BY_PROCESS;
}

/* The key of the samples whose leaf is in `binary`, or for RECORDING_NONE is the synthetic "[kernel]". */
static struct group_row make_binary_key(const struct group_table *table, uint32_t binary)
{
    const struct recording *recording = table->functions.recording;
    if (binary == RECORDING_NONE)
        return (struct group_row){.string = string_table_find(&recording->strings, KERNEL_BINARY_NAME),
                                  .build = RECORDING_NONE};
    bool is_build = table->key == GROUP_BY_BUILD && recording_has_build_id(recording, binary);
    return (struct group_row){.string = recording_get_binary(recording, binary)->name,
                              .build = is_build ? binary : RECORDING_NONE};
}

static struct group_row make_key(const struct group_table *table, const struct recording_sample *sample)
{
    if (group_key_uses_ids(table->key))
        return (struct group_row){sample->pid, table->key == GROUP_BY_THREAD ? sample->tid : 0,
                                  sample->pid ? sample->labels : 0, .build = RECORDING_NONE};
    if (table->key == GROUP_BY_COMMAND || table->key == GROUP_BY_CGROUP)
        return (struct group_row){.string = table->key == GROUP_BY_COMMAND ? sample->command : sample->cgroup,
                                  .build = RECORDING_NONE};
    const struct recording *recording = table->functions.recording;
    return make_binary_key(table, sample_is_in_kernel(sample) ? RECORDING_NONE
                                                              : recording_get_leaf(recording, sample)->binary);
}

static uint32_t find_leaf_function(struct stack_expander *expander, const struct recording_sample *sample)
{
    if (sample_is_in_kernel(sample))
        return function_table_add_synthetic(expander->functions, FUNCTION_KERNEL, 0);
    uint32_t location = recording_get_stack(expander->functions->recording, sample->stack)->location;
    struct expanded_location slice = stack_expander_expand(expander, location, 0);
    return expander->frames.items[slice.first].function;
}

static void add_samples(struct group_table *table, struct hash_table *rows, struct hash_table *attributes)
{
    const struct report *report = table->report;
    CLEANUP(stack_expander_deinit)
    struct stack_expander expander = {&table->functions, .without_inlined = report->options.without_inlined};
    HASH_TABLE_FOR_EACH (struct recording_sample, sample, report->selection->recording->samples) {
        if (!selection_has_sample(report->selection, sample))
            continue;
        struct group_row key = make_key(table, sample);
        uint32_t row = hash_table_intern(rows, &key);
        weight_add(&((struct group_row *)hash_table_at(rows, row))->weight, sample->weight);
        uint32_t process_command = table->key == GROUP_BY_PROCESS ? sample->process_command : 0;
        uint32_t values[] = {process_command ?: sample->command, find_leaf_function(&expander, sample)};
        for (uint32_t attribute = 0; attribute < ATTRIBUTE_COUNT; attribute++) {
            struct attribute_weight *sum =
                hash_table_upsert(attributes, &(struct attribute_weight){row, attribute, .value = values[attribute]});
            weight_add(&sum->weight, sample->weight);
        }
    }
}

static const char *get_row_name(struct group_table *table, const struct group_row *row, uint32_t command)
{
    if (group_key_uses_ids(table->key) && !row->pid && !row->tid)
        return "[no ID]";
    if (table->key == GROUP_BY_THREAD && !row->tid)
        return "[other threads]";
    if (row->build != RECORDING_NONE)
        return function_table_get_build_name(&table->functions, row->build);
    if (row->string == RECORDING_NONE)
        return KERNEL_BINARY_NAME;
    return function_table_get_string(&table->functions, group_key_uses_ids(table->key) ? command : row->string);
}

/* Sets `name` and `function` of each row. */
static void choose_attributes(struct group_table *table, const struct hash_table *rows,
                              const struct hash_table *attributes)
{
    AUTO_FREE const struct attribute_weight **largest = xcalloc(rows->count * ATTRIBUTE_COUNT, sizeof(*largest));
    HASH_TABLE_FOR_EACH (struct attribute_weight, candidate, *attributes) {
        const struct attribute_weight **best =
            &largest[(size_t)candidate->row * ATTRIBUTE_COUNT + candidate->attribute];
        if (!*best || candidate->weight.period > (*best)->weight.period)
            *best = candidate;
    }
    const struct attribute_weight **next = largest;
    HASH_TABLE_FOR_EACH (struct group_row, row, *rows) {
        row->name = get_row_name(table, row, next[ATTRIBUTE_COMMAND]->value);
        row->function = function_table_get(&table->functions, next[ATTRIBUTE_FUNCTION]->value);
        next += ATTRIBUTE_COUNT;
    }
}

static int compare_rows(const void *left_row, const void *right_row)
{
    const struct group_row *left = left_row, *right = right_row;
    int order = COMPARE(right->weight.period, left->weight.period);
    order = order ?: COMPARE(left->pid, right->pid) ?: COMPARE(left->tid, right->tid);
    return order ?: strcmp(left->name, right->name) ?: COMPARE(left->labels, right->labels);
}

struct error *group_table_init(struct group_table *table, const struct report *report, enum group_key key)
{
    *table = (struct group_table){report, .key = key};
    AUTO_FREE char *option = concat("--by ", group_key_get_name(key), NULL);
    if (group_key_uses_ids(key))
        TRY(error_context(thread_filter_require_ids(report->selection, option), report->name));
    function_table_init(&table->functions, report->selection->recording);
    CLEANUP(hash_table_deinit) struct hash_table rows = HASH_TABLE_OF(struct group_row, weight);
    CLEANUP(hash_table_deinit) struct hash_table attributes = HASH_TABLE_OF(struct attribute_weight, weight);
    add_samples(table, &rows, &attributes);
    choose_attributes(table, &rows, &attributes);
    uint64_t min_period = report_get_min_period(report, 0);
    HASH_TABLE_FOR_EACH (struct group_row, row, rows)
        if (row->weight.period >= min_period)
            ARRAY_PUSH(table->rows, *row);
    ARRAY_SORT(table->rows, compare_rows);
    return NULL;
}

void group_table_deinit(struct group_table *table)
{
    function_table_deinit(&table->functions);
    free(table->rows.items);
}

static bool has_binary_key(const struct group_table *table, const struct group_row *row, uint32_t binary)
{
    struct group_row key = make_binary_key(table, binary);
    return key.string == row->string && key.build == row->build;
}

static void select_binaries(struct group_selection *subset, const struct group_table *table,
                            const struct group_row *row)
{
    struct sample_selection *selection = &subset->selection;
    subset->mask = xcalloc(selection->recording->binaries.count, sizeof(*subset->mask));
    for (uint32_t binary = 0; binary < selection->recording->binaries.count; binary++)
        subset->mask[binary] =
            has_binary_key(table, row, binary) && (!selection->binaries || selection->binaries[binary]);
    selection->kernel = has_binary_key(table, row, RECORDING_NONE) && (!selection->binaries || selection->kernel);
    selection->binaries = subset->mask;
}

static const bool *select_string(struct group_selection *subset, uint32_t string)
{
    subset->mask = xcalloc(subset->selection.recording->strings.count, sizeof(*subset->mask));
    subset->mask[string] = true;
    return subset->mask;
}

static const struct hash_table *select_id(struct hash_table *ids, uint32_t id)
{
    *ids = HASH_TABLE_OF_KEYS(uint32_t);
    hash_table_intern(ids, &id);
    return ids;
}

void group_selection_init(struct group_selection *subset, const struct group_table *table, const struct group_row *row)
{
    *subset = (struct group_selection){.selection = *table->report->selection};
    struct sample_selection *selection = &subset->selection;
    if (group_key_uses_ids(table->key)) {
        selection->pids = select_id(&subset->pids, row->pid);
        if (table->key == GROUP_BY_THREAD)
            selection->tids = select_id(&subset->tids, row->tid);
        if (row->pid)
            selection->label_sets = select_string(subset, row->labels);
    } else if (table->key == GROUP_BY_COMMAND) {
        selection->commands = select_string(subset, row->string);
    } else if (table->key == GROUP_BY_CGROUP) {
        selection->cgroups = select_string(subset, row->string);
    } else {
        select_binaries(subset, table, row);
    }
}

void group_selection_deinit(struct group_selection *subset)
{
    free(subset->mask);
    hash_table_deinit(&subset->pids);
    hash_table_deinit(&subset->tids);
}
