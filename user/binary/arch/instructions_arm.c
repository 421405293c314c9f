/* The decoder and disassembler for 32-bit Arm and Thumb, based on Capstone. */
#include "binary/arch/instructions.h"

#ifdef HAVE_CAPSTONE

#include <inttypes.h>
#include <sys/param.h>

#include "binary/arch/capstone_disassembly.h"
#include "util/container/byte_reader.h"
#include "util/container/range_map.h"

/* The bit fields of `mode` in struct instruction. */
enum {
    MODE_CONTENT = 0x03, /* enum symbol_arm_content */
    MODE_BIG_ENDIAN = 0x04,
    MODE_IN_IT_BLOCK = 0x08,
    MODE_CONDITION = 0xf0, /* In an IT block. */
};

enum {
    THUMB_IT = 0xbf00,      /* Its low byte is the first condition and a mask, which is never 0. */
    THUMB_WIDE = 0xe800,    /* Halfwords from here up begin a 32-bit instruction. */
    THUMB_OLD_NOP = 0x46c0, /* mov r8, r8 */
    CONDITION_ALWAYS = 0xe0,
    WORD = 4,
};

struct arm_decoder {
    const struct instruction_source *code;
    struct instruction_list *list;
    csh handle;
    cs_insn *decoded;
    /* The index in `list` of the last indirect jump, and its table's entry size; 0 if no table is expected. */
    size_t jump;
    uint8_t entry_size;
};

static cs_mode get_capstone_mode(uint8_t mode)
{
    return ((mode & MODE_CONTENT) == ARM_THUMB ? CS_MODE_THUMB : CS_MODE_ARM) |
           (mode & MODE_BIG_ENDIAN ? CS_MODE_BIG_ENDIAN : CS_MODE_LITTLE_ENDIAN);
}

static uint32_t read_number(const uint8_t *bytes, size_t size, uint8_t mode)
{
    return byte_reader_read_number(&(struct byte_reader){bytes, bytes + size, mode & MODE_BIG_ENDIAN}, size);
}

static bool is_register(const cs_arm *arm, int index, arm_reg expected)
{
    return index < arm->op_count && arm->operands[index].type == ARM_OP_REG &&
           arm->operands[index].reg == (int)expected;
}

/* Many instructions become jumps by writing to the program counter. */
static enum instruction_kind classify_instruction(const cs_insn *decoded)
{
    const cs_arm *arm = &decoded->detail->arm;
    bool sets_pc = is_register(arm, 0, ARM_REG_PC);
    switch (decoded->id) {
    case ARM_INS_B:
        return INSTRUCTION_JUMP;
    case ARM_INS_CBZ:
    case ARM_INS_CBNZ:
        return INSTRUCTION_CONDITIONAL_JUMP;
    case ARM_INS_BL:
    case ARM_INS_BLX:
        return arm->operands[0].type == ARM_OP_IMM ? INSTRUCTION_CALL : INSTRUCTION_INDIRECT_CALL;
    case ARM_INS_BX:
        return is_register(arm, 0, ARM_REG_LR) ? INSTRUCTION_RETURN : INSTRUCTION_INDIRECT_JUMP;
    case ARM_INS_TBB:
    case ARM_INS_TBH:
        return INSTRUCTION_INDIRECT_JUMP;
    case ARM_INS_POP:
    case ARM_INS_LDM:
    case ARM_INS_LDMDA:
    case ARM_INS_LDMDB:
    case ARM_INS_LDMIB:
        return arm->op_count && is_register(arm, arm->op_count - 1, ARM_REG_PC) ? INSTRUCTION_RETURN
                                                                                : INSTRUCTION_PLAIN;
    case ARM_INS_LDR:
        if (!sets_pc)
            return INSTRUCTION_PLAIN;
        return arm->operands[1].mem.base == ARM_REG_SP ? INSTRUCTION_RETURN : INSTRUCTION_INDIRECT_JUMP;
    case ARM_INS_MOV:
    case ARM_INS_ADD:
    case ARM_INS_SUB:
        if (!sets_pc)
            return INSTRUCTION_PLAIN;
        return is_register(arm, 1, ARM_REG_LR) ? INSTRUCTION_RETURN : INSTRUCTION_INDIRECT_JUMP;
    case ARM_INS_ERET:
        return INSTRUCTION_RETURN;
    case ARM_INS_UDF:
    case ARM_INS_TRAP:
        return INSTRUCTION_TRAP;
    case ARM_INS_NOP:
        return INSTRUCTION_NOP;
    default:
        return INSTRUCTION_PLAIN;
    }
}

