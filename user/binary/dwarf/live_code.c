#include "binary/dwarf/live_code.h"

void live_code_init(struct live_code *code, Elf *elf, const struct symbols *symbols)
{
    *code = (struct live_code){.symbols = symbols};
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
        if (gelf_getshdr(section, &header) && (header.sh_flags & SHF_EXECINSTR))
            range_map_add(&code->sections, header.sh_addr, header.sh_addr + header.sh_size, 0);
    range_map_finish(&code->sections, RANGE_FIRST_WINS);
}

void live_code_deinit(struct live_code *code)
{
    range_map_deinit(&code->sections);
}

bool live_code_contains(const struct live_code *code, uint64_t start, uint64_t end)
{
    if (start >= end || range_map_find(&code->sections, start) == RANGE_MAP_NONE)
        return false;
    if (start > 1)
        return true;
    /* Firmware has live code at address 0. Its ranges begin and end with functions of the symbol table. */
    const struct symbol *last = symbols_find(code->symbols, end - 1);
    return start == 0 && symbols_find(code->symbols, 0) && last && last->address + last->size == end;
}

bool live_code_add_die_ranges(const struct live_code *code, Dwarf_Die *die, struct range_map *map, uint32_t value)
{
    size_t previous_count = map->added.count;
    Dwarf_Addr base, start, end;
    for (ptrdiff_t offset = 0; (offset = dwarf_ranges(die, offset, &base, &start, &end)) > 0;)
        if (live_code_contains(code, start, end))
            range_map_add(map, start, end, value);
    return map->added.count > previous_count;
}
