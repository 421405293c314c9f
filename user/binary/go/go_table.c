#include "binary/go/go_table.h"

#include <sys/param.h>

#include "binary/arch/abi.h"
#include "binary/arch/instructions.h"
#include "binary/elf/dynamic.h"
#include "binary/toolchain.h"

enum {
    POINTER_SIZE = 8,
    MODULE_TEXT_START = 176,         /* The offset of `text` in the runtime's struct moduledata. */
    MODULE_TYPES_START = 296,        /* Of `types`, since Go 1.20. */
    GO_1_27_MODULE_DATA_START = 344, /* Of `gofunc`. */
    PCDATA_INLINE_INDEXES = 2,       /* PCDATA_InlTreeIndex */
    FUNCDATA_INLINE_TREE = 3,        /* FUNCDATA_InlTree */
};

static const struct format_layout {
    uint32_t magic;
    unsigned offset_size;       /* Of code offsets, of offsets of a struct _func, and of funcdata. */
    unsigned module_data_start; /* The offset of `gofunc` in struct moduledata. */
} layouts[] = {
    [GO_1_16] = {0xfffffffa, sizeof(uint64_t), 0},
    [GO_1_18] = {0xfffffff0, sizeof(uint32_t), 304},
    [GO_1_20] = {0xfffffff1, sizeof(uint32_t), 320},
};

static struct byte_reader skip_bytes(struct byte_reader reader, uint64_t size)
{
    byte_reader_take(&reader, size);
    return reader;
}

static uint64_t read_number_at(struct byte_reader reader, uint64_t offset, size_t size)
{
    reader = skip_bytes(reader, offset);
    return byte_reader_read_number(&reader, size);
}

/* Reads the runtime's struct pcHeader from `bytes`, which extend to the end of its segment. */
static bool read_header(struct go_table *table, struct byte_reader bytes)
{
    struct byte_reader header = bytes;
    uint64_t magic = byte_reader_read_number(&header, 6); /* With two bytes of padding. */
    for (table->format = 0; layouts[table->format].magic != magic;)
        if (++table->format == ARRAY_SIZE(layouts))
            return false;
    table->min_instruction_size = byte_reader_read_byte(&header);
    if (byte_reader_read_byte(&header) != POINTER_SIZE)
        return false;
    table->function_count = byte_reader_read_number(&header, POINTER_SIZE);
    /* The file count, and a text address that is 0 since Go 1.26. */
    byte_reader_take(&header, table->format == GO_1_16 ? POINTER_SIZE : 2 * POINTER_SIZE);
    struct byte_reader *parts[] = {&table->names, &table->unit_files, &table->file_names, &table->value_tables,
                                   &table->functions};
    for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
        *parts[i] = skip_bytes(bytes, byte_reader_read_number(&header, POINTER_SIZE));
    return table->function_count < (uint64_t)(table->functions.end - table->functions.next) / POINTER_SIZE;
}

struct pointer_reader {
    const struct elf_file *file;
    Elf_Data *relocations;
    unsigned relative_type;
};

static uint64_t read_pointer(const struct pointer_reader *reader, uint64_t address)
{
    struct byte_reader bytes = elf_file_read_from(reader->file, address);
    return byte_reader_read_number(&bytes, POINTER_SIZE)
               ?: dynamic_find_addend(reader->relocations, reader->relative_type, address);
}

/* Go 1.27 moved `gofunc` but kept the magic number. `types` is then followed by the size of a part of them and by their
 * end address; in earlier releases, by their end address and by `rodata`. */
static unsigned find_data_start_offset(const struct pointer_reader *reader, uint64_t module, enum go_format format)
{
    uint64_t address = module + MODULE_TYPES_START;
    uint64_t start = read_pointer(reader, address), size = read_pointer(reader, address + POINTER_SIZE),
             end = read_pointer(reader, address + 2 * POINTER_SIZE);
    bool is_go_1_27 = format == GO_1_20 && start < end && size <= end - start;
    return is_go_1_27 ? GO_1_27_MODULE_DATA_START : layouts[format].module_data_start;
}

/* The runtime's struct moduledata begins with the addresses of the header and of the names. */
static bool read_module(struct go_table *table, const struct pointer_reader *reader, uint64_t address)
{
    uint64_t header = read_pointer(reader, address);
    struct byte_reader bytes = elf_file_read_from(table->file, header);
    if (!header || !read_header(table, bytes) ||
        read_pointer(reader, address + POINTER_SIZE) != header + (table->names.next - bytes.next))
        return false;
    if (table->format != GO_1_16) {
        table->text_start = read_pointer(reader, address + MODULE_TEXT_START);
        table->data_start = read_pointer(reader, address + find_data_start_offset(reader, address, table->format));
    }
    return true;
}

/* The function table has pairs of offsets: of the code, and of the struct _func. A last code offset ends it. */
static uint64_t read_function_start(const struct go_table *table, uint64_t index)
{
    unsigned size = layouts[table->format].offset_size;
    return table->text_start + read_number_at(table->functions, 2 * index * size, size);
}

/* Ends `strings` after their last NUL, so that a lookup need not search for one. */
static void trim_strings(struct byte_reader *strings)
{
    const uint8_t *last_nul = memrchr(strings->next, 0, strings->end - strings->next);
    strings->end = last_nul ? last_nul + 1 : strings->next;
}

/* Functions after the first that is out of order could overlap others. */
static void drop_malformed_parts(struct go_table *table)
{
    trim_strings(&table->names);
    trim_strings(&table->file_names);
    for (uint64_t index = 0; index < table->function_count; index++)
        if (read_function_start(table, index) > read_function_start(table, index + 1))
            table->function_count = index;
}

