#include "binary/unwind/inferred_rules.h"

#include <sys/param.h>

#include "binary/elf/dynamic.h"
#include "util/container/range_map.h"

enum {
    POINTER_SIZE = 8,
    FRAME_RECORD_SIZE = 16, /* The saved frame pointer and the return address. */
    ALIGNMENT = 16,         /* Of most functions, and of the stack at a call. */
    MAX_FRAME_SIZE = 1 << 30,
    MAX_TRIAL_LENGTH = 256,   /* Instructions. It keeps the analysis linear. */
    MAX_CHUNK_SIZE = 4 << 20, /* Bytes of code that are analyzed together. */
};

enum frame_kind {
    FRAME_UNVISITED,
    FRAME_UNKNOWN,
    FRAME_ROOT,
    FRAME_BY_STACK_POINTER,
    FRAME_BY_FRAME_POINTER,
};

/* The frame before an instruction. */
struct frame_state {
    enum frame_kind kind;
    int32_t size;        /* CFA - sp. 0 with FRAME_BY_FRAME_POINTER. */
    int32_t slot;        /* The distance of the saved frame pointer below the CFA, or 0 if it is not saved. */
    int32_t branch_size; /* The minimum of `size` since the last conditional jump; 0 before the first. */
};

struct analyzed_instruction {
    uint32_t offset;
    struct stack_effect effect;
    struct frame_state frame;
    bool is_entry, is_jump_target, is_visited_by_trial;
};

/* What the instructions say about a frame that was assumed for them. */
enum trial_result {
    TRIAL_UNDECIDED,
    TRIAL_CONFIRMED,
    TRIAL_REFUTED,
};

struct frame_edge {
    uint32_t index; /* Of the successor. */
    struct frame_state frame;
};

struct frame_analysis {
    uint64_t start;
    struct frame_state entry_frame;
    ARRAY(struct analyzed_instruction) instructions;
    ARRAY(struct frame_edge) worklist;
    ARRAY(struct frame_edge) call_returns; /* Deferred, since a call may not return. */
    ARRAY(uint32_t) trial_indexes;
};

static void analysis_deinit(struct frame_analysis *analysis)
{
    free(analysis->instructions.items);
    free(analysis->worklist.items);
    free(analysis->call_returns.items);
    free(analysis->trial_indexes.items);
}

static bool is_same_frame(struct frame_state left, struct frame_state right)
{
    return left.kind == right.kind && left.size == right.size && left.slot == right.slot;
}

/* Returns the index of the instruction that starts at `offset`, or the instruction count. */
static uint32_t find_instruction(const struct frame_analysis *analysis, uint32_t offset)
{
    size_t count = analysis->instructions.count;
    size_t index = COUNT_WHILE(count, i, analysis->instructions.items[i].offset < offset);
    return index < count && analysis->instructions.items[index].offset == offset ? index : count;
}

static uint32_t find_target(const struct frame_analysis *analysis, const struct analyzed_instruction *instruction)
{
    return find_instruction(analysis, instruction->offset + instruction->effect.target);
}

/* Each `apply_` function converts the frame before an instruction to the frame after it. */

static enum trial_result apply_with_frame_pointer(const struct stack_effect *effect, struct frame_state *frame)
{
    if (effect->kind == EFFECT_RESTORE_FRAME_POINTER || effect->kind == EFFECT_LEAVE) {
        int64_t size = (int64_t)frame->slot + effect->slot - effect->amount;
        *frame = size >= 0 && size <= MAX_FRAME_SIZE ? (struct frame_state){FRAME_BY_STACK_POINTER, .size = size}
                                                     : (struct frame_state){.kind = FRAME_UNKNOWN};
    }
    if (effect->kind == EFFECT_RESTORE_STACK_POINTER || effect->kind == EFFECT_LEAVE)
        return TRIAL_CONFIRMED;
    bool is_prologue = effect->kind == EFFECT_SET_FRAME_POINTER && !effect->slot;
    return is_prologue || effect->kind == EFFECT_RETURN ? TRIAL_REFUTED : TRIAL_UNDECIDED;
}

