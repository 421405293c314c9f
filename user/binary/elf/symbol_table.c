#include "binary/elf/symbol_table.h"

#include "binary/elf/dynamic.h"

struct symbol_table symbol_table_open(const struct elf_file *file, Elf_Scn *section)
{
    GElf_Shdr header;
    if (!gelf_getshdr(section, &header))
        return (struct symbol_table){0};
    return (struct symbol_table){file, elf_getdata(section, NULL), .string_section_index = header.sh_link};
}

struct symbol_table symbol_table_find(const struct elf_file *file, unsigned type)
{
    if (file && type == SHT_DYNSYM && !elf_file_has_sections(file))
        return dynamic_open_symbol_table(file);
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; file && (section = elf_nextscn(file->elf, section));)
        if (gelf_getshdr(section, &header) && header.sh_type == type)
            return symbol_table_open(file, section);
    return (struct symbol_table){0};
}

static const char *get_name(const struct symbol_table *table, size_t offset)
{
    if (table->names.data)
        return offset < table->names.size ? table->names.data + offset : "";
    return elf_strptr(table->file->elf, table->string_section_index, offset) ?: "";
}

bool symbol_table_read_entry(const struct symbol_table *table, size_t index, struct symbol_table_entry *entry)
{
    GElf_Sym symbol;
    if (!gelf_getsym(table->data, index, &symbol))
        return false;
    Elf *elf = table->file->elf;
    uint64_t thumb_bit = table->file->header.e_machine == EM_ARM;
    *entry = (struct symbol_table_entry){.name = get_name(table, symbol.st_name),
                                         .value = symbol.st_value,
                                         .size = symbol.st_size,
                                         .address = symbol.st_value & ~thumb_bit,
                                         .type = GELF_ST_TYPE(symbol.st_info),
                                         .is_local = GELF_ST_BIND(symbol.st_info) == STB_LOCAL,
                                         .is_defined = symbol.st_shndx != SHN_UNDEF};
    gelf_getshdr(elf_getscn(elf, symbol.st_shndx), &entry->section);
    ARRAY_FOR_EACH (segment, table->file->segments)
        if (table->names.data && entry->is_defined && entry->address - segment->address < segment->size)
            entry->section =
                (GElf_Shdr){.sh_flags = SHF_EXECINSTR, .sh_addr = segment->address, .sh_size = segment->size};
    return true;
}
