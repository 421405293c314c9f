/* Instruction decoding and disassembly: an architecture-independent view of machine code, for building CFGs. */
#pragma once

#include "binary/elf/symbols.h"

#define INSTRUCTION_NO_TARGET UINT64_MAX /* The target of a conditional return, which is decoded as a jump. */

#define FUNCTION_MEBIBYTES_LIMIT 64 /* Analysis uses about 100 bytes of memory per instruction. */

enum instruction_kind {
    INSTRUCTION_PLAIN,
    INSTRUCTION_NOP,
    INSTRUCTION_TRAP, /* Has no successor. Also stands for data and undecodable bytes. */
    INSTRUCTION_CALL,
    INSTRUCTION_INDIRECT_CALL,
    INSTRUCTION_CONDITIONAL_JUMP,
    INSTRUCTION_JUMP,
    INSTRUCTION_INDIRECT_JUMP,
    INSTRUCTION_RETURN,
};

struct instruction {
    uint64_t address;
    /* The target of a direct branch. Otherwise a referenced address that may be a jump table, or 0. */
    uint64_t target;
    uint8_t size;
    bool may_stall;     /* A division, or a memory access outside the stack. */
    bool in_jump_table; /* An entry, pointing to `target`, of a jump table embedded in code. */
    uint8_t mode;       /* Decoder state that disassemble() needs. */
    /* A hash of the operation and its constant, which register allocation and block layout do not change. 0 for
     * branches and plain moves. */
    uint16_t signature;
    enum instruction_kind kind : 8;
};

struct instruction_list {
    struct instruction *items;
    size_t count, capacity;
};

struct instruction_source {
    const uint8_t *bytes;
    uint64_t address, size;
    const struct elf_file *file;
    const struct symbols *symbols;
};

/* An entry's target is `base` + (value << `shift`). If `base` is 0, entries are absolute addresses. */
struct jump_table_layout {
    uint64_t address, base;
    uint32_t count; /* The number of entries, or 0 if unknown. */
    uint8_t width;  /* Bytes per entry; 0 if `address` only marks the start of another object. */
    uint8_t shift;
    bool is_signed;
};

struct jump_table_layouts {
    struct jump_table_layout *items;
    size_t count, capacity;
};

struct instruction_set {
    void (*decode)(const struct instruction_source *code, struct instruction_list *list);
    uint32_t relative_relocation; /* R_*_RELATIVE */
    /* Returns the disassembly of `instruction`, whose bytes are at `code`, or NULL if it is invalid. Branch targets
     * are absolute and hexadecimal. The caller frees the string. This member is NULL in a build without Capstone. */
    char *(*disassemble)(const uint8_t *code, const struct instruction *instruction);
    /* Appends to `layouts` the jump table of each indirect jump in `list`, and sets the jump's `target` to the
     * table. NULL for architectures whose tables can be recognized from their entries. */
    void (*find_jump_tables)(const struct elf_file *file, struct instruction_list *list, uint64_t entry,
                             struct jump_table_layouts *layouts);
};

extern const struct instruction_set instruction_set_x86_64, instruction_set_aarch64, instruction_set_arm;

/* Fails for an architecture that has no decoder. */
struct error *instruction_set_find(const struct elf_file *file, const struct instruction_set **set);

static inline bool function_is_too_large(const struct symbol *function)
{
    return function->size > (uint64_t)FUNCTION_MEBIBYTES_LIMIT << 20;
}

/* Appends contiguous instructions that cover `function` to `list`. Returns false if `file` has no code for
 * `function`, or the function is too large. */
bool instruction_set_decode(const struct instruction_set *set, const struct elf_file *file,
                            const struct symbols *symbols, const struct symbol *function,
                            struct instruction_list *list);

/* Multiplicative hashing. Never returns 0. */
static inline uint16_t instruction_hash_signature(uint64_t value)
{
    return value * UINT64_C(0x9e3779b97f4a7c15) >> 48 ?: 1;
}

/* Returns whether the `branches` event counts `instruction`. */
static inline bool instruction_is_branch(const struct instruction *instruction)
{
    return instruction->kind >= INSTRUCTION_CALL;
}

static inline bool instruction_can_fall_through(const struct instruction *instruction)
{
    return instruction->kind != INSTRUCTION_TRAP && instruction->kind < INSTRUCTION_JUMP;
}

static inline bool instruction_is_call(const struct instruction *instruction)
{
    return instruction->kind == INSTRUCTION_CALL || instruction->kind == INSTRUCTION_INDIRECT_CALL;
}

static inline bool instruction_is_direct(const struct instruction *instruction)
{
    return instruction->kind == INSTRUCTION_CALL || instruction->kind == INSTRUCTION_JUMP ||
           instruction->kind == INSTRUCTION_CONDITIONAL_JUMP;
}

/* Returns the instruction that contains `address`, or NULL. `list` must be sorted by address. */
const struct instruction *instruction_list_find(const struct instruction_list *list, uint64_t address);
