#include "inference/records/range_check.h"

/* Signals, context switches and hardware errata break a few ranges of complete records. */
#define MAX_IMPOSSIBLE_SHARE 0.05

/* Every loop takes a jump, so this many ranges without one were filtered to calls and returns. */
#define MIN_RANGES_WITH_JUMP 200

/* A tracer may omit a jump to the next instruction. */
static bool can_reach_next(const struct instruction *instruction)
{
    if (instruction->kind == INSTRUCTION_JUMP || instruction->kind == INSTRUCTION_CALL)
        return instruction->target == instruction->address + instruction->size;
    return instruction->kind == INSTRUCTION_INDIRECT_JUMP ||
           (instruction_can_fall_through(instruction) && !instruction_is_call(instruction));
}

static bool is_possible(const struct recording_range *range, const struct instruction *first,
                        const struct instruction *last)
{
    if (first->address != range->first || last->address != range->last || !instruction_is_branch(last))
        return false;
    if (range->target_binary == range->binary && instruction_is_direct(last) && last->target != range->target)
        return false;
    while (first < last && can_reach_next(first))
        first++;
    return first == last;
}

bool range_check_add(struct range_check *check, const struct recording_range *range, const struct cfg *cfg,
                     uint32_t first, uint32_t last)
{
    const struct instruction *branch = &cfg->instructions.items[last];
    check->total += range->weight.count;
    if (first > last || !is_possible(range, &cfg->instructions.items[first], branch)) {
        check->impossible += range->weight.count;
        return false;
    }
    if (!instruction_is_call(branch) && branch->kind != INSTRUCTION_RETURN)
        check->jumps += range->weight.count;
    return true;
}

bool range_check_has_failed(const struct range_check *check)
{
    return check->impossible > MAX_IMPOSSIBLE_SHARE * check->total ||
           (check->total >= MIN_RANGES_WITH_JUMP && !check->jumps);
}
