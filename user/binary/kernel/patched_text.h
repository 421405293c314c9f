/* Describes the code of a kernel image as it runs: what the kernel patches, and where it masks interrupts.
 * Parses untrusted input: call only in a worker. */
#pragma once

#include "binary/arch/instructions.h"
#include "util/container/hash_table.h"

enum interrupt_effect {
    INTERRUPTS_UNCHANGED,
    INTERRUPTS_DISABLED,
    INTERRUPTS_ENABLED, /* Or restored to a saved state. */
};

/* The tables map an address to the target of its static branch, to the role of its symbol, and to the one-byte
 * instruction that replaces its paravirtual call. */
struct patched_text {
    const struct elf_file *file;
    const struct instruction_set *set;
    struct hash_table static_branches, special_symbols, replacements;
    uint64_t feature_tests_start, feature_tests_size; /* The section .altinstr_aux. */
};

/* patched_text_deinit() also accepts a zeroed struct. */
void patched_text_init(struct patched_text *text, const struct elf_file *file, const struct symbols *symbols,
                       const struct instruction_set *set);
void patched_text_deinit(struct patched_text *text);

/* Gives `instruction` the kind and target that cover every state to which the kernel may patch it. */
void patched_text_patch_instruction(const struct patched_text *text, struct instruction *instruction);

/* Returns whether `instruction` is an x86 string instruction with a `rep` prefix. */
bool patched_text_is_repeated(const struct patched_text *text, const struct instruction *instruction);

/* For a call, returns the effect of the callee if it is a lock function. */
enum interrupt_effect patched_text_get_interrupt_effect(const struct patched_text *text,
                                                        const struct instruction *instruction);