/* Sets the kind and target of `instruction`. An encoding unknown to Capstone is assumed not to branch. */
static void decode_instruction(struct arm_decoder *decoder, const uint8_t *bytes, struct instruction *instruction)
{
    uint64_t address = instruction->address;
    if (!cs_disasm_iter(decoder->handle, &bytes, &(size_t){instruction->size}, &address, decoder->decoded))
        return;
    const cs_arm *arm = &decoder->decoded->detail->arm;
    unsigned id = decoder->decoded->id;
    instruction->kind = classify_instruction(decoder->decoded);
    if (instruction_is_direct(instruction))
        instruction->target = (uint32_t)arm->operands[id == ARM_INS_CBZ || id == ARM_INS_CBNZ].imm;
    if (instruction->kind == INSTRUCTION_INDIRECT_JUMP) {
        decoder->jump = decoder->list->count;
        decoder->entry_size = WORD;
        if (id == ARM_INS_TBB || id == ARM_INS_TBH)
            decoder->entry_size = id == ARM_INS_TBB ? 1 : 2;
    }
    bool conditional = instruction->mode & MODE_IN_IT_BLOCK ? (instruction->mode & MODE_CONDITION) != CONDITION_ALWAYS
                                                            : arm->cc != ARM_CC_AL && arm->cc != ARM_CC_INVALID;
    if (conditional && instruction->kind == INSTRUCTION_RETURN)
        instruction->target = INSTRUCTION_NO_TARGET;
    if (conditional && (instruction->kind == INSTRUCTION_RETURN || instruction->kind == INSTRUCTION_JUMP))
        instruction->kind = INSTRUCTION_CONDITIONAL_JUMP;
}

/* Decodes from `address` to `end`, and returns the address after the last complete instruction. IT blocks are
 * tracked here, because Capstone loses its IT state at any unknown instruction. */
static uint64_t decode_code(struct arm_decoder *decoder, uint64_t address, uint64_t end, uint8_t mode)
{
    bool thumb = (mode & MODE_CONTENT) == ARM_THUMB;
    for (uint8_t it_state = 0; end - address >= 2;) {
        const uint8_t *bytes = decoder->code->bytes + (address - decoder->code->address);
        uint32_t first = read_number(bytes, 2, mode);
        struct instruction instruction = {address, .size = thumb && first < THUMB_WIDE ? 2 : WORD, .mode = mode};
        if (instruction.size > end - address)
            break;
        if (it_state & 0xf)
            instruction.mode |= MODE_IN_IT_BLOCK | (it_state & MODE_CONDITION);
        it_state = (it_state & 0xe0) | (it_state << 1 & 0x1f);
        if (thumb && (first & 0xff00) == THUMB_IT && (first & 0xf))
            it_state = first;
        else if (thumb && first == THUMB_OLD_NOP)
            instruction.kind = INSTRUCTION_NOP;
        else
            decode_instruction(decoder, bytes, &instruction);
        ARRAY_PUSH(*decoder->list, instruction);
        address += instruction.size;
    }
    return address;
}

/* Decodes literal pools and jump tables. Entries are addresses, or for tbb and tbh halfword offsets from the table. */
static void decode_data(struct arm_decoder *decoder, uint64_t start, uint64_t end, uint8_t mode)
{
    const struct instruction_source *code = decoder->code;
    /* Padding, or the jump to the default case, may separate the jump from its table. */
    bool is_table = decoder->entry_size && decoder->list->count - decoder->jump <= 2;
    uint8_t item_size = is_table ? decoder->entry_size : WORD;
    for (uint64_t address = start; address < end;) {
        struct instruction data = {address, .size = item_size, .mode = mode, .kind = INSTRUCTION_TRAP};
        while (data.size > end - address || address & (data.size - 1))
            data.size /= 2;
        uint32_t value = read_number(code->bytes + (address - code->address), data.size, mode);
        uint64_t target = item_size == WORD ? value & ~1U : start + 2 * value;
        data.in_jump_table = is_table && data.size == item_size && target > code->address &&
                             target - code->address < code->size && target - start >= end - start;
        data.target = data.in_jump_table ? target : 0;
        if (data.in_jump_table && !decoder->list->items[decoder->jump].target)
            decoder->list->items[decoder->jump].target = address;
        ARRAY_PUSH(*decoder->list, data);
        address += data.size;
    }
    decoder->entry_size = 0;
}

