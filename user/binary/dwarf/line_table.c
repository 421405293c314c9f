#include "binary/dwarf/line_table.h"

#include <dwarf.h>
#include <math.h>

#include "binary/dwarf/die.h"
#include "util/container/byte_reader.h"

struct line_file {
    const char *name;
    uint64_t directory;
    char *path; /* Joined on first use. */
};

struct line_files {
    struct line_file *items;
    size_t count, capacity;
};

/* The rows of one contiguous address range, up to DW_LNE_end_sequence. */
struct line_sequence {
    uint64_t start, end;
    size_t first_row, row_count;
    size_t first_statement, statement_count;
    uint32_t first_line;
};

struct line_table {
    struct line_files directories, files;
    const char *build_directory;
    struct byte_reader program, operand_counts;
    uint8_t instruction_size, line_range, opcode_base;
    int8_t line_base;
    bool default_is_stmt;
    ARRAY(struct line_row) rows, statements;
    ARRAY(struct line_sequence) sequences; /* Sorted by start. */
    struct discriminator_features discriminators;
};

struct header_reader {
    struct byte_reader bytes, strings, line_strings;
    size_t offset_size;
};

/* libdw has decompressed the section in place, without renaming an old-style compressed one. */
static struct byte_reader read_section(Elf *elf, const char *name, const char *compressed_name)
{
    struct elf_file file = {.elf = elf};
    struct bytes section = elf_file_read_section(&file, elf_file_find_section(&file, name) ? name : compressed_name);
    const uint8_t *start = (const uint8_t *)section.data;
    return (struct byte_reader){start, start + section.size, elf_getident(elf, NULL)[EI_DATA] == ELFDATA2MSB};
}

static const char *get_string_at(struct byte_reader section, uint64_t offset)
{
    byte_reader_take(&section, offset);
    return byte_reader_read_string(&section);
}

/* Returns the field as a number, and sets `*string` if it is a string. */
static uint64_t read_field(struct header_reader *header, uint64_t form, const char **string)
{
    struct byte_reader *bytes = &header->bytes;
    switch (form) {
    case DW_FORM_string:
        *string = byte_reader_read_string(bytes);
        return 0;
    case DW_FORM_strp:
    case DW_FORM_line_strp:
        *string = get_string_at(form == DW_FORM_strp ? header->strings : header->line_strings,
                                byte_reader_read_number(bytes, header->offset_size));
        return 0;
    case DW_FORM_udata:
        return byte_reader_read_unsigned(bytes);
    case DW_FORM_data1:
        return byte_reader_read_number(bytes, 1);
    case DW_FORM_data2:
        return byte_reader_read_number(bytes, 2);
    case DW_FORM_data4:
        return byte_reader_read_number(bytes, 4);
    case DW_FORM_data8:
        return byte_reader_read_number(bytes, 8);
    case DW_FORM_data16:
        byte_reader_take(bytes, 16);
        return 0;
    case DW_FORM_block:
        byte_reader_take(bytes, byte_reader_read_unsigned(bytes));
        return 0;
    default: /* The size of `form` is unknown, so the remaining names are lost, but not the rows. */
        byte_reader_take(bytes, UINT64_MAX);
        return 0;
    }
}

/* From DWARF 5 on, a list begins with the format of its entries. */
static void read_dwarf5_file_list(struct header_reader *header, struct line_files *list)
{
    unsigned field_count = byte_reader_read_byte(&header->bytes);
    struct byte_reader format = header->bytes;
    for (unsigned i = 0; i < 2 * field_count; i++)
        byte_reader_read_unsigned(&header->bytes);
    uint64_t count = byte_reader_read_unsigned(&header->bytes);
    while (field_count && list->count < count && !byte_reader_is_done(&header->bytes)) {
        struct line_file file = {.name = ""};
        struct byte_reader fields = format;
        for (unsigned i = 0; i < field_count; i++) {
            const char *string = "";
            uint64_t content = byte_reader_read_unsigned(&fields);
            uint64_t number = read_field(header, byte_reader_read_unsigned(&fields), &string);
            if (content == DW_LNCT_path)
                file.name = string;
            else if (content == DW_LNCT_directory_index)
                file.directory = number;
        }
        ARRAY_PUSH(*list, file);
    }
}

/* Before DWARF 5, entry 0 is not stored. */
static void read_legacy_file_lists(struct byte_reader *bytes, struct line_table *table)
{
    ARRAY_PUSH(table->directories, (struct line_file){.name = ""});
    for (const char *name; *(name = byte_reader_read_string(bytes));)
        ARRAY_PUSH(table->directories, (struct line_file){.name = name});
    ARRAY_PUSH(table->files, (struct line_file){.name = ""});
    for (const char *name; *(name = byte_reader_read_string(bytes));) {
        ARRAY_PUSH(table->files, (struct line_file){.name = name, .directory = byte_reader_read_unsigned(bytes)});
        byte_reader_read_unsigned(bytes); /* The modification time. */
        byte_reader_read_unsigned(bytes); /* The file size. */
    }
}