static enum trial_result apply_with_stack_pointer(struct frame_state entry_frame, const struct stack_effect *effect,
                                                  struct frame_state *frame)
{
    int64_t slot = (int64_t)frame->size - effect->slot, size = (int64_t)frame->size - effect->amount;
    bool has_link_register = !entry_frame.size;
    bool is_refuted = size < entry_frame.size || size > MAX_FRAME_SIZE || effect->kind == EFFECT_LEAVE ||
                      effect->kind == EFFECT_RESTORE_STACK_POINTER;
    if (is_refuted || effect->kind == EFFECT_WRITE_STACK_POINTER ||
        (effect->kind == EFFECT_CALL && has_link_register && !frame->slot)) {
        *frame = (struct frame_state){.kind = FRAME_UNKNOWN};
        return is_refuted ? TRIAL_REFUTED : TRIAL_UNDECIDED;
    }
    if (effect->kind == EFFECT_RETURN)
        return is_same_frame(*frame, entry_frame) ? TRIAL_CONFIRMED : TRIAL_REFUTED;
    /* On x86-64, rbp is an ordinary register unless it is saved directly below the return address. */
    if (effect->kind == EFFECT_SET_FRAME_POINTER && frame->slot && slot == frame->slot &&
        (has_link_register || slot == FRAME_RECORD_SIZE)) {
        *frame = (struct frame_state){FRAME_BY_FRAME_POINTER, .slot = frame->slot};
        return TRIAL_CONFIRMED;
    }
    frame->size = size;
    /* An epilogue resets `branch_size`, so that the target of a tail call does not inherit it. */
    if (effect->kind == EFFECT_CONDITIONAL_JUMP || size < frame->branch_size)
        frame->branch_size = size;
    if (effect->kind == EFFECT_SAVE_FRAME_POINTER && !frame->slot && slot >= FRAME_RECORD_SIZE && slot <= size)
        frame->slot = slot;
    if ((effect->kind == EFFECT_RESTORE_FRAME_POINTER && slot == frame->slot) || frame->slot > size)
        frame->slot = 0;
    return TRIAL_UNDECIDED;
}

static enum trial_result apply_effect(const struct frame_analysis *analysis, const struct stack_effect *effect,
                                      struct frame_state *frame)
{
    if (frame->kind == FRAME_BY_STACK_POINTER)
        return apply_with_stack_pointer(analysis->entry_frame, effect, frame);
    return frame->kind == FRAME_BY_FRAME_POINTER ? apply_with_frame_pointer(effect, frame) : TRIAL_UNDECIDED;
}

/* Queues the successors of instruction `index`, except the return from a call. An unknown frame follows no jump, which
 * may be a tail call. */
static void queue_successors(struct frame_analysis *analysis, uint32_t index, struct frame_state frame)
{
    const struct analyzed_instruction *instruction = &analysis->instructions.items[index];
    unsigned kind = instruction->effect.kind;
    if ((kind == EFFECT_JUMP || kind == EFFECT_CONDITIONAL_JUMP) && frame.kind != FRAME_UNKNOWN)
        ARRAY_PUSH(analysis->worklist, (struct frame_edge){find_target(analysis, instruction), frame});
    if (kind < EFFECT_JUMP && kind != EFFECT_CALL)
        ARRAY_PUSH(analysis->worklist, (struct frame_edge){index + 1, frame});
}

/* Assigns frames to the unvisited instructions that `edge` reaches without passing a call. */
static void propagate_frame(struct frame_analysis *analysis, struct frame_edge edge)
{
    for (ARRAY_PUSH(analysis->worklist, edge); analysis->worklist.count;) {
        edge = analysis->worklist.items[--analysis->worklist.count];
        struct analyzed_instruction *instruction = &analysis->instructions.items[edge.index];
        if (edge.index == analysis->instructions.count || instruction->frame.kind)
            continue;
        instruction->frame = edge.frame = instruction->is_entry ? analysis->entry_frame : edge.frame;
        apply_effect(analysis, &instruction->effect, &edge.frame);
        queue_successors(analysis, edge.index, edge.frame);
        if (instruction->effect.kind == EFFECT_CALL && edge.frame.kind != FRAME_ROOT)
            ARRAY_PUSH(analysis->call_returns, (struct frame_edge){edge.index + 1, edge.frame});
    }
}

static bool is_aligned(const struct frame_analysis *analysis, uint32_t index)
{
    return (analysis->start + analysis->instructions.items[index].offset) % ALIGNMENT == 0;
}

/* GCC leaves the stack unaligned for a callee in the same file that needs no alignment. Exception handlers look alike,
 * but their code is not aligned. */
static bool allows_unaligned_stack(const struct frame_analysis *analysis, const struct analyzed_instruction *call)
{
    uint32_t first =
        analysis->trial_indexes.count ? analysis->trial_indexes.items[0] : call - analysis->instructions.items;
    return analysis->entry_frame.size && is_aligned(analysis, first) && call->effect.target &&
           find_target(analysis, call) < analysis->instructions.count;
}