/* In BE8 files only the data is big-endian. */
static uint8_t get_mode(const struct elf_file *file, enum symbol_arm_content content)
{
    bool big_endian =
        file->header.e_ident[EI_DATA] == ELFDATA2MSB && (content == ARM_DATA || !(file->header.e_flags & EF_ARM_BE8));
    return content | (big_endian ? MODE_BIG_ENDIAN : 0);
}

static void decode_range(struct arm_decoder *decoder, uint64_t start, uint64_t end, enum symbol_arm_content content)
{
    uint8_t mode = get_mode(decoder->code->file, content);
    if (content != ARM_DATA && cs_open(CS_ARCH_ARM, get_capstone_mode(mode), &decoder->handle) == CS_ERR_OK) {
        cs_option(decoder->handle, CS_OPT_DETAIL, CS_OPT_ON);
        decoder->decoded = cs_malloc(decoder->handle);
        start = decoder->decoded ? decode_code(decoder, start, end, mode) : start;
        cs_free(decoder->decoded, decoder->decoded != NULL);
        cs_close(&decoder->handle);
    }
    if (start < end)
        decode_data(decoder, start, end, get_mode(decoder->code->file, ARM_DATA));
}

static void decode_function(const struct instruction_source *code, struct instruction_list *list)
{
    struct arm_decoder decoder = {.code = code, .list = list};
    const struct symbol_arm_marker *markers = code->symbols->arm_markers.items;
    size_t count = code->symbols->arm_markers.count;
    for (uint64_t start = code->address, end = start + code->size, stop; start < end; start = stop) {
        size_t next = COUNT_WHILE(count, i, markers[i].address <= start);
        stop = next < count ? MIN(markers[next].address, end) : end;
        decode_range(&decoder, start, stop, next ? markers[next - 1].content : ARM_CODE);
    }
}

/* Capstone prints the condition of an instruction in an IT block only after an IT instruction, so one is prepended. */
static char *disassemble_in_mode(const uint8_t *code, const struct instruction *instruction, cs_mode mode)
{
    uint8_t bytes[2 + WORD];
    bool big_endian = instruction->mode & MODE_BIG_ENDIAN;
    bytes[big_endian] = (instruction->mode & MODE_CONDITION) | 0x8;
    bytes[!big_endian] = THUMB_IT >> 8;
    memcpy(bytes + 2, code, instruction->size);
    size_t it_count = instruction->mode & MODE_IN_IT_BLOCK ? 1 : 0;
    return capstone_disassemble(CS_ARCH_ARM, mode, bytes + 2 - 2 * it_count, instruction->size + 2 * it_count,
                                instruction->address - 2 * it_count, it_count);
}

static char *disassemble_instruction(const uint8_t *code, const struct instruction *instruction)
{
    static const char *const directives[] = {[1] = "byte", [2] = "short", [WORD] = "word"};
    if ((instruction->mode & MODE_CONTENT) == ARM_DATA)
        return string_format(".%s 0x%0*" PRIx32, directives[instruction->size], 2 * instruction->size,
                             read_number(code, instruction->size, instruction->mode));
    /* No single Capstone mode supports both Cortex-M system registers and all A-profile instructions. */
    cs_mode mode = get_capstone_mode(instruction->mode);
    char *disassembly = mode & CS_MODE_THUMB ? disassemble_in_mode(code, instruction, mode | CS_MODE_MCLASS) : NULL;
    disassembly = disassembly ?: disassemble_in_mode(code, instruction, mode);
    return disassembly ?: disassemble_in_mode(code, instruction, mode | CS_MODE_V8);
}

const struct instruction_set instruction_set_arm = {decode_function, R_ARM_RELATIVE, disassemble_instruction, NULL};

#endif
