/* The unwind table of one file: its CFI (call frame information) in the compact form that user space builds and the
 * BPF unwinder reads. An array of 32-bit words holds a header, the pages, the rows and the rules, in that order.
 *
 * A page covers 1 KiB of the file and holds the index of its first row; a sentinel page ends the list. A row holds
 * an offset in its page and the index of the rule that applies until the next row. Row 0 is the default. */
#pragma once

#include <linux/types.h>

#define UNWIND_PAGE_SHIFT 10
#define UNWIND_PAGE_MASK ((1U << UNWIND_PAGE_SHIFT) - 1)

#define UNWIND_RULE_LIMIT (1U << (32 - UNWIND_PAGE_SHIFT))
#define UNWIND_ROW(offset, rule) ((rule) << UNWIND_PAGE_SHIFT | ((offset)&UNWIND_PAGE_MASK))

/* `rows` and `rules` are offsets in words from the start of the header. */
struct unwind_header {
    __u32 first_page;
    __u32 page_count;
    __u32 rows;
    __u32 rules;
    /* If not 0, the file offset of an interpreter loop that jumps to JIT code, which then runs in the loop's frame. */
    __u32 interpreter_offset;
};

/* Base registers. Three are restored in every frame; the others are known only in the sampled frame. */
enum {
    UNWIND_UNDEFINED,
    UNWIND_CFA, /* The canonical frame address: the caller's stack pointer. */
    UNWIND_STACK_POINTER,
    UNWIND_FRAME_POINTER,
    /* On x86-64, rbx, on which the dynamic linker's lazy binding bases its CFA. On AArch64, the link register, which
     * holds the return address of a leaf function that a signal interrupted. */
    UNWIND_AUXILIARY,
    UNWIND_DWARF_REGISTER_0, /* DWARF register N is this value + N. */
    UNWIND_REGISTERS = 64,
};

/* `base` + `offset`; with `load`, the word at that address plus `addend`. */
struct unwind_value {
    __s32 offset;
    __u8 base;
    __u8 load;
    __s16 addend;
};

enum unwind_kind {
    UNWIND_MISSING,
    UNWIND_CALL,
    UNWIND_SIGNAL, /* The caller was interrupted, so its address is not a return address. */
    UNWIND_ROOT,
    /* The remaining kinds are for code without CFI. The unwinder validates their results. */
    UNWIND_INFERRED,         /* Derived from the instructions. */
    UNWIND_BY_FRAME_POINTER, /* The same, with a CFA that is based on the frame pointer. */
    /* Go code that has switched to the system stack. `auxiliary` is the address of a pointer to the goroutine, and the
     * other values are based on the stack pointer that it has saved. */
    UNWIND_GOROUTINE,
};

struct unwind_rule {
    __u32 kind;
    struct unwind_value cfa, return_address, frame_pointer, auxiliary;
};

/* The rule of a frame whose CFA is `base` + `offset`. The `slot` arguments are distances below the CFA, or 0 if the
 * value is still in its register. Only AArch64 has a return address in a register. */
static inline __attribute__((always_inline)) struct unwind_rule
unwind_make_rule(__u32 kind, __u8 base, __s32 offset, __s32 return_address_slot, __s32 frame_pointer_slot)
{
    struct unwind_rule rule = {.kind = kind,
                               .cfa = {.offset = offset, .base = base},
                               .return_address = {.base = UNWIND_AUXILIARY},
                               .frame_pointer = {.base = UNWIND_FRAME_POINTER}};
    if (return_address_slot)
        rule.return_address = (struct unwind_value){.offset = -return_address_slot, .base = UNWIND_CFA, .load = 1};
    if (frame_pointer_slot)
        rule.frame_pointer = (struct unwind_value){.offset = -frame_pointer_slot, .base = UNWIND_CFA, .load = 1};
    return rule;
}

_Static_assert(sizeof(struct unwind_header) == 20, "no padding");
_Static_assert(sizeof(struct unwind_rule) == 36, "no padding");
