#include "binary/unwind/unwind_builder.h"

#include <sys/param.h>

#include "binary/elf/mini_debug_info.h"
#include "binary/elf/symbol_table.h"
#include "binary/unwind/fde_ranges.h"
#include "binary/unwind/go_frames.h"
#include "binary/unwind/inferred_rules.h"
#include "binary/unwind/unwind_rules.h"
#include "util/container/hash_table.h"
#include "util/container/range_map.h"

enum {
    /* No debug file is searched for if no gap in .text is larger. The C runtime's start-up code has no CFI anywhere. */
    MAX_USUAL_GAP_SIZE = 256,
};

struct unwind_builder {
    const struct elf_file *file;
    const struct abi *abi;
    uint64_t file_start;

    struct go_table go_table;
    struct fde_ranges fde_ranges;
    struct file_search_result debug_files;
    struct elf_file mini_debug_file;
    struct abi_gap_context gap_context;
    ARRAY(struct elf_segment) code_sections; /* Sorted. Old linkers put data into executable segments too. */

    struct elf_segment segment;                              /* The current segment. */
    size_t next_fde_index;                                   /* Of the first range that has not been passed. */
    struct abi_unwind_rows gap_rows, inferred_rows, go_rows; /* Scratch space. */

    struct hash_table rules; /* Of struct unwind_rule. */
    ARRAY(uint32_t) pages;
    ARRAY(uint32_t) rows;
    uint32_t first_page;
    uint32_t last_rule;
};

static void builder_deinit(struct unwind_builder *builder)
{
    fde_ranges_deinit(&builder->fde_ranges);
    file_search_result_deinit(&builder->debug_files);
    elf_file_deinit(&builder->mini_debug_file);
    free(builder->code_sections.items);
    free(builder->gap_rows.items);
    free(builder->inferred_rows.items);
    free(builder->go_rows.items);
    hash_table_deinit(&builder->rules);
    free(builder->pages.items);
    free(builder->rows.items);
}

static uint64_t get_offset(const struct unwind_builder *builder, struct elf_segment segment, uint64_t address)
{
    return address - segment.address + segment.offset + builder->file_start;
}

/* Appends a row unless `rule` equals the previous rule. `address` must not decrease between calls. */
static void add_row(struct unwind_builder *builder, uint64_t address, const struct unwind_rule *rule)
{
    uint64_t offset = get_offset(builder, builder->segment, address);
    uint32_t index = hash_table_intern(&builder->rules, rule);
    if (index >= UNWIND_RULE_LIMIT)
        index = 0;
    if (index == builder->last_rule || offset > UINT32_MAX)
        return;
    uint32_t page = offset >> UNWIND_PAGE_SHIFT;
    if (!builder->pages.count)
        builder->first_page = page;
    while (builder->first_page + builder->pages.count <= page)
        ARRAY_PUSH(builder->pages, builder->rows.count);
    ARRAY_PUSH(builder->rows, UNWIND_ROW(offset, index));
    builder->last_rule = index;
}

static void infer_rows(struct unwind_builder *builder, uint64_t start, uint64_t end)
{
    const struct elf_segment *sections = builder->code_sections.items;
    size_t count = builder->code_sections.count;
    builder->inferred_rows.count = 0;
    for (size_t index = COUNT_WHILE(count, i, sections[i].address + sections[i].size <= start);
         index < count && sections[index].address < end; index++) {
        start = MAX(start, sections[index].address);
        uint64_t section_end = MIN(end, sections[index].address + sections[index].size);
        inferred_rules_add(builder->file, start, section_end, &builder->inferred_rows);
        start = MAX(start, section_end);
    }
}

/* Adds the inferred rows from `address` to `end`. */
static void add_inferred_rows(struct unwind_builder *builder, uint64_t address, uint64_t end)
{
    const struct abi_unwind_row *rows = builder->inferred_rows.items;
    size_t count = builder->inferred_rows.count, index = COUNT_WHILE(count, i, rows[i].address <= address);
    add_row(builder, address, index ? &rows[index - 1].rule : &(struct unwind_rule){.kind = UNWIND_MISSING});
    for (; index < count && rows[index].address < end; index++)
        add_row(builder, rows[index].address, &rows[index].rule);
}

/* Adds the rows for an address range that no FDE covers. The ABI's own rules take precedence over inferred ones. */
static void add_gap(struct unwind_builder *builder, uint64_t address, uint64_t end)
{
    builder->gap_rows.count = 0;
    builder->abi->add_gap_rows(&builder->gap_context, address, end, &builder->gap_rows);
    if (builder->gap_rows.count)
        infer_rows(builder, address, end);
    for (size_t i = 0; i < builder->gap_rows.count; i++) {
        const struct abi_unwind_row *row = &builder->gap_rows.items[i];
        if (row->rule.kind == UNWIND_MISSING)
            add_inferred_rows(builder, row->address, i + 1 < builder->gap_rows.count ? row[1].address : end);
        else
            add_row(builder, row->address, &row->rule);
    }
}

/* Adds the rows for an address range without Go code. */
static void add_range(struct unwind_builder *builder, uint64_t address, uint64_t end)
{
    for (; builder->next_fde_index < builder->fde_ranges.count; builder->next_fde_index++) {
        const struct fde_range *range = &builder->fde_ranges.items[builder->next_fde_index];
        if (range->start >= end)
            break;
        if (range->end <= address || range->end > end)
            continue;
        if (range->start > address) {
            add_gap(builder, address, range->start);
            address = range->start;
        }
        for (uint64_t next; address < range->end; address = next) {
            struct unwind_rule rule;
            next = unwind_rule_read_cfi(builder->abi, range->cfi, address, range->end, &rule);
            add_row(builder, address, &rule);
        }
    }
    add_gap(builder, address, end);
}

