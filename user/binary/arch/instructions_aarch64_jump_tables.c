/* Finds AArch64 jump tables. An entry may be a one-byte offset from a label, so a table cannot be recognized from
 * its entries. Instead, the operands of each indirect jump are followed through their reaching definitions:
 *
 *     cmp w0, 9                   The bound, unless no other value can occur.
 *     b.hi default
 *     adrp x1, table              Often hoisted out of a loop.
 *     add x1, x1, :lo12:table
 *     ldrb w2, [x1, w0, uxtw]     1, 2 or 4 bytes. With 8, the entry is the target.
 *     adr x3, label
 *     add x3, x3, w2, sxtb 2      clang has "x2, lsl 2", or no shift for 4 bytes.
 *     br x3
 *
 * A table's address is the same on every path to its jump, so a traversal that visits each instruction once finds
 * a sufficient reaching definition for each operand. */
#include "binary/arch/instructions_aarch64.h"

#include "binary/arch/aarch64_word.h"
#include "util/container/hash_table.h"

#define NONE UINT32_MAX
#define REGISTER_COUNT 31
#define MAX_DEFINITION_DEPTH 6 /* The maximum moves or additions between a definition and its use. */
#define BOUNDARY_SCAN_SIZE (128 << 10)
#define MAX_BOUNDARY_DISTANCE 1024

enum {
    CONDITION_HS = 2,
    CONDITION_HI = 8,
};

/* The reaching definitions on one path. All members are instruction indexes, or NONE. */
struct path_state {
    uint32_t next;
    uint32_t definitions[REGISTER_COUNT];
    uint32_t comparison; /* The last instruction that set the flags. */
    uint32_t guard;      /* The last conditional branch. */
};

/* The use-def links of one instruction: indexes of instructions, or NONE. */
struct use_def {
    bool is_visited;
    uint32_t word;
    uint32_t rn, rm;  /* The definitions of the source registers Rn and Rm. */
    uint32_t control; /* The comparison of a conditional branch; otherwise the guard. */
};

/* A stack slot that holds a constant address. */
struct spill_slot {
    int32_t base, offset;

    uint32_t definition;
};

struct table_finder {
    const struct elf_file *file;
    struct instruction_list *list;
    struct use_def *use_defs;
    struct hash_table spills;
    ARRAY(struct path_state) pending;
    ARRAY(struct path_state) at_jumps; /* The states at indirect jumps. */
    uint32_t *jump_state;              /* For each instruction, 0 or its index in `at_jumps` plus 1. */
};

/* Returns the links of instruction `index`, looking through register moves. All are NONE for an unknown instruction. */
static const struct use_def *find_definition(const struct table_finder *finder, uint32_t index)
{
    static const struct use_def unknown = {.rn = NONE, .rm = NONE, .control = NONE};
    for (int moves = 0; index != NONE && moves < MAX_DEFINITION_DEPTH; moves++) {
        if (!word_matches(finder->use_defs[index].word, 0x7fe0ffe0, 0x2a0003e0))
            return &finder->use_defs[index];
        index = finder->use_defs[index].rm;
    }
    return &unknown;
}

/* Returns the constant address that instruction `index` computes, or 0. */
static uint64_t evaluate_address(const struct table_finder *finder, uint32_t index)
{
    uint64_t added = 0;
    for (int additions = 0; additions < MAX_DEFINITION_DEPTH; additions++) {
        const struct use_def *defs = find_definition(finder, index);
        if (word_matches(defs->word, 0x1f000000, 0x10000000))
            return added + word_compute_address(defs->word, finder->list->items[defs - finder->use_defs].address);
        if (!word_matches(defs->word, 0xff800000, 0x91000000))
            break;
        added += word_field(defs->word, 10, 12) << 12 * word_field(defs->word, 22, 1);
        index = defs->rn;
    }
    return 0;
}

static uint32_t get_definition(const struct path_state *path, uint32_t word, unsigned position)
{
    unsigned number = word_field(word, position, 5);
    return number < REGISTER_COUNT ? path->definitions[number] : NONE;
}

static void set_definition(struct path_state *path, uint32_t word, unsigned position, uint32_t definition)
{
    unsigned number = word_field(word, position, 5);
    if (number < REGISTER_COUNT)
        path->definitions[number] = definition;
}

static bool is_load(uint32_t word)
{
    return word_matches(word, 0x3e000000, 0x38000000);
}

/* Records the registers and flags that `word` defines. Missing a definition is safer than assuming a false one,
 * because compiled code never uses an overwritten value. */
