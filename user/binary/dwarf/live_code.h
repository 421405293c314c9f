/* Distinguishes live code from code that the linker discarded (--gc-sections, COMDAT). The DWARF ranges of discarded
 * code are relocated to a tombstone address of 0 or 1, from where they may overlap live code. */
#pragma once

#include "binary/elf/symbols.h"
#include "util/container/range_map.h"

struct live_code {
    struct range_map sections;
    const struct symbols *symbols;
};

void live_code_init(struct live_code *code, Elf *elf, const struct symbols *symbols);
void live_code_deinit(struct live_code *code);
bool live_code_contains(const struct live_code *code, uint64_t start, uint64_t end);

/* Maps the live address ranges of `die` to `value` in `map`. Returns whether there are any. */
bool live_code_add_die_ranges(const struct live_code *code, Dwarf_Die *die, struct range_map *map, uint32_t value);
