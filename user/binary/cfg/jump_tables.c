#include "binary/cfg/jump_tables.h"

#include <sys/param.h>

#include "binary/elf/dynamic.h"
#include "util/container/byte_reader.h"
#include "util/container/range_map.h"

#define MAX_UNCONFIRMED_ENTRIES 64

struct jump_table_reader {
    const struct elf_file *file;
    const struct instruction_set *set;
    const struct instruction_list *instructions;
    uint64_t entry;
    Elf_Data *relocations;
    uint64_t *last_table; /* For each instruction, the address of the last table that targets it. */
};

/* Returns the target address of entry `index`, or 0. */
static uint64_t read_entry(const struct jump_table_reader *reader, const struct jump_table_layout *layout,
                           uint64_t index)
{
    uint64_t slot = layout->address + index * layout->width;
    const uint8_t *bytes = elf_file_get_data(reader->file, slot, layout->width);
    if (!bytes)
        return 0;
    bool big_endian = reader->file->header.e_ident[EI_DATA] == ELFDATA2MSB;
    uint64_t value =
        byte_reader_read_number(&(struct byte_reader){bytes, bytes + layout->width, big_endian}, layout->width);
    if (!layout->base)
        return value ?: dynamic_find_addend(reader->relocations, reader->set->relative_relocation, slot);
    uint64_t sign = (uint64_t)layout->is_signed << (8 * layout->width - 1);
    return layout->base + (((value ^ sign) - sign) << layout->shift);
}

/* clang points the entries of unreachable cases at the end of the function. */
static bool is_end_of_code(const struct jump_table_reader *reader, uint64_t address)
{
    return instruction_list_find(reader->instructions, address - 1) &&
           !instruction_list_find(reader->instructions, address);
}

static void add_target(struct jump_tables *tables, const struct jump_table_reader *reader, uint64_t table,
                       const struct instruction *target)
{
    uint32_t index = target - reader->instructions->items;
    if (reader->last_table[index] != table)
        ARRAY_PUSH(tables->targets, index);
    reader->last_table[index] = table;
}

static bool finish_table(struct jump_tables *tables, struct jump_table table)
{
    table.count = tables->targets.count - table.first;
    if (table.count)
        ARRAY_PUSH(tables->tables, table);
    return table.count;
}

/* Adds the tables embedded in code, whose entries the decoder has read. Returns whether there are any. */
static bool read_embedded_tables(struct jump_tables *tables, const struct jump_table_reader *reader)
{
    const struct instruction_list *list = reader->instructions;
    for (size_t i = 0; i < list->count; i++) {
        struct jump_table table = {.address = list->items[i].address, .first = tables->targets.count};
        for (; i < list->count && list->items[i].in_jump_table; i++) {
            const struct instruction *found = instruction_list_find(list, list->items[i].target);
            if (found)
                add_target(tables, reader, table.address, found);
        }
        finish_table(tables, table);
    }
    return tables->tables.count;
}

/* Returns the instruction that starts at `target`, or NULL if there is none or it is the function's entry. */
static const struct instruction *find_entry_target(const struct jump_table_reader *reader, uint64_t target)
{
    const struct instruction *found = instruction_list_find(reader->instructions, target);
    return found && found->address == target && target != reader->entry ? found : NULL;
}

static bool read_table(struct jump_tables *tables, const struct jump_table_reader *reader,
                       const struct jump_table_layout *layout, uint64_t count)
{
    struct jump_table table = {.address = layout->address, .first = tables->targets.count};
    for (uint64_t index = 0; index < count; index++) {
        uint64_t target = read_entry(reader, layout, index);
        const struct instruction *found = find_entry_target(reader, target);
        if (found)
            add_target(tables, reader, layout->address, found);
        else if (!is_end_of_code(reader, target))
            break;
    }
    return finish_table(tables, table);
}

static void read_referenced_tables(struct jump_tables *tables, const struct jump_table_reader *reader)
{
    AUTO_ARRAY(uint64_t, references);
    ARRAY_FOR_EACH (instruction, *reader->instructions)
        if (instruction->target && !instruction_is_direct(instruction))
            ARRAY_PUSH(references, instruction->target);
    ARRAY_SORT(references, compare_uint64);
    for (size_t i = 0; i < references.count; i++) {
        /* A table ends at the next referenced address, so of duplicate references only the last has entries. */
        uint64_t address = references.items[i];
        uint64_t max_size = (i + 1 < references.count ? references.items[i + 1] : UINT64_MAX) - address;
        struct jump_table_layout pointers = {address, .width = 8},
                                 offsets = {address, address, .width = 4, .is_signed = true};
        if (!read_table(tables, reader, &pointers, max_size / pointers.width))
            read_table(tables, reader, &offsets, max_size / offsets.width);
    }
}