static void track_definitions(struct path_state *path, uint32_t word)
{
    bool computes = word_matches(word, 0x1c000000, 0x10000000) || word_matches(word, 0x0e000000, 0x0a000000);
    bool is_ccmp = word_matches(word, 0x3fe00000, 0x3a400000);
    bool loads_pair = word_matches(word, 0x3e400000, 0x28400000);
    bool loads = is_load(word) && word_field(word, 22, 2) && !word_matches(word, 0xc0c00000, 0xc0800000);
    if ((computes && !is_ccmp) || loads || loads_pair)
        set_definition(path, word, 0, path->next);
    if (loads_pair)
        set_definition(path, word, 10, path->next);
    if (is_ccmp || word_matches(word, 0x3f000000, 0x31000000) || word_matches(word, 0x3f000000, 0x2b000000))
        path->comparison = path->next;
}

/* Tracks spills and reloads of constant addresses: under register pressure, a jump table's address is spilled. */
static void track_spills(struct table_finder *finder, struct path_state *path, uint32_t word)
{
    bool is_pair = word_matches(word, 0xff800000, 0xa9000000), is_scaled = word_matches(word, 0xff800000, 0xf9000000);
    struct spill_slot slot = {.base = word_field(word, 5, 5)};
    if (slot.base != AARCH64_STACK_POINTER && slot.base != AARCH64_FRAME_POINTER)
        return;
    if (is_pair || is_scaled)
        slot.offset = 8 * (is_pair ? word_signed_field(word, 15, 7) : word_field(word, 10, 12));
    else if (word_matches(word, 0xffa00c00, 0xf8000000))
        slot.offset = word_signed_field(word, 12, 9);
    else
        return;
    for (unsigned position = 0; position <= 10 * is_pair; position += 10, slot.offset += 8) {
        uint32_t found = hash_table_find(&finder->spills, &slot), definition = get_definition(path, word, position);
        bool loads = word_field(word, 22, 1);
        if (loads && found != HASH_TABLE_NONE)
            set_definition(path, word, position,
                           ((struct spill_slot *)hash_table_at(&finder->spills, found))->definition);
        else if (!loads && evaluate_address(finder, definition))
            ((struct spill_slot *)hash_table_upsert(&finder->spills, &slot))->definition = definition;
    }
}

static void enqueue_target(struct table_finder *finder, struct path_state path, uint64_t address)
{
    const struct instruction *target = instruction_list_find(finder->list, address);
    if (!target)
        return;
    path.next = target - finder->list->items;
    if (!finder->use_defs[path.next].is_visited)
        ARRAY_PUSH(finder->pending, path);
}

static void visit_path(struct table_finder *finder, struct path_state path)
{
    for (; path.next < finder->list->count && !finder->use_defs[path.next].is_visited; path.next++) {
        const struct instruction *instruction = &finder->list->items[path.next];
        uint32_t word = word_read(finder->file, instruction->address);
        enum instruction_kind kind = instruction->kind;
        finder->use_defs[path.next] =
            (struct use_def){true, word, get_definition(&path, word, 5), get_definition(&path, word, 16),
                             kind == INSTRUCTION_CONDITIONAL_JUMP ? path.comparison : path.guard};
        track_definitions(&path, word);
        track_spills(finder, &path, word);
        if (kind == INSTRUCTION_CONDITIONAL_JUMP)
            path.guard = path.next;
        if (kind == INSTRUCTION_CONDITIONAL_JUMP || kind == INSTRUCTION_JUMP)
            enqueue_target(finder, path, instruction->target);
        if (kind == INSTRUCTION_INDIRECT_JUMP) {
            path.guard = NONE;
            ARRAY_PUSH(finder->at_jumps, path);
            finder->jump_state[path.next] = finder->at_jumps.count;
        }
        if (!instruction_can_fall_through(instruction))
            return;
    }
}

static void visit_pending_paths(struct table_finder *finder)
{
    while (finder->pending.count)
        visit_path(finder, finder->pending.items[--finder->pending.count]);
}

/* Visits every instruction. Code that no direct path reaches inherits the state of the previous indirect jump. */
static void visit_all(struct table_finder *finder, uint64_t entry)
{
    struct path_state start;
    memset(&start, 0xff, sizeof(start));
    enqueue_target(finder, start, entry);
    visit_pending_paths(finder);
    if (finder->at_jumps.count)
        start = finder->at_jumps.items[0];
    for (uint32_t index = 0; index < finder->list->count; index++) {
        start.next = index;
        visit_path(finder, start);
        visit_pending_paths(finder);
        if (finder->at_jumps.count && finder->jump_state[index])
            start = finder->at_jumps.items[finder->jump_state[index] - 1];
    }
}

/* Like find_definition(), but also looks through masks and sign or zero extensions. */
static const struct use_def *find_index_definition(const struct table_finder *finder, uint32_t index)
{
    const struct use_def *defs = find_definition(finder, index);
    for (int steps = 0; steps < MAX_DEFINITION_DEPTH && (word_matches(defs->word, 0x7fbf0000, 0x12000000) ||
                                                         word_matches(defs->word, 0x1fbf0000, 0x13000000));
         steps++)
        defs = find_definition(finder, defs->rn);
    return defs;
}

/* Returns the entry count that the bounds check before `load` allows, or 0 if unknown. Unoptimized code loads the
 * index once for the check and again for the table. */
