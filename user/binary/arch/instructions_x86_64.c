#include "binary/arch/instructions.h"

#include <Zydis/Zydis.h>

#define SIB_BASE_RSP 4
#define MODRM_MOD_REGISTER 3

static enum instruction_kind classify_instruction(const ZydisDecodedInstruction *decoded)
{
    bool relative = decoded->raw.imm[0].is_relative;
    switch (decoded->mnemonic) {
    case ZYDIS_MNEMONIC_CALL:
        return relative ? INSTRUCTION_CALL : INSTRUCTION_INDIRECT_CALL;
    case ZYDIS_MNEMONIC_JMP:
        return relative ? INSTRUCTION_JUMP : INSTRUCTION_INDIRECT_JUMP;
    case ZYDIS_MNEMONIC_RET:
        return INSTRUCTION_RETURN;
    case ZYDIS_MNEMONIC_NOP:
        return INSTRUCTION_NOP;
    case ZYDIS_MNEMONIC_HLT:
    case ZYDIS_MNEMONIC_INT3:
    case ZYDIS_MNEMONIC_UD0:
    case ZYDIS_MNEMONIC_UD1:
    case ZYDIS_MNEMONIC_UD2:
        return INSTRUCTION_TRAP;
    default:
        return relative ? INSTRUCTION_CONDITIONAL_JUMP : INSTRUCTION_PLAIN;
    }
}

/* Returns a branch target, a possible jump table address, or 0. Position-independent code references a jump table
 * with `lea TABLE(%rip)`, other code with `TABLE(,%index,8)`. */
static uint64_t get_referenced_address(const ZydisDecodedInstruction *decoded, uint64_t next_address)
{
    const ZydisDecodedInstructionRaw *raw = &decoded->raw;
    if (raw->imm[0].is_relative)
        return next_address + raw->imm[0].value.u;
    if (raw->disp.size != 32 || raw->modrm.mod != 0)
        return 0;
    if (raw->modrm.rm == 5)
        return decoded->mnemonic == ZYDIS_MNEMONIC_LEA ? next_address + raw->disp.value : 0;
    return raw->sib.scale == 3 ? raw->disp.value : 0;
}

static bool may_stall(const ZydisDecodedInstruction *decoded)
{
    const ZydisDecodedInstructionRaw *raw = &decoded->raw;
    if (decoded->mnemonic == ZYDIS_MNEMONIC_DIV || decoded->mnemonic == ZYDIS_MNEMONIC_IDIV)
        return true;
    if (!raw->modrm.offset || raw->modrm.mod == MODRM_MOD_REGISTER || decoded->mnemonic == ZYDIS_MNEMONIC_LEA ||
        decoded->mnemonic == ZYDIS_MNEMONIC_NOP)
        return false;
    return !raw->sib.offset || raw->sib.base != SIB_BASE_RSP ||
           (decoded->encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY && raw->rex.B);
}

static uint16_t compute_signature(const ZydisDecodedInstruction *decoded)
{
    ZydisMnemonic mnemonic = decoded->mnemonic;
    if (!decoded->raw.imm[0].size && (mnemonic == ZYDIS_MNEMONIC_MOV || mnemonic == ZYDIS_MNEMONIC_LEA ||
                                      mnemonic == ZYDIS_MNEMONIC_PUSH || mnemonic == ZYDIS_MNEMONIC_POP))
        return 0;
    return instruction_hash_signature(decoded->raw.imm[0].value.u << 12 | mnemonic);
}

static void decode_function(const struct instruction_source *code, struct instruction_list *list)
{
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    ZydisDecoderEnableMode(&decoder, ZYDIS_DECODER_MODE_MINIMAL, ZYAN_TRUE);
    for (uint64_t offset = 0; offset < code->size;) {
        struct instruction instruction = {.address = code->address + offset, .size = 1, .kind = INSTRUCTION_TRAP};
        ZydisDecodedInstruction decoded;
        if (ZYAN_SUCCESS(
                ZydisDecoderDecodeInstruction(&decoder, NULL, code->bytes + offset, code->size - offset, &decoded))) {
            instruction.size = decoded.length;
            instruction.kind = classify_instruction(&decoded);
            instruction.may_stall = may_stall(&decoded);
            instruction.signature = instruction.kind == INSTRUCTION_PLAIN ? compute_signature(&decoded) : 0;
            instruction.target = get_referenced_address(&decoded, instruction.address + decoded.length);
        }
        ARRAY_PUSH(*list, instruction);
        offset += instruction.size;
    }
}

/* Intel syntax, in lower case and without padded numbers. */
static char *disassemble_instruction(const uint8_t *code, const struct instruction *instruction)
{
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    ZydisDecodedInstruction decoded;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, code, instruction->size, &decoded, operands)))
        return NULL;
    ZydisFormatter formatter;
    ZydisFormatterInit(&formatter, ZYDIS_FORMATTER_STYLE_INTEL);
    ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_FORCE_SIZE, ZYAN_TRUE);
    ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_HEX_UPPERCASE, ZYAN_FALSE);
    ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_ADDR_PADDING_ABSOLUTE, ZYDIS_PADDING_DISABLED);
    ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_DISP_PADDING, ZYDIS_PADDING_DISABLED);
    ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_IMM_PADDING, ZYDIS_PADDING_DISABLED);
    char buffer[256];
    ZyanStatus status = ZydisFormatterFormatInstruction(&formatter, &decoded, operands, decoded.operand_count_visible,
                                                        buffer, sizeof(buffer), instruction->address, NULL);
    return ZYAN_SUCCESS(status) ? xstrdup(buffer) : NULL;
}

const struct instruction_set instruction_set_x86_64 = {decode_function, R_X86_64_RELATIVE, disassemble_instruction,
                                                       NULL};
