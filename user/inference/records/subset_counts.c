#include "inference/records/subset_counts.h"

#include "util/container/range_map.h"

static int compare_edges(const void *left_edge, const void *right_edge)
{
    const struct execution_edge_count *left = left_edge, *right = right_edge;
    return left->from != right->from ? COMPARE(left->from, right->from) : COMPARE(left->to, right->to);
}

/* Adds the elements of the array `part` to the array `sum`, and the counts of those that `compare` finds equal. */
#define ADD_SPARSE_COUNTS(sum, part, compare)                                                                          \
    do {                                                                                                               \
        ARRAY_FOR_EACH (element, part)                                                                                 \
            ARRAY_PUSH(sum, *element);                                                                                 \
        ARRAY_SORT(sum, compare);                                                                                      \
        size_t distinct_count = 0;                                                                                     \
        ARRAY_FOR_EACH (element, sum)                                                                                  \
            if (distinct_count && !compare(element, &(sum).items[distinct_count - 1]))                                 \
                (sum).items[distinct_count - 1].count += element->count;                                               \
            else                                                                                                       \
                (sum).items[distinct_count++] = *element;                                                              \
        (sum).count = distinct_count;                                                                                  \
    } while (0)

/* Both have the instructions and edges of the same CFG. */
static void add_function(struct function_counts *sum, const struct function_counts *part)
{
    sum->entry_count += part->entry_count;
    sum->is_unconserved |= part->is_unconserved;
    for (size_t i = 0; i < sum->instructions.count; i++)
        sum->instructions.items[i].count += part->instructions.items[i].count;
    for (size_t i = 0; i < sum->edges.count; i++)
        sum->edges.items[i].count += part->edges.items[i].count;
    ADD_SPARSE_COUNTS(sum->table_jumps, part->table_jumps, compare_edges);
    ADD_SPARSE_COUNTS(sum->calls, part->calls, execution_call_count_compare);
}

static double sum_instruction_counts(const struct execution_counts *counts)
{
    double total = 0;
    ARRAY_FOR_EACH (function, counts->functions)
        ARRAY_FOR_EACH (instruction, function->instructions)
            total += instruction->count;
    return total;
}

/* Moves the functions that `sum` lacks out of `part`. */
static void add_counts(struct execution_counts *sum, struct execution_counts *part)
{
    double sum_total = sum_instruction_counts(sum), part_total = sum_instruction_counts(part);
    if (part_total)
        sum->overlap += (part->overlap - sum->overlap) * part_total / (sum_total + part_total);
    sum->traced |= part->traced;
    sum->branch_samples = sum->branch_samples ?: part->branch_samples;
    size_t sorted_count = sum->functions.count;
    ARRAY_FOR_EACH (function, part->functions) {
        size_t index = COUNT_WHILE(sorted_count, i, sum->functions.items[i].symbol < function->symbol);
        if (index < sorted_count && sum->functions.items[index].symbol == function->symbol) {
            add_function(&sum->functions.items[index], function);
        } else {
            ARRAY_PUSH(sum->functions, *function);
            *function = (struct function_counts){0};
        }
    }
    ARRAY_SORT(sum->functions, function_counts_compare);
}

static bool has_ranges(const struct inference_input *input)
{
    HASH_TABLE_FOR_EACH (struct recording_range, range, input->recording->ranges)
        if (inference_input_has_range(input, range))
            return true;
    return false;
}

struct error *subset_counts_infer(struct execution_counts *counts, const struct inference_input *input,
                                  subset_counts_inference *infer)
{
    struct inference_input subset = *input;
    subset.subset = SUBSET_WITH_RECORDS;
    if (has_ranges(&subset))
        TRY(infer(counts, &subset));
    if (!counts->functions.count)
        return infer(counts, input);
    subset.subset = SUBSET_WITHOUT_RECORDS;
    CLEANUP(execution_counts_deinit) struct execution_counts without_records = {0};
    TRY(infer(&without_records, &subset));
    add_counts(counts, &without_records);
    return NULL;
}
