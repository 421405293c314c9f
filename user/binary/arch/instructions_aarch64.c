/* The AArch64 decoder. Reads the encodings directly, so CFGs do not depend on the extensions that Capstone supports. */
#include "binary/arch/instructions_aarch64.h"

#include "binary/arch/aarch64_word.h"

#define CONDITION_ALWAYS 14

static void decode_direct_branch(uint32_t word, struct instruction *instruction)
{
    int64_t displacement;
    if (word_matches(word, 0x7c000000, 0x14000000)) {
        instruction->kind = word_field(word, 31, 1) ? INSTRUCTION_CALL : INSTRUCTION_JUMP;
        displacement = word_signed_field(word, 0, 26);
    } else if (word_matches(word, 0xff000000, 0x54000000)) {
        instruction->kind = word_field(word, 0, 4) < CONDITION_ALWAYS ? INSTRUCTION_CONDITIONAL_JUMP : INSTRUCTION_JUMP;
        displacement = word_signed_field(word, 5, 19);
    } else if (word_matches(word, 0x7c000000, 0x34000000)) { /* cbz and tbz */
        instruction->kind = INSTRUCTION_CONDITIONAL_JUMP;
        displacement = word_signed_field(word, 5, word_field(word, 25, 1) ? 14 : 19);
    } else {
        return;
    }
    instruction->target = instruction->address + AARCH64_WORD * displacement;
}

static enum instruction_kind classify_instruction(uint32_t word)
{
    /* eret and ret, then blr and br; with or without pointer authentication. */
    if (word_matches(word, 0xfe9f0000, 0xd69f0000) || word_matches(word, 0xfe5f0000, 0xd65f0000))
        return INSTRUCTION_RETURN;
    if (word_matches(word, 0xfe1f0000, 0xd61f0000))
        return word_field(word, 21, 1) ? INSTRUCTION_INDIRECT_CALL : INSTRUCTION_INDIRECT_JUMP;
    if (word == AARCH64_NOP)
        return INSTRUCTION_NOP;
    /* udf and brk. hlt is not a trap: a debugger handles it and resumes. */
    return word_matches(word, 0xffff0000, 0) || word_matches(word, 0xffe0001f, 0xd4200000) ? INSTRUCTION_TRAP
                                                                                           : INSTRUCTION_PLAIN;
}

static bool may_stall(uint32_t word)
{
    bool divides = word_matches(word, 0x7fe0f800, 0x1ac00800);
    unsigned base = word_field(word, 5, 5);
    return divides || (word_matches(word, 0x0a000000, 0x08000000) && base != AARCH64_STACK_POINTER &&
                       base != AARCH64_FRAME_POINTER);
}

/* Data processing with an immediate, except adr and adrp. Bits 0 to 9 hold registers. */
static uint16_t compute_signature(uint32_t word)
{
    bool has_constant = word_matches(word, 0x1c000000, 0x10000000) && word_field(word, 24, 2);
    return has_constant ? instruction_hash_signature(word >> 10) : 0;
}

static void decode_function(const struct instruction_source *code, struct instruction_list *list)
{
    for (uint64_t offset = 0; offset < code->size;) {
        struct instruction instruction = {code->address + offset, .size = 1, .kind = INSTRUCTION_TRAP};
        if (instruction.address % AARCH64_WORD == 0 && code->size - offset >= AARCH64_WORD) {
            uint32_t word = word_load(code->bytes + offset);
            instruction.size = AARCH64_WORD;
            instruction.kind = classify_instruction(word);
            instruction.may_stall = may_stall(word);
            instruction.signature = compute_signature(word);
            decode_direct_branch(word, &instruction);
        }
        ARRAY_PUSH(*list, instruction);
        offset += instruction.size;
    }
}

const struct instruction_set instruction_set_aarch64 = {
    .decode = decode_function,
    .relative_relocation = R_AARCH64_RELATIVE,
#ifdef HAVE_CAPSTONE
    .disassemble = aarch64_disassemble,
#endif
    .find_jump_tables = aarch64_find_jump_tables,
};
