#include "binary/elf/plt.h"

#include "binary/arch/abi.h"
#include "binary/elf/symbol_table.h"
#include "util/container/hash_table.h"

struct got_slot {
    uint64_t address;

    size_t stub_index;
};

static void scan_section(const struct elf_file *file, const char *name, struct plt_stubs *stubs,
                         struct hash_table *slots)
{
    GElf_Shdr header;
    if (!gelf_getshdr(elf_file_find_section(file, name), &header) ||
        !elf_file_get_code(file, header.sh_addr, header.sh_size))
        return;
    uint64_t end = header.sh_addr + header.sh_size;
    for (uint64_t address = header.sh_addr, size; address < end; address += size) {
        uint64_t slot = abi_find(file)->find_plt_got_slot(file, address, end, &size);
        if (slot && size <= end - address) {
            ((struct got_slot *)hash_table_upsert(slots, &slot))->stub_index = stubs->count;
            ARRAY_PUSH(*stubs, (struct plt_stub){.address = address, .size = size});
        }
    }
}

static void name_stubs(const struct elf_file *file, Elf_Scn *section, struct plt_stubs *stubs,
                       const struct hash_table *slots)
{
    GElf_Shdr header;
    if (!gelf_getshdr(section, &header) || header.sh_type != SHT_RELA || !(header.sh_flags & SHF_ALLOC))
        return;
    const struct abi *abi = abi_find(file);
    Elf_Data *data = elf_getdata(section, NULL);
    struct symbol_table table = symbol_table_open(file, elf_getscn(file->elf, header.sh_link));
    struct symbol_table_entry symbol;
    GElf_Rela relocation;
    for (int i = 0; gelf_getrela(data, i, &relocation); i++) {
        unsigned type = GELF_R_TYPE(relocation.r_info);
        if (type != abi->jump_slot_relocation && type != abi->glob_dat_relocation && type != abi->irelative_relocation)
            continue;
        uint32_t slot = hash_table_find(slots, &relocation.r_offset);
        if (slot == HASH_TABLE_NONE)
            continue;
        struct plt_stub *stub = &stubs->items[((struct got_slot *)hash_table_at(slots, slot))->stub_index];
        if (type == abi->irelative_relocation)
            stub->resolver = relocation.r_addend;
        else if (symbol_table_read_entry(&table, GELF_R_SYM(relocation.r_info), &symbol))
            stub->name = symbol.name;
    }
}

struct plt_stubs plt_stubs_read(const struct elf_file *file)
{
    static const char *const sections[] = {".plt", ".plt.sec", ".plt.got", ".iplt"};
    struct plt_stubs stubs = {0};
    CLEANUP(hash_table_deinit) struct hash_table slots = HASH_TABLE_OF(struct got_slot, stub_index);
    for (size_t i = 0; abi_find(file) && i < ARRAY_SIZE(sections); i++)
        scan_section(file, sections[i], &stubs, &slots);
    for (Elf_Scn *section = NULL; stubs.count && (section = elf_nextscn(file->elf, section));)
        name_stubs(file, section, &stubs, &slots);
    return stubs;
}
