/* Lists the address range of each FDE (frame description entry) in a binary's CFI (call frame information). libdw
 * can look up an address in the CFI, but cannot enumerate the ranges. */
#pragma once

#include <elfutils/libdw.h>

#include "binary/elf/elf_file.h"

struct fde_range {
    uint64_t start, end; /* Link-time addresses. */
    Dwarf_CFI *cfi;
};

/* Sorted by `start`. Ranges may overlap. */
struct fde_ranges {
    struct fde_range *items;
    size_t count, capacity;
    Dwarf_CFI *eh_frame_cfi;
    Dwarf *debug;
};

/* Reads .eh_frame and .debug_frame. Skips missing sections and corrupt entries. */
void fde_ranges_init(struct fde_ranges *ranges, const struct elf_file *file);
/* Unless a .debug_frame has been read, adds that of `source`, a debug file of `file` that must outlive `ranges`. */
void fde_ranges_add_debug_frame(struct fde_ranges *ranges, const struct elf_file *file, const struct elf_file *source);
void fde_ranges_deinit(struct fde_ranges *ranges);