static uint32_t find_entry_count(const struct table_finder *finder, const struct use_def *load)
{
    const struct use_def *guard = find_definition(finder, load->control),
                         *comparison = find_definition(finder, guard->control);
    unsigned condition = word_field(guard->word, 0, 4) & ~1U;
    if (!word_matches(guard->word, 0xff000000, 0x54000000) ||
        (condition != CONDITION_HI && condition != CONDITION_HS) ||
        !word_matches(comparison->word, 0x7fc00000, 0x71000000))
        return 0;
    const struct use_def *used = find_index_definition(finder, load->rm),
                         *compared = find_index_definition(finder, comparison->rn);
    bool is_same = used == compared || used == comparison || (is_load(used->word) && used->control == load->control);
    return is_same ? word_field(comparison->word, 10, 12) + (condition == CONDITION_HI) : 0;
}

/* Fills `layout` from instruction `index`. Returns false unless that is an indexed load from a constant address. */
static bool match_entry_load(const struct table_finder *finder, uint32_t index, struct jump_table_layout *layout)
{
    const struct use_def *load = find_definition(finder, index);
    if (!word_matches(load->word, 0x3f200c00, 0x38200800))
        return false;
    layout->address = evaluate_address(finder, load->rn);
    layout->width = 1 << word_field(load->word, 30, 2);
    layout->is_signed |= word_field(load->word, 23, 1);
    layout->count = find_entry_count(finder, load);
    return layout->address;
}

static bool match_table_jump(const struct table_finder *finder, const struct use_def *jump,
                             struct jump_table_layout *layout)
{
    if (match_entry_load(finder, jump->rn, layout))
        return layout->width == sizeof(uint64_t);
    const struct use_def *sum = find_definition(finder, jump->rn);
    bool extends = word_matches(sum->word, 0xffe00000, 0x8b200000);
    if (!extends && !word_matches(sum->word, 0xffe0e000, 0x8b000000))
        return false;
    *layout = (struct jump_table_layout){.base = evaluate_address(finder, sum->rn),
                                         .shift = word_field(sum->word, 10, 3),
                                         .is_signed = extends && word_field(sum->word, 15, 1)};
    if (layout->base)
        return match_entry_load(finder, sum->rm, layout);
    layout->base = evaluate_address(finder, sum->rm);
    return layout->base && !layout->shift && match_entry_load(finder, sum->rn, layout);
}

/* A function's last jump table ends where the data of a later function begins. Appends to `layouts`, as boundaries,
 * the addresses just after `table` that the code from `start` on computes. */
static void add_table_boundaries(const struct elf_file *file, uint64_t start, uint64_t table,
                                 struct jump_table_layouts *layouts)
{
    uint64_t pages[REGISTER_COUNT + 1] = {0};
    for (uint64_t address = start; address - start < BOUNDARY_SCAN_SIZE; address += AARCH64_WORD) {
        uint32_t word = word_read(file, address);
        uint64_t result = 0;
        if (word_matches(word, 0x9f000000, 0x90000000))
            pages[word_field(word, 0, 5)] = word_compute_address(word, address);
        else if (word_matches(word, 0x9f000000, 0x10000000))
            result = word_compute_address(word, address);
        else if (word_matches(word, 0xffc00000, 0x91000000))
            result = pages[word_field(word, 5, 5)] + word_field(word, 10, 12);
        if (result > table && result - table < MAX_BOUNDARY_DISTANCE)
            ARRAY_PUSH(*layouts, (struct jump_table_layout){.address = result});
        if (result && word_field(word, 0, 5) == word_field(word, 5, 5))
            pages[word_field(word, 0, 5)] = 0;
    }
}

void aarch64_find_jump_tables(const struct elf_file *file, struct instruction_list *list, uint64_t entry,
                              struct jump_table_layouts *layouts)
{
    AUTO_FREE struct use_def *use_defs = xcalloc(list->count, sizeof(*use_defs));
    AUTO_FREE uint32_t *jump_state = xcalloc(list->count, sizeof(*jump_state));
    struct table_finder finder = {file, list, use_defs, HASH_TABLE_OF(struct spill_slot, definition),
                                  .jump_state = jump_state};
    visit_all(&finder, entry);
    hash_table_deinit(&finder.spills);
    free(finder.pending.items);
    free(finder.at_jumps.items);
    uint64_t last_unbounded = 0;
    for (size_t index = 0; index < list->count; index++) {
        struct jump_table_layout layout = {0};
        if (jump_state[index] && match_table_jump(&finder, &use_defs[index], &layout)) {
            list->items[index].target = layout.address;
            ARRAY_PUSH(*layouts, layout);
            if (!layout.count && layout.base && layout.address > last_unbounded)
                last_unbounded = layout.address;
        }
    }
    if (last_unbounded)
        add_table_boundaries(file, list->items[list->count - 1].address, last_unbounded, layouts);
}