static void add_segment(struct unwind_builder *builder)
{
    uint64_t address = builder->segment.address, end = address + builder->segment.size;
    builder->next_fde_index = 0;
    struct go_function function;
    for (uint64_t index = 0; go_table_read_function(&builder->go_table, index, &function); index++) {
        if (function.start < address || function.end > end || !function.frame_sizes)
            continue;
        add_range(builder, address, function.start);
        builder->go_rows.count = 0;
        address = go_frames_add_rows(&builder->go_table, &function, &builder->go_rows);
        ARRAY_FOR_EACH (row, builder->go_rows)
            add_row(builder, row->address, &row->rule);
    }
    add_range(builder, address, end);
    add_row(builder, end, &(struct unwind_rule){.kind = UNWIND_MISSING});
}

DEFINE_COMPARATOR(compare_sections, struct elf_segment, address)

static void find_code_sections(struct unwind_builder *builder)
{
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(builder->file->elf, section));)
        if (gelf_getshdr(section, &header) && header.sh_flags & SHF_EXECINSTR &&
            elf_file_get_code(builder->file, header.sh_addr, header.sh_size))
            ARRAY_PUSH(builder->code_sections, (struct elf_segment){header.sh_offset, header.sh_addr, header.sh_size});
    if (!builder->code_sections.count)
        ARRAY_FOR_EACH (segment, builder->file->segments)
            ARRAY_PUSH(builder->code_sections, *segment);
    ARRAY_SORT(builder->code_sections, compare_sections);
}

static bool lacks_cfi(const struct unwind_builder *builder)
{
    GElf_Shdr text;
    if (builder->fde_ranges.debug || builder->go_table.function_count)
        return false;
    if (!gelf_getshdr(elf_file_find_section(builder->file, ".text"), &text))
        return true;
    uint64_t address = text.sh_addr, end = address + text.sh_size;
    ARRAY_FOR_EACH (range, builder->fde_ranges) {
        if (MIN(range->start, end) > address + MAX_USUAL_GAP_SIZE)
            return true;
        address = MAX(address, range->end);
    }
    return end > address + MAX_USUAL_GAP_SIZE;
}

static void read_cfi(struct unwind_builder *builder, const struct file_search *debug_search)
{
    fde_ranges_init(&builder->fde_ranges, builder->file);
    if (lacks_cfi(builder) && debug_search) {
        file_search_run(debug_search, &builder->debug_files);
        const struct file_search_result *found = &builder->debug_files;
        const struct file_search_match *match = found->debug.path ? &found->debug : &found->code;
        if (match->path)
            fde_ranges_add_debug_frame(&builder->fde_ranges, builder->file, &match->elf);
    }
    if (lacks_cfi(builder) && mini_debug_info_open(builder->file, &builder->mini_debug_file))
        fde_ranges_add_debug_frame(&builder->fde_ranges, builder->file, &builder->mini_debug_file);
}

/* Returns an offset in the body of PHP's interpreter loop, or 0. */
static uint32_t find_interpreter_offset(const struct unwind_builder *builder)
{
    struct symbol_table table = symbol_table_find(builder->file, SHT_DYNSYM);
    struct symbol_table_entry symbol;
    for (size_t index = 0; symbol_table_read_entry(&table, index, &symbol); index++) {
        if (!symbol.is_defined || strcmp(symbol.name, "execute_ex") != 0)
            continue;
        ARRAY_FOR_EACH (segment, builder->file->segments)
            if (symbol.address - segment->address < segment->size)
                return get_offset(builder, *segment, symbol.address + symbol.size / 2);
    }
    return 0;
}

static struct bytes serialize_table(const struct unwind_builder *builder)
{
    struct unwind_header header = {.first_page = builder->first_page,
                                   .page_count = builder->pages.count - 1,
                                   .interpreter_offset = find_interpreter_offset(builder)};
    header.rows = sizeof(header) / sizeof(uint32_t) + builder->pages.count;
    header.rules = header.rows + builder->rows.count;
    size_t rules_size = builder->rules.count * sizeof(struct unwind_rule);
    struct bytes table = {.size = header.rules * sizeof(uint32_t) + rules_size};
    char *end = table.data = xmalloc(table.size);
    end = mempcpy(end, &header, sizeof(header));
    end = mempcpy(end, builder->pages.items, builder->pages.count * sizeof(uint32_t));
    end = mempcpy(end, builder->rows.items, builder->rows.count * sizeof(uint32_t));
    memcpy(end, builder->rules.entries, rules_size);
    return table;
}

struct bytes unwind_table_build(const struct elf_file *file, uint64_t file_start,
                                const struct file_search *debug_search)
{
    CLEANUP(builder_deinit)
    struct unwind_builder builder = {file, abi_find(file), file_start, .rules = HASH_TABLE_OF_KEYS(struct unwind_rule)};
    hash_table_intern(&builder.rules, &(struct unwind_rule){.kind = UNWIND_MISSING});
    ARRAY_PUSH(builder.rows, UNWIND_ROW(0, 0));

    if (builder.abi) {
        abi_gap_context_init(&builder.gap_context, file);
        go_table_init(&builder.go_table, file);
        find_code_sections(&builder);
        read_cfi(&builder, debug_search);
        ARRAY_FOR_EACH (segment, file->segments) {
            bool in_order = segment->offset >= builder.segment.offset + builder.segment.size;
            if (in_order && elf_file_get_code(file, segment->address, segment->size)) {
                builder.segment = *segment;
                add_segment(&builder);
            }
        }
    }
    ARRAY_PUSH(builder.pages, builder.rows.count);
    return serialize_table(&builder);
}