/* Checks an instruction of a candidate function against the calling convention. A function that builds a frame keeps it
 * across branches, and calls with an aligned stack. The code after a call has the arguments of the next call at most.
 */
static enum trial_result check_convention(const struct frame_analysis *analysis, struct frame_edge edge,
                                          bool may_confirm)
{
    const struct analyzed_instruction *instruction = &analysis->instructions.items[edge.index];
    unsigned kind = instruction->effect.kind;
    if (edge.frame.kind != FRAME_BY_STACK_POINTER || kind < EFFECT_CALL)
        return TRIAL_UNDECIDED;
    if (is_same_frame(edge.frame, analysis->entry_frame)) {
        bool is_returning_call = kind == EFFECT_CALL && edge.index + 1 < analysis->instructions.count &&
                                 instruction[1].effect.kind != EFFECT_TRAP;
        return is_returning_call && !allows_unaligned_stack(analysis, instruction) ? TRIAL_REFUTED : TRIAL_UNDECIDED;
    }
    bool is_usual =
        kind == EFFECT_CALL ? edge.frame.size % ALIGNMENT == 0 : kind != EFFECT_JUMP && kind != EFFECT_RETURN;
    return may_confirm && is_usual ? TRIAL_CONFIRMED : TRIAL_UNDECIDED;
}

enum trial_kind {
    TRIAL_OF_INHERITED_FRAME,
    TRIAL_OF_ENTRY,
    /* The alternative has a frame pointer, and such code may push anything. */
    TRIAL_OF_ENTRY_AFTER_FRAME_POINTER,
};

static enum trial_result try_edge(struct frame_analysis *analysis, struct frame_edge edge, enum trial_kind kind)
{
    struct analyzed_instruction *instruction = &analysis->instructions.items[edge.index];
    if (edge.index == analysis->instructions.count || instruction->is_visited_by_trial ||
        edge.frame.kind == FRAME_UNKNOWN || instruction->frame.kind == FRAME_UNKNOWN ||
        instruction->effect.kind == EFFECT_TRAP)
        return TRIAL_UNDECIDED;
    if (instruction->frame.kind)
        return is_same_frame(instruction->frame, edge.frame) ? TRIAL_CONFIRMED : TRIAL_REFUTED;
    enum trial_result result =
        kind == TRIAL_OF_INHERITED_FRAME ? TRIAL_UNDECIDED : check_convention(analysis, edge, kind == TRIAL_OF_ENTRY);
    if (result)
        return result;
    instruction->is_visited_by_trial = true;
    ARRAY_PUSH(analysis->trial_indexes, edge.index);
    result = apply_effect(analysis, &instruction->effect, &edge.frame);
    queue_successors(analysis, edge.index, edge.frame);
    if (instruction->effect.kind == EFFECT_CALL && kind != TRIAL_OF_INHERITED_FRAME &&
        is_same_frame(edge.frame, analysis->entry_frame))
        ARRAY_PUSH(analysis->worklist, (struct frame_edge){edge.index + 1, edge.frame});
    return result;
}

/* Like propagate_frame(), but stops at the first result and changes no frame. */
static enum trial_result try_frame(struct frame_analysis *analysis, struct frame_edge edge, enum trial_kind kind)
{
    enum trial_result result = TRIAL_UNDECIDED;
    ARRAY_PUSH(analysis->worklist, edge);
    while (!result && analysis->worklist.count && analysis->trial_indexes.count < MAX_TRIAL_LENGTH)
        result = try_edge(analysis, analysis->worklist.items[--analysis->worklist.count], kind);
    ARRAY_FOR_EACH (index, analysis->trial_indexes)
        analysis->instructions.items[*index].is_visited_by_trial = false;
    analysis->worklist.count = analysis->trial_indexes.count = 0;
    return result;
}

static bool is_padding(const struct analyzed_instruction *instruction)
{
    return instruction->effect.kind == EFFECT_NOP || instruction->effect.kind == EFFECT_TRAP;
}

/* Decides whether the unvisited code at `inherited.index` starts a function, or continues one with `inherited.frame`,
 * which may be FRAME_UNVISITED. With `is_entry_assumed`, it starts a function unless something contradicts that. */
