/* Reads the callees of a function from its DW_TAG_call_site DIEs, which compilers emit for optimized code. */
#pragma once

#include <elfutils/libdw.h>

#include "util/container/array.h"

struct call_site {
    uint64_t address; /* The address of any byte of the call instruction. */
    const char *callee;
};

/* `AUTO_FREE struct call_sites` frees it. */
struct call_sites {
    struct call_site *items;
    size_t count, capacity;
};

/* Sorted by address. If the linker discarded the addresses of `subprogram`, only the callees are valid. */
struct call_sites call_sites_read(Dwarf_Die *subprogram);

/* Returns the linkage name of the callee of the instruction of `size` bytes at `address`, or NULL. */
const char *call_sites_find_callee(const struct call_sites *sites, uint64_t address, uint32_t size);