/* How direct control flow reaches an instruction. */
enum reachability {
    REACHED_BY_FALLTHROUGH,
    REACHED_AS_LEADER, /* By a jump, or as the instruction after a branch. */
    NOT_REACHED,
};

/* Returns an enum reachability for each instruction of `list`. The caller frees the array. */
static uint8_t *compute_reachability(const struct instruction_list *list)
{
    uint8_t *reachability = xcalloc(list->count, sizeof(*reachability));
    for (size_t i = 1; i < list->count; i++) {
        const struct instruction *previous = &list->items[i - 1];
        if (!instruction_can_fall_through(previous) ||
            (previous->kind == INSTRUCTION_NOP && reachability[i - 1] == NOT_REACHED))
            reachability[i] = NOT_REACHED;
        else if (instruction_is_branch(previous))
            reachability[i] = REACHED_AS_LEADER;
    }
    ARRAY_FOR_EACH (instruction, *list) {
        const struct instruction *target =
            instruction_is_direct(instruction) ? instruction_list_find(list, instruction->target) : NULL;
        if (target)
            reachability[target - list->items] = REACHED_AS_LEADER;
    }
    return reachability;
}

/* Estimates the entry count of a table without a bounds check. Data after a table of offsets resembles more offsets,
 * so an entry into the middle of a basic block counts only if a later entry targets otherwise unreachable code. */
static uint64_t estimate_entry_count(const struct jump_table_reader *reader, const struct jump_table_layout *layout,
                                     uint64_t max_count, uint8_t *reachability)
{
    uint64_t count = 0;
    for (uint64_t index = 0; index < max_count && index - count < MAX_UNCONFIRMED_ENTRIES; index++) {
        uint64_t target = read_entry(reader, layout, index);
        const struct instruction *found = find_entry_target(reader, target);
        if (!found && !is_end_of_code(reader, target))
            break;
        uint8_t *state = found ? &reachability[found - reader->instructions->items] : &(uint8_t){REACHED_AS_LEADER};
        if (*state == NOT_REACHED || (*state == REACHED_AS_LEADER && count == index)) {
            *state = REACHED_AS_LEADER;
            count = index + 1;
        }
    }
    return count;
}

/* Orders layouts by address. Among those of one table, the layout with the largest bound comes last. */
static int compare_layouts(const void *left_layout, const void *right_layout)
{
    const struct jump_table_layout *left = left_layout, *right = right_layout;
    return COMPARE(left->address, right->address) ?: COMPARE(left->width, right->width) ?: COMPARE(left->count, right->count);
}

static void read_analyzed_tables(struct jump_tables *tables, const struct jump_table_reader *reader,
                                 struct instruction_list *instructions)
{
    AUTO_FREE struct jump_table_layouts layouts = {0};
    reader->set->find_jump_tables(reader->file, instructions, reader->entry, &layouts);
    ARRAY_SORT(layouts, compare_layouts);
    AUTO_FREE uint8_t *reachability = compute_reachability(instructions);
    ARRAY_FOR_EACH (layout, layouts) {
        if (!layout->width)
            continue;
        uint64_t end = layout + 1 < layouts.items + layouts.count ? layout[1].address : UINT64_MAX;
        uint64_t count = (end - layout->address) / layout->width;
        if (layout->count)
            count = MIN(count, layout->count);
        else if (layout->base)
            count = estimate_entry_count(reader, layout, count, reachability);
        read_table(tables, reader, layout, count);
    }
}

void jump_tables_init(struct jump_tables *tables, const struct elf_file *file, const struct instruction_set *set,
                      struct instruction_list *instructions, uint64_t entry)
{
    *tables = (struct jump_tables){0};
    bool has_indirect_jump = false;
    ARRAY_FOR_EACH (instruction, *instructions)
        has_indirect_jump |= instruction->kind == INSTRUCTION_INDIRECT_JUMP;
    if (!has_indirect_jump)
        return;
    AUTO_FREE uint64_t *last_table = xcalloc(instructions->count, sizeof(*last_table));
    Elf_Data *relocations = elf_getdata(elf_file_find_section(file, ".rela.dyn"), NULL);
    struct jump_table_reader reader = {file, set, instructions, entry, relocations, last_table};
    if (set->find_jump_tables)
        read_analyzed_tables(tables, &reader, instructions);
    else if (!read_embedded_tables(tables, &reader))
        read_referenced_tables(tables, &reader);
}

void jump_tables_deinit(struct jump_tables *tables)
{
    free(tables->tables.items);
    free(tables->targets.items);
}

const struct jump_table *jump_tables_find(const struct jump_tables *tables, uint64_t address)
{
    if (!tables->tables.count)
        return NULL;
    return bsearch(&address, tables->tables.items, tables->tables.count, sizeof(struct jump_table), compare_uint64);
}
