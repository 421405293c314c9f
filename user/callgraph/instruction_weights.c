#include "callgraph/instruction_weights.h"

#define NO_INSTRUCTION UINT32_MAX

struct stack_state {
    uint32_t instruction;
    uint32_t listed_caller; /* The nearest caller that is at an instruction of the list, or RECORDING_NONE. */
    struct weight self, callees;
};

static uint32_t find_instruction(const struct instruction_list *list, uint64_t address)
{
    const struct instruction *instruction = instruction_list_find(list, address);
    return instruction ? instruction - list->items : NO_INSTRUCTION;
}

static struct stack_state *create_stack_states(const struct recording *recording, uint32_t binary,
                                               const struct instruction_list *list)
{
    struct stack_state *states = xcalloc(recording->stacks.count, sizeof(*states));
    for (uint32_t i = 0; i < recording->stacks.count; i++) {
        uint32_t caller = recording_get_stack(recording, i)->caller;
        const struct recording_location *location =
            recording_get_location(recording, recording_get_stack(recording, i)->location);
        states[i].instruction = location->binary == binary ? find_instruction(list, location->address) : NO_INSTRUCTION;
        states[i].listed_caller = caller == RECORDING_NONE || states[caller].instruction != NO_INSTRUCTION
                                      ? caller
                                      : states[caller].listed_caller;
    }
    return states;
}

static bool is_recursive(const struct stack_state *states, const struct stack_state *state)
{
    for (uint32_t caller = state->listed_caller; caller != RECORDING_NONE; caller = states[caller].listed_caller)
        if (states[caller].instruction == state->instruction)
            return true;
    return false;
}

static void add_samples(const struct sample_selection *selection, struct stack_state *states,
                        struct instruction_weight *weights)
{
    const struct recording *recording = selection->recording;
    HASH_TABLE_FOR_EACH (struct recording_sample, sample, recording->samples)
        if (sample->stack != RECORDING_NONE && selection_has_sample(selection, sample))
            weight_add(sample->in_kernel ? &states[sample->stack].callees : &states[sample->stack].self,
                       sample->weight);
    for (uint32_t i = recording->stacks.count; i--;) {
        const struct stack_state *state = &states[i];
        uint32_t caller = recording_get_stack(recording, i)->caller;
        if (caller != RECORDING_NONE) {
            weight_add(&states[caller].callees, state->self);
            weight_add(&states[caller].callees, state->callees);
        }
        if (state->instruction == NO_INSTRUCTION)
            continue;
        weight_add(&weights[state->instruction].self, state->self);
        if (state->callees.count && !is_recursive(states, state))
            weight_add(&weights[state->instruction].calls, state->callees);
    }
}

/* Returns the weight of `range` in the unit of hardware branch records, so that a sample weighs the same with both. */
static struct weight get_range_weight(const struct recording_range *range)
{
    struct weight weight = range->weight;
    if (!range->is_branch_record &&
        __builtin_mul_overflow(weight.period, RECORDING_BRANCH_RECORD_SCALE / RECORDING_REFERENCE_TRACE_LENGTH,
                               &weight.period))
        weight.period = UINT64_MAX;
    return weight;
}

static void add_ranges(const struct sample_selection *selection, uint32_t binary, const struct instruction_list *list,
                       struct instruction_weight *weights)
{
    HASH_TABLE_FOR_EACH (struct recording_range, range, selection->recording->ranges) {
        if (range->binary != binary || !selection_has_range(selection, range))
            continue;
        uint32_t first = find_instruction(list, range->first), last = find_instruction(list, range->last);
        if (first == NO_INSTRUCTION || last == NO_INSTRUCTION)
            continue;
        for (uint32_t i = first; i < last; i++)
            weight_add(&weights[i].not_taken, get_range_weight(range));
        if (range->target_binary != RECORDING_NONE)
            weight_add(&weights[last].taken, get_range_weight(range));
    }
}

struct instruction_weight *instruction_weights_compute(const struct sample_selection *selection, uint32_t binary,
                                                       const struct instruction_list *list)
{
    struct instruction_weight *weights = xcalloc(list->count, sizeof(*weights));
    AUTO_FREE struct stack_state *states = create_stack_states(selection->recording, binary, list);
    add_samples(selection, states, weights);
    add_ranges(selection, binary, list, weights);
    return weights;
}
