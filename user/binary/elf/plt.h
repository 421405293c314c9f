/* Finds and names PLT stubs, which no symbol table lists. Supports the ABIs of abi.h. */
#pragma once

#include "binary/elf/elf_file.h"

struct plt_stub {
    uint64_t address;
    uint64_t size;
    const char *name;  /* The callee, or NULL if an ifunc resolver selects the callee. */
    uint64_t resolver; /* The address of the ifunc resolver. */
};

struct plt_stubs {
    struct plt_stub *items;
    size_t count, capacity;
};

/* The caller frees `items`. `file` owns the names. */
struct plt_stubs plt_stubs_read(const struct elf_file *file);