static void read_header(struct line_table *table, Elf *elf, uint64_t offset)
{
    struct byte_reader section = read_section(elf, ".debug_line", ".zdebug_line");
    byte_reader_take(&section, offset);
    uint64_t size = byte_reader_read_number(&section, 4);
    struct header_reader header = {.offset_size = size == UINT32_MAX ? 8 : 4};
    if (size == UINT32_MAX)
        size = byte_reader_read_number(&section, 8);
    struct byte_reader contribution = byte_reader_take(&section, size);
    unsigned version = byte_reader_read_number(&contribution, 2);
    if (version < 2 || version > 5)
        return;
    byte_reader_take(&contribution, version == 5 ? 2 : 0); /* The sizes of an address and a segment selector. */
    header.bytes = byte_reader_take(&contribution, byte_reader_read_number(&contribution, header.offset_size));
    table->program = contribution;
    table->instruction_size = byte_reader_read_byte(&header.bytes);
    byte_reader_take(&header.bytes, version >= 4); /* maximum_operations_per_instruction. */
    table->default_is_stmt = byte_reader_read_byte(&header.bytes);
    table->line_base = (int8_t)byte_reader_read_byte(&header.bytes);
    table->line_range = byte_reader_read_byte(&header.bytes);
    table->opcode_base = byte_reader_read_byte(&header.bytes);
    table->operand_counts = byte_reader_take(&header.bytes, table->opcode_base - 1);
    if (version < 5) {
        read_legacy_file_lists(&header.bytes, table);
        return;
    }
    header.strings = read_section(elf, ".debug_str", ".zdebug_str");
    header.line_strings = read_section(elf, ".debug_line_str", ".zdebug_line_str");
    read_dwarf5_file_list(&header, &table->directories);
    read_dwarf5_file_list(&header, &table->files);
}

struct line_table *line_table_create(Dwarf_Die *compile_unit)
{
    struct line_table *table = xcalloc(1, sizeof(*table));
    table->build_directory = die_get_string(compile_unit, DW_AT_comp_dir) ?: "";
    Dwarf_Attribute attribute;
    Dwarf_Word offset;
    if (dwarf_formudata(dwarf_attr(compile_unit, DW_AT_stmt_list, &attribute), &offset) == 0)
        read_header(table, dwarf_getelf(dwarf_cu_getdwarf(compile_unit->cu)), offset);
    return table;
}

void line_table_destroy(struct line_table *table)
{
    ARRAY_FOR_EACH (file, table->files)
        free(file->path);
    free(table->files.items);
    free(table->directories.items);
    free(table->rows.items);
    free(table->statements.items);
    free(table->sequences.items);
    free(table);
}

struct line_state {
    struct line_table *table;
    const struct live_code *code;
    struct byte_reader program;
    uint64_t address;
    struct line_row row;
    struct line_sequence sequence;
    bool is_stmt, with_statements;
};

static void begin_sequence(struct line_state *state)
{
    state->address = 0;
    state->row = (struct line_row){.file = 1, .line = 1};
    state->sequence = (struct line_sequence){.first_row = state->table->rows.count,
                                             .first_statement = state->table->statements.count};
    state->is_stmt = state->table->default_is_stmt;
}

/* Of several rows for one address, the last describes the instruction. */
static void add_row(struct line_state *state)
{
    struct line_table *table = state->table;
    bool first = table->rows.count == state->sequence.first_row;
    if (first) {
        state->sequence.start = state->address;
        state->sequence.first_line = state->row.line;
    }
    state->row.offset = state->address - state->sequence.start;
    state->row.view = 0;
    if (!first && table->rows.items[table->rows.count - 1].offset == state->row.offset)
        state->row.view = table->rows.items[--table->rows.count].view + 1;
    ARRAY_PUSH(table->rows, state->row);
    if (state->with_statements && state->is_stmt)
        ARRAY_PUSH(table->statements, state->row);
    discriminator_observe(&table->discriminators, state->row.discriminator);
    state->row.discriminator = 0;
}

static void end_sequence(struct line_state *state)
{
    struct line_table *table = state->table;
    struct line_sequence *sequence = &state->sequence;
    sequence->end = state->address;
    sequence->row_count = table->rows.count - sequence->first_row;
    sequence->statement_count = table->statements.count - sequence->first_statement;
    if (sequence->row_count && live_code_contains(state->code, sequence->start, sequence->end))
        ARRAY_PUSH(table->sequences, *sequence);
    else
        table->rows.count = sequence->first_row;
    begin_sequence(state);
}

static void run_extended_opcode(struct line_state *state)
{
    struct byte_reader operands = byte_reader_take(&state->program, byte_reader_read_unsigned(&state->program));
    uint8_t opcode = byte_reader_read_byte(&operands);
    if (opcode == DW_LNE_end_sequence)
        end_sequence(state);
    else if (opcode == DW_LNE_set_address)
        state->address = byte_reader_read_number(&operands, operands.end - operands.next);
    else if (opcode == DW_LNE_set_discriminator)
        state->row.discriminator = byte_reader_read_unsigned(&operands);
}

