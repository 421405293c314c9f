#include "binary/kernel/kernel_module.h"

#include <endian.h>
#include <sys/param.h>

enum {
    IMPORT_SIZE = 4,                 /* The alignment of an AArch64 branch target. */
    BRANCH_OFFSET_MASK = 0x03ffffff, /* Of AArch64's B and BL, in instructions. */
};

static bool is_permanent_text(Elf *elf, const GElf_Shdr *header)
{
    size_t names;
    const char *name = elf_getshdrstrndx(elf, &names) ? NULL : elf_strptr(elf, names, header->sh_name);
    return (header->sh_flags & SHF_EXECINSTR) && name && strncmp(name, ".init", strlen(".init")) != 0;
}

/* Gives consecutive addresses from `address` to the sections of one group, and returns their end. The kernel's
 * layout_sections() also begins with the permanent text, in the order of the section headers. */
static uint64_t assign_addresses(struct elf_file *file, uint64_t address, bool selects_permanent_text)
{
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
        if (!gelf_getshdr(section, &header) || !(header.sh_flags & SHF_ALLOC) || header.sh_size > UINT32_MAX ||
            header.sh_addralign > UINT32_MAX || is_permanent_text(file->elf, &header) != selects_permanent_text)
            continue;
        header.sh_addr = roundup(address, header.sh_addralign ?: 1);
        address = header.sh_addr + header.sh_size;
        gelf_update_shdr(section, &header);
        if ((header.sh_flags & SHF_EXECINSTR) && header.sh_type != SHT_NOBITS)
            ARRAY_PUSH(file->segments, (struct elf_segment){header.sh_offset, header.sh_addr, header.sh_size});
    }
    return address;
}

/* Undefined symbols move to a new section at `import_address`. */
static void relocate_symbols(Elf *elf, Elf_Data *symbols, uint64_t import_address)
{
    Elf_Scn *imports = elf_newscn(elf);
    GElf_Shdr import_header = {.sh_type = SHT_NOBITS, .sh_flags = SHF_EXECINSTR, .sh_addr = import_address};
    GElf_Sym symbol;
    for (int index = 1; gelf_getsym(symbols, index, &symbol); index++) {
        GElf_Shdr header;
        if (symbol.st_shndx == SHN_UNDEF) {
            symbol = (GElf_Sym){symbol.st_name, GELF_ST_INFO(STB_GLOBAL, STT_FUNC), .st_shndx = elf_ndxscn(imports),
                                .st_value = import_address + import_header.sh_size, .st_size = IMPORT_SIZE};
            import_header.sh_size += IMPORT_SIZE;
        } else if (symbol.st_shndx < SHN_LORESERVE && gelf_getshdr(elf_getscn(elf, symbol.st_shndx), &header)) {
            symbol.st_value += header.sh_addr;
        }
        gelf_update_sym(symbols, index, &symbol);
    }
    gelf_update_shdr(imports, &import_header);
}

static void store_field(Elf_Data *data, uint64_t offset, uint64_t value, size_t size)
{
    value = htole64(value);
    if (offset <= data->d_size && size <= data->d_size - offset)
        memcpy((char *)data->d_buf + offset, &value, size);
}

static void relocate_aarch64_branch(Elf_Data *data, uint64_t offset, uint64_t distance)
{
    uint32_t word;
    if (offset > data->d_size || sizeof(word) > data->d_size - offset)
        return;
    memcpy(&word, (const char *)data->d_buf + offset, sizeof(word));
    store_field(data, offset, (le32toh(word) & ~BRANCH_OFFSET_MASK) | (distance / sizeof(word) & BRANCH_OFFSET_MASK),
                sizeof(word));
}

/* `value` is the symbol plus the addend, and `address` is that of the field. Other types only affect operands. */
static void apply_relocation(unsigned machine, const GElf_Rela *relocation, Elf_Data *data, uint64_t value,
                             uint64_t address)
{
    uint64_t type = GELF_R_TYPE(relocation->r_info), offset = relocation->r_offset;
    bool is_x86 = machine == EM_X86_64;
    if (type == (is_x86 ? R_X86_64_64 : R_AARCH64_ABS64))
        store_field(data, offset, value, sizeof(uint64_t));
    else if (type == (is_x86 ? R_X86_64_32 : R_AARCH64_ABS32))
        store_field(data, offset, value, sizeof(uint32_t));
    else if (is_x86 && (type == R_X86_64_PC32 || type == R_X86_64_PLT32))
        store_field(data, offset, value - address, sizeof(uint32_t));
    else if (!is_x86 && (type == R_AARCH64_CALL26 || type == R_AARCH64_JUMP26))
        relocate_aarch64_branch(data, offset, value - address);
}

static void apply_relocations(const struct elf_file *file, Elf_Scn *relocations, Elf_Scn *target, Elf_Data *symbols)
{
    GElf_Shdr header;
    if (!gelf_getshdr(target, &header) || header.sh_type != SHT_PROGBITS ||
        ((header.sh_flags & SHF_COMPRESSED) && elf_compress(target, 0, 0) < 0))
        return;
    Elf_Data *data = elf_getdata(target, NULL), *entries = elf_getdata(relocations, NULL);
    GElf_Rela relocation;
    GElf_Sym symbol;
    for (int index = 0; data && data->d_buf && gelf_getrela(entries, index, &relocation); index++)
        if (gelf_getsym(symbols, GELF_R_SYM(relocation.r_info), &symbol))
            apply_relocation(file->header.e_machine, &relocation, data, symbol.st_value + relocation.r_addend,
                             header.sh_addr + relocation.r_offset);
}

struct error *kernel_module_link(struct elf_file *file, int descriptor)
{
    GElf_Ehdr file_header = file->header;
    if (file_header.e_machine != EM_X86_64 && file_header.e_machine != EM_AARCH64)
        return error_create("cannot link a kernel module for ELF machine %u", file_header.e_machine);
    elf_file_deinit(file);
    *file = (struct elf_file){.elf = elf_begin(descriptor, ELF_C_READ_MMAP_PRIVATE, NULL), .header = file_header};
    Elf_Data *symbols = elf_getdata(elf_file_find_section(file, ".symtab"), NULL);
    if (!symbols)
        return error_create("the kernel module has no symbol table");
    uint64_t end = assign_addresses(file, assign_addresses(file, KERNEL_MODULE_BASE, true), false);
    relocate_symbols(file->elf, symbols, roundup(end, IMPORT_SIZE));
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));)
        if (gelf_getshdr(section, &header) && header.sh_type == SHT_RELA)
            apply_relocations(file, section, elf_getscn(file->elf, header.sh_info), symbols);
    return NULL;
}