static void choose_frame(struct frame_analysis *analysis, struct frame_edge inherited, bool is_entry_assumed)
{
    struct analyzed_instruction *items = analysis->instructions.items;
    struct frame_edge entry = {inherited.index, analysis->entry_frame};
    while (entry.index < analysis->instructions.count && items[entry.index].effect.kind == EFFECT_NOP &&
           !items[entry.index].frame.kind)
        entry.index++;
    if (entry.index == analysis->instructions.count)
        return;
    enum trial_result as_inherited =
        inherited.frame.kind ? try_frame(analysis, inherited, TRIAL_OF_INHERITED_FRAME) : TRIAL_REFUTED;
    enum trial_result as_entry = TRIAL_REFUTED;
    if (as_inherited != TRIAL_CONFIRMED && !items[entry.index].frame.kind)
        as_entry = try_frame(analysis, entry,
                             inherited.frame.kind == FRAME_BY_FRAME_POINTER ? TRIAL_OF_ENTRY_AFTER_FRAME_POINTER
                                                                            : TRIAL_OF_ENTRY);
    if (as_entry == TRIAL_CONFIRMED ||
        (as_entry == TRIAL_UNDECIDED && as_inherited == TRIAL_REFUTED && is_entry_assumed)) {
        items[entry.index].is_entry = true;
        propagate_frame(analysis, entry);
    } else if (as_inherited != TRIAL_REFUTED) {
        propagate_frame(analysis, inherited);
    }
}

/* A caller pops stack arguments before its next branch, unless the call does not return. */
static bool is_after_noreturn_call(const struct frame_analysis *analysis, struct frame_edge edge)
{
    const struct analyzed_instruction *items = analysis->instructions.items;
    if (edge.frame.branch_size <= analysis->entry_frame.size || edge.frame.branch_size >= edge.frame.size)
        return false;
    for (uint32_t index = edge.index; index < analysis->instructions.count; index++) {
        const struct stack_effect *effect = &items[index].effect;
        if (effect->amount || effect->kind != EFFECT_NONE)
            return effect->amount <= 0 && effect->kind != EFFECT_CALL;
    }
    return true;
}

static void visit_call_returns(struct frame_analysis *analysis)
{
    while (analysis->call_returns.count) {
        struct frame_edge edge = analysis->call_returns.items[--analysis->call_returns.count];
        if (edge.index < analysis->instructions.count && !analysis->instructions.items[edge.index].frame.kind &&
            !is_after_noreturn_call(analysis, edge))
            choose_frame(analysis, edge, false);
    }
}

/* The passes over the code that no call and no direct jump has reached, from the most to the least certain. */
enum search_pass {
    PASS_FORWARD,
    PASS_BACKWARD, /* For a jump table whose targets precede its jump. */
    PASS_ASSUMED_ENTRIES,
    PASS_JUMP_TARGETS,
    PASS_COUNT,
};

static void visit_unreached_code(struct frame_analysis *analysis, enum search_pass pass)
{
    struct frame_state table_frame = {0}; /* At the nearest indirect jump of the function. */
    const struct analyzed_instruction *items = analysis->instructions.items;
    for (uint32_t step = 0, count = analysis->instructions.count; step < count; step++) {
        uint32_t index = pass == PASS_BACKWARD ? count - 1 - step : step;
        const struct analyzed_instruction *instruction = &items[index];
        unsigned kind = instruction->effect.kind, previous_kind = index ? instruction[-1].effect.kind : EFFECT_TRAP;
        if (!instruction->frame.kind && !is_padding(instruction) &&
            (pass == PASS_JUMP_TARGETS || !instruction->is_jump_target)) {
            uint32_t first = index;
            while (first && items[first - 1].effect.kind == EFFECT_NOP)
                first--;
            unsigned before = first ? items[first - 1].effect.kind : EFFECT_TRAP;
            /* Two traps in a row are padding between functions. */
            bool is_padded = previous_kind == EFFECT_TRAP && (index < 2 || instruction[-2].effect.kind == EFFECT_TRAP);
            if (before >= EFFECT_JUMP || before == EFFECT_CALL) {
                choose_frame(analysis, (struct frame_edge){index, is_padded ? (struct frame_state){0} : table_frame},
                             pass == PASS_ASSUMED_ENTRIES && is_aligned(analysis, index));
                visit_call_returns(analysis);
            }
        }
        if (instruction->is_entry)
            table_frame = (struct frame_state){0};
        if ((kind == EFFECT_INDIRECT_JUMP || kind == EFFECT_TABLE_JUMP) &&
            instruction->frame.kind >= FRAME_BY_STACK_POINTER &&
            (kind == EFFECT_TABLE_JUMP || !is_same_frame(instruction->frame, analysis->entry_frame)))
            table_frame = instruction->frame;
    }
}

