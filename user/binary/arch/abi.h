/* Per-architecture ABI details: DWARF register numbers, unwind rules for code without CFI (call frame information),
 * PLT stubs and GOT relocations. Every build supports every ABI, so that any host can read any binary. */
#pragma once

#include <elfutils/libdw.h>

#include "binary/elf/elf_file.h"
#include "stack_effect.h"
#include "unwind_table.h"

/* Each row's rule applies from its address to that of the next row. */
struct abi_unwind_rows {
    struct abi_unwind_row {
        uint64_t address;
        struct unwind_rule rule;
    } * items;
    size_t count, capacity;
};

enum abi_stub_kind {
    STUB_PLT,
    STUB_INIT,
    STUB_FINI,
    STUB_SECTION_COUNT = 6 /* The remaining sections contain only jumps. */
};

/* The inputs for unwinding a gap, which is an address range of code that no FDE covers. */
struct abi_gap_context {
    const struct elf_file *file;
    struct abi_stub_section {
        uint64_t start, end;
    } stubs[STUB_SECTION_COUNT];
};

struct abi {
    unsigned machine;

    /* DWARF register numbers. `auxiliary` is the register of UNWIND_AUXILIARY. */
    unsigned stack_pointer, frame_pointer, auxiliary, register_count;
    bool auxiliary_is_callee_saved;

    /* Corrects `rule`, read from the CFI at `address`, whose CFA expression is the `count` `operations`. Returns the
     * end address of the correction, or UINT64_MAX. */
    uint64_t (*amend_rule)(const Dwarf_Op *operations, size_t count, uint64_t address, struct unwind_rule *rule);

    void (*decode_effect)(struct code_bytes code, struct stack_effect *effect);
    unsigned call_push_size; /* The bytes that a call pushes. */

    /* Appends to `rows` the rules for the gap from `start` to `end`; none if the gap is padding. A row is
     * UNWIND_MISSING where the ABI knows no rule. */
    void (*add_gap_rows)(const struct abi_gap_context *context, uint64_t start, uint64_t end,
                         struct abi_unwind_rows *rows);

    /* Returns the GOT slot that the PLT stub at `address` jumps through, or 0 if there is no stub. Sets `size` to
     * the distance to the next possible stub. */
    uint64_t (*find_plt_got_slot)(const struct elf_file *file, uint64_t address, uint64_t section_end, uint64_t *size);

    /* The relocation types that fill GOT slots. */
    unsigned jump_slot_relocation, glob_dat_relocation, irelative_relocation;
};

extern const struct abi abi_x86_64, abi_aarch64;

/* Returns NULL for other architectures, and for 32-bit and big-endian files. */
const struct abi *abi_find(const struct elf_file *file);

void abi_gap_context_init(struct abi_gap_context *context, const struct elf_file *file);

/* Decodes the instruction at `code`, which has `size` bytes. */
struct stack_effect abi_decode_effect(const struct abi *abi, const uint8_t *code, uint64_t size);