static void advance_address(struct line_state *state, uint64_t instruction_count)
{
    state->address += instruction_count * state->table->instruction_size;
}

static void skip_operands(struct line_state *state, uint8_t opcode)
{
    struct byte_reader counts = state->table->operand_counts;
    byte_reader_take(&counts, opcode - 1);
    for (unsigned left = byte_reader_read_byte(&counts); left; left--)
        byte_reader_read_unsigned(&state->program);
}

static void run_standard_opcode(struct line_state *state, uint8_t opcode)
{
    switch (opcode) {
    case DW_LNS_copy:
        add_row(state);
        break;
    case DW_LNS_advance_pc:
        advance_address(state, byte_reader_read_unsigned(&state->program));
        break;
    case DW_LNS_advance_line:
        state->row.line += byte_reader_read_leb128(&state->program, true);
        break;
    case DW_LNS_set_file:
        state->row.file = (uint32_t)fmin(byte_reader_read_unsigned(&state->program), UINT16_MAX);
        break;
    case DW_LNS_set_column:
        state->row.column = byte_reader_read_unsigned(&state->program);
        break;
    case DW_LNS_negate_stmt:
        state->is_stmt = !state->is_stmt;
        break;
    case DW_LNS_const_add_pc:
        advance_address(state, (UINT8_MAX - state->table->opcode_base) / state->table->line_range);
        break;
    case DW_LNS_fixed_advance_pc:
        state->address += byte_reader_read_number(&state->program, 2);
        break;
    default:
        skip_operands(state, opcode);
    }
}

static int compare_sequences(const void *left_sequence, const void *right_sequence)
{
    const struct line_sequence *left = left_sequence, *right = right_sequence;
    return COMPARE(left->start, right->start) ?: COMPARE(right->first_row, left->first_row);
}

void line_table_read_rows(struct line_table *table, const struct live_code *code, bool with_statements)
{
    struct line_state state = {
        .table = table, .code = code, .program = table->program, .with_statements = with_statements};
    table->rows.count = table->statements.count = table->sequences.count = 0;
    begin_sequence(&state);
    while (table->line_range && !byte_reader_is_done(&state.program)) {
        uint8_t opcode = byte_reader_read_byte(&state.program);
        if (opcode >= table->opcode_base) {
            unsigned special = opcode - table->opcode_base;
            advance_address(&state, special / table->line_range);
            state.row.line += table->line_base + special % table->line_range;
            add_row(&state);
        } else if (opcode) {
            run_standard_opcode(&state, opcode);
        } else {
            run_extended_opcode(&state);
        }
    }
    ARRAY_SORT(table->sequences, compare_sequences);
}

static const struct line_sequence *find_sequence(const struct line_table *table, uint64_t address,
                                                 uint32_t function_line)
{
    const struct line_sequence *sequences = table->sequences.items, *best = NULL;
    size_t count = COUNT_WHILE(table->sequences.count, i, sequences[i].start <= address);
    for (size_t i = count; i-- && sequences[i].start == sequences[count - 1].start;)
        if (address < sequences[i].end &&
            (!best || sequences[i].first_line - function_line < best->first_line - function_line))
            best = &sequences[i];
    return best;
}

const struct line_row *line_table_find(const struct line_table *table, uint64_t address, uint32_t function_line)
{
    const struct line_sequence *sequence = find_sequence(table, address, function_line);
    if (!sequence)
        return NULL;
    const struct line_row *rows = &table->rows.items[sequence->first_row];
    return &rows[COUNT_WHILE(sequence->row_count, i, rows[i].offset <= address - sequence->start) - 1];
}

const struct line_row *line_table_find_statements(const struct line_table *table, uint64_t address,
                                                  uint32_t function_line, size_t *count)
{
    const struct line_sequence *sequence = find_sequence(table, address, function_line);
    *count = 0;
    if (!sequence || !sequence->statement_count)
        return NULL;
    const struct line_row *rows = &table->statements.items[sequence->first_statement];
    uint64_t offset = address - sequence->start;
    size_t before = COUNT_WHILE(sequence->statement_count, i, rows[i].offset < offset);
    while (before + *count < sequence->statement_count && rows[before + *count].offset == offset)
        ++*count;
    return rows + before;
}

struct discriminator_features line_table_get_discriminators(const struct line_table *table)
{
    return table->discriminators;
}

static char *join_path(const char *directory, const char *name)
{
    return *name == '/' || !*directory ? xstrdup(name) : concat(directory, "/", name, NULL);
}

const char *line_table_get_file(struct line_table *table, uint64_t index)
{
    if (index >= table->files.count || !*table->files.items[index].name)
        return "";
    struct line_file *file = &table->files.items[index];
    if (!file->path) {
        /* Directory 0 is the build directory itself. */
        bool has_directory = file->directory && file->directory < table->directories.count;
        AUTO_FREE char *relative =
            join_path(has_directory ? table->directories.items[file->directory].name : "", file->name);
        file->path = join_path(*table->build_directory || !table->directories.count ? table->build_directory
                                                                                    : table->directories.items[0].name,
                               relative);
    }
    return file->path;
}