static void mark_entries_and_targets(struct frame_analysis *analysis)
{
    ARRAY_FOR_EACH (instruction, analysis->instructions) {
        const struct stack_effect *effect = &instruction->effect;
        /* Before "push %rbp; mov %rsp, %rbp", the return address is on top, however a tail call has moved it. */
        if (analysis->entry_frame.size && instruction->offset && effect->kind == EFFECT_SET_FRAME_POINTER &&
            !effect->slot && instruction[-1].effect.kind == EFFECT_SAVE_FRAME_POINTER && instruction[-1].effect.amount)
            instruction[-1].is_entry = true;
        bool is_call = effect->kind == EFFECT_CALL && effect->target && effect->target != effect->length;
        if (!is_call && effect->kind != EFFECT_JUMP && effect->kind != EFFECT_CONDITIONAL_JUMP)
            continue;
        uint32_t target = find_target(analysis, instruction);
        if (target < analysis->instructions.count) {
            analysis->instructions.items[target].is_entry |= is_call;
            analysis->instructions.items[target].is_jump_target |= !is_call;
        }
    }
}

static struct unwind_rule make_rule(const struct frame_analysis *analysis, struct frame_state frame)
{
    if (frame.kind < FRAME_BY_STACK_POINTER)
        return (struct unwind_rule){.kind = frame.kind == FRAME_ROOT ? UNWIND_ROOT : UNWIND_MISSING};
    int32_t return_address_slot = analysis->entry_frame.size ?: frame.slot ? frame.slot - POINTER_SIZE : 0;
    if (frame.kind == FRAME_BY_FRAME_POINTER)
        return unwind_make_rule(UNWIND_BY_FRAME_POINTER, UNWIND_FRAME_POINTER, frame.slot, return_address_slot,
                                frame.slot);
    return unwind_make_rule(UNWIND_INFERRED, UNWIND_STACK_POINTER, frame.size, return_address_slot, frame.slot);
}

/* The entry point of a library that is no program is meaningless. */
static bool has_entry_point(const struct elf_file *file)
{
    return file->header.e_type == ET_EXEC || dynamic_get_value(file, DT_FLAGS_1) & DF_1_PIE;
}

/* Returns the end address of the last instruction. */
static uint64_t add_chunk(const struct elf_file *file, uint64_t start, uint64_t end, struct abi_unwind_rows *rows)
{
    const struct abi *abi = abi_find(file);
    CLEANUP(analysis_deinit)
    struct frame_analysis analysis = {start, .entry_frame = {FRAME_BY_STACK_POINTER, .size = abi->call_push_size}};
    const uint8_t *code = elf_file_get_code(file, start, end - start);
    uint32_t offset = 0;
    while (offset < MIN(end - start, MAX_CHUNK_SIZE)) {
        struct analyzed_instruction instruction = {offset, abi_decode_effect(abi, code + offset, end - start - offset),
                                                   .is_entry = false};
        ARRAY_PUSH(analysis.instructions, instruction);
        offset += instruction.effect.length;
    }
    mark_entries_and_targets(&analysis);
    uint64_t entry_offset = file->header.e_entry - start;
    if (entry_offset < offset && has_entry_point(file))
        propagate_frame(&analysis,
                        (struct frame_edge){find_instruction(&analysis, entry_offset), {.kind = FRAME_ROOT}});
    for (uint32_t index = 0; index < analysis.instructions.count; index++)
        if (analysis.instructions.items[index].is_entry)
            propagate_frame(&analysis, (struct frame_edge){index, analysis.entry_frame});
    visit_call_returns(&analysis);
    for (int pass = 0; pass < PASS_COUNT; pass++)
        visit_unreached_code(&analysis, pass);

    const struct frame_state *last = NULL;
    ARRAY_FOR_EACH (instruction, analysis.instructions) {
        if (last && (is_same_frame(*last, instruction->frame) || (!instruction->frame.kind && is_padding(instruction))))
            continue;
        last = &instruction->frame;
        ARRAY_PUSH(*rows, (struct abi_unwind_row){start + instruction->offset, make_rule(&analysis, *last)});
    }
    return start + offset;
}

void inferred_rules_add(const struct elf_file *file, uint64_t start, uint64_t end, struct abi_unwind_rows *rows)
{
    while (start < end && elf_file_get_code(file, start, end - start))
        start = add_chunk(file, start, end, rows);
}