/* Searches the writable data, since an external linker merges Go's sections with others. */
void go_table_init(struct go_table *table, const struct elf_file *file)
{
    *table = (struct go_table){.file = file};
    const struct instruction_set *set;
    AUTO_ERROR struct error *error = instruction_set_find(file, &set);
    if (error || !abi_find(file) || (elf_file_has_sections(file) && !toolchain_is_go(file)))
        return;
    struct pointer_reader reader = {file, dynamic_get_relocations(file), set->relative_relocation};
    size_t segment_count = 0;
    elf_getphdrnum(file->elf, &segment_count);
    uint64_t remaining = elf_file_get_image(file).size; /* Segments may overlap. */
    for (GElf_Phdr segment; segment_count-- && gelf_getphdr(file->elf, segment_count, &segment);) {
        if (segment.p_type != PT_LOAD || !(segment.p_flags & PF_W) || segment.p_filesz > remaining)
            continue;
        remaining -= segment.p_filesz;
        for (uint64_t offset = -segment.p_vaddr % POINTER_SIZE; offset < segment.p_filesz; offset += POINTER_SIZE) {
            if (read_module(table, &reader, segment.p_vaddr + offset)) {
                drop_malformed_parts(table);
                return;
            }
        }
    }
    *table = (struct go_table){.file = file};
}

/* `descriptor` follows the fixed members of a struct _func: `table_count` table offsets, then the funcdata. */
static void read_inline_tables(const struct go_table *table, struct byte_reader descriptor, uint32_t table_count,
                               unsigned data_count, struct go_function *function)
{
    if (table_count <= PCDATA_INLINE_INDEXES || data_count <= FUNCDATA_INLINE_TREE)
        return;
    function->inline_indexes = read_number_at(descriptor, PCDATA_INLINE_INDEXES * sizeof(uint32_t), sizeof(uint32_t));
    uint64_t size = layouts[table->format].offset_size;
    uint64_t data = roundup(descriptor.next - table->functions.next + table_count * sizeof(uint32_t), size);
    uint64_t offset = read_number_at(table->functions, data + FUNCDATA_INLINE_TREE * size, size);
    function->inline_tree = offset == UINT32_MAX ? 0 : table->data_start + offset;
}

bool go_table_read_function(const struct go_table *table, uint64_t index, struct go_function *function)
{
    if (index >= table->function_count)
        return false;
    unsigned size = layouts[table->format].offset_size;
    *function =
        (struct go_function){.start = read_function_start(table, index), .end = read_function_start(table, index + 1)};
    struct byte_reader descriptor =
        skip_bytes(table->functions, read_number_at(table->functions, (2 * index + 1) * size, size) + size);
    function->name = go_table_get_name(table, byte_reader_read_number(&descriptor, sizeof(uint32_t)));
    byte_reader_take(&descriptor, 2 * sizeof(uint32_t)); /* `args` and `deferreturn` */
    uint32_t table_count;
    uint32_t *members[] = {&function->frame_sizes, &function->files,      &function->lines,
                           &table_count,           &function->first_file, &function->start_line};
    for (size_t i = 0; i < ARRAY_SIZE(members) - (table->format < GO_1_20); i++)
        *members[i] = byte_reader_read_number(&descriptor, sizeof(uint32_t));
    /* `funcID`, `flag`, padding and `nfuncdata`. */
    struct byte_reader last_bytes = byte_reader_take(&descriptor, sizeof(uint32_t));
    function->flags = table->format == GO_1_16 ? GO_WRITES_STACK_POINTER : read_number_at(last_bytes, 1, 1);
    read_inline_tables(table, descriptor, table_count, read_number_at(last_bytes, 3, 1), function);
    return elf_file_get_code(table->file, function->start, function->end - function->start);
}

bool go_table_find_function(const struct go_table *table, uint64_t address, struct go_function *function)
{
    size_t count = COUNT_WHILE(table->function_count, i, read_function_start(table, i) <= address);
    return count && go_table_read_function(table, count - 1, function) && address < function->end;
}

static const char *get_string(struct byte_reader strings, uint32_t offset)
{
    return offset < strings.end - strings.next ? (const char *)strings.next + offset : "";
}

const char *go_table_get_name(const struct go_table *table, uint32_t name_offset)
{
    return get_string(table->names, name_offset);
}

const char *go_table_get_file(const struct go_table *table, const struct go_function *function, int32_t file_index)
{
    uint64_t index = (uint64_t)function->first_file + (uint32_t)file_index;
    uint32_t offset = read_number_at(table->unit_files, index * sizeof(uint32_t), sizeof(uint32_t));
    return file_index < 0 ? "" : get_string(table->file_names, offset);
}

struct go_value_iterator go_table_iterate_values(const struct go_table *table, const struct go_function *function,
                                                 uint32_t table_offset)
{
    return (struct go_value_iterator){skip_bytes(table->value_tables, table_offset ?: UINT64_MAX),
                                      .end = function->start, function->end, table->min_instruction_size, .value = -1};
}

/* A table has pairs of varints: the zigzag-encoded change of the value, and the length of the code with that value. A
 * change of 0 ends it, except in the first pair. Each pair advances the address, which bounds the time. */
bool go_table_next_value(struct go_value_iterator *iterator)
{
    uint32_t change = byte_reader_read_unsigned(&iterator->reader);
    uint64_t length = (uint64_t)(uint32_t)byte_reader_read_unsigned(&iterator->reader) * iterator->min_instruction_size;
    if ((!change && iterator->start) || !length || iterator->end == iterator->function_end)
        return false;
    iterator->value = (uint32_t)iterator->value + (-(change & 1) ^ change >> 1);
    iterator->start = iterator->end;
    iterator->end += MIN(length, iterator->function_end - iterator->start);
    return true;
}
