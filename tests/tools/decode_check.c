/* decode_check ELF_FILE | decode_check --random COUNT
 *
 * Compares the interpreter's decoder with Zydis: the length, the memory operand, and that the interpreter writes or
 * clobbers every output that Zydis reports. Prints the totals as JSON, and the first difference for each mnemonic to
 * standard error. */
#include <err.h>
#include <fcntl.h>
#include <stdio.h>

#include "binary/elf/elf_file.h"
#include "x86_64/decode.h"
#include "x86_encodings.h"

struct checker {
    struct emulator_state emulator;
    uint64_t instructions, differences;
    uint64_t unsupported[ZYDIS_MNEMONIC_MAX_VALUE + 1];
    bool reported[ZYDIS_MNEMONIC_MAX_VALUE + 1];
};

INLINE bool memory_read_process(struct memory *memory, __u64 address, void *buffer, __u32 size)
{
    (void)memory, (void)address, (void)buffer, (void)size;
    return false;
}

#define BIT_OF(slot) (1ull << (slot) / 8)

static bool has_vector_result(const struct x86_instruction *actual)
{
    return actual->operation >= X86_VECTOR_CLOBBER && actual->operation != X86_VECTOR_TO_INTEGER &&
           actual->operation != X86_VECTOR_BYTE_SIGNS && actual->operation != X86_MASK_TO_INTEGER;
}

static uint64_t get_result_bit(const struct x86_instruction *actual)
{
    return actual->traits & (X86_STORES | X86_NO_RESULT) ? 0 : BIT_OF(actual->destination);
}

static uint64_t get_written_registers(const struct x86_instruction *actual)
{
    uint64_t result = has_vector_result(actual) ? 0 : get_result_bit(actual);
    switch (actual->operation) {
    case X86_PUSH:
    case X86_POP:
    case X86_CALL:
    case X86_RETURN:
        return result | BIT_OF(X86_RSP);
    case X86_LEAVE:
        return BIT_OF(X86_RSP) | BIT_OF(X86_RBP);
    case X86_MULTIPLY_WIDE:
    case X86_DIVIDE:
    case X86_BROADCAST_SIGN:
        return result | BIT_OF(X86_RDX);
    case X86_EXCHANGE:
    case X86_EXCHANGE_ADD:
        return result | BIT_OF(actual->source);
    case X86_COMPARE_EXCHANGE:
        return result | BIT_OF(X86_RAX);
    case X86_FILL:
    case X86_COPY:
        return BIT_OF(X86_RDI) | BIT_OF(X86_RSI) | (actual->parameter ? BIT_OF(X86_RCX) : 0);
    case X86_CLOBBER:
        return result | actual->parameter | (actual->traits & X86_THREE_OPERANDS ? BIT_OF(actual->other) : 0);
    default:
        return result;
    }
}

static uint64_t get_written_vectors(const struct x86_instruction *actual)
{
    if (!has_vector_result(actual))
        return 0;
    bool also_other = actual->operation == X86_VECTOR_CLOBBER && actual->parameter & X86_WRITES_OTHER;
    return get_result_bit(actual) | (also_other ? BIT_OF(actual->other) : 0);
}

static bool writes_flags(const struct x86_instruction *actual)
{
    switch (actual->operation) {
    case X86_MOVE:
    case X86_LOAD_ADDRESS:
    case X86_MOVE_SIGNED ... X86_RETURN:
    case X86_MOVE_IF:
    case X86_SET_IF:
    case X86_NOT:
    case X86_SWAP_BYTES:
    case X86_BROADCAST_SIGN:
    case X86_EXCHANGE:
    case X86_LEAVE ... X86_COPY:
        return false;
    case X86_VECTOR_CLOBBER:
        return actual->parameter & X86_WRITES_FLAGS;
    default:
        return actual->operation == X86_VECTOR_COMPARE_FLOAT ||
               (actual->operation < X86_VECTOR_CLOBBER && !(actual->traits & X86_KEEPS_FLAGS));
    }
}

static uint8_t get_address_slot(ZydisRegister name)
{
    return name == ZYDIS_REGISTER_RIP    ? X86_NEXT_IP
           : name == ZYDIS_REGISTER_NONE ? X86_ZERO
                                         : 8 * get_general_register_number(name);
}

static bool addresses_match(const struct x86_instruction *actual, const ZydisDecodedOperandMem *expected)
{
    if (actual->base == X86_UNKNOWN || actual->index == X86_UNKNOWN)
        return true;
    bool has_fs = actual->base == X86_FS || actual->index == X86_FS;
    if (actual->operation != X86_LOAD_ADDRESS &&
        (has_fs != (expected->segment == ZYDIS_REGISTER_FS) || expected->segment == ZYDIS_REGISTER_GS))
        return false;
    return (actual->base == X86_FS ? X86_ZERO : actual->base) == get_address_slot(expected->base) &&
           (actual->index == X86_FS ? X86_ZERO : actual->index) == get_address_slot(expected->index) &&
           (expected->index == ZYDIS_REGISTER_NONE || 1 << actual->scale == expected->scale) &&
           actual->displacement == expected->disp.value;
}

static const char *find_memory_difference(const struct x86_instruction *actual, const ZydisDecodedOperand *expected)
{
    bool written = expected->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE;
    uint8_t operation = actual->operation;
    if (expected->visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN) {
        bool stores = operation == X86_PUSH || operation == X86_CALL || operation == X86_FILL || operation == X86_COPY;
        return written && !(stores && actual->size * 8 == expected->size) ? "implicit store" : NULL;
    }
    if (written != !!(actual->traits & X86_STORES))
        return "store";
    if (written && actual->size * 8 != expected->size)
        return "size of the store";
    bool loads = actual->traits & X86_LOADS && operation != X86_VECTOR_CLOBBER;
    if (loads && actual->source_size * 8 != expected->size && expected->size != 128 && operation != X86_MOVE_SIGNED)
        return "size of the load";
    return (written || loads || actual->traits & X86_ADDRESSES) && !addresses_match(actual, &expected->mem) ? "address"
                                                                                                            : NULL;
}

static const char *find_register_difference(const struct x86_instruction *actual, ZydisRegister written)
{
    ZydisRegisterClass class = ZydisRegisterGetClass(written);
    if (get_general_register_number(written) >= 0)
        return get_written_registers(actual) >> get_general_register_number(written) & 1 ? NULL : "general register";
    if (class == ZYDIS_REGCLASS_XMM || class == ZYDIS_REGCLASS_YMM || class == ZYDIS_REGCLASS_ZMM)
        return get_written_vectors(actual) >> ZydisRegisterGetId(written) & 1 ? NULL : "vector register";
    if (class == ZYDIS_REGCLASS_MASK)
        return actual->operation == X86_VECTOR_CLOBBER || get_written_vectors(actual) >> ZydisRegisterGetId(written) & 1
                   ? NULL
                   : "mask register";
    if (class == ZYDIS_REGCLASS_IP)
        return actual->operation >= X86_JUMP_IF && actual->operation <= X86_RETURN ? NULL : "branch";
    return class == ZYDIS_REGCLASS_SEGMENT ? "segment" : NULL;
}

static const char *find_difference(const struct x86_instruction *actual, const struct reference_instruction *expected)
{
    if (actual->length != expected->instruction.length)
        return "length";
    const ZydisAccessedFlags *flags = expected->instruction.cpu_flags;
    uint32_t modelled = ZYDIS_CPUFLAG_CF | ZYDIS_CPUFLAG_PF | ZYDIS_CPUFLAG_ZF | ZYDIS_CPUFLAG_SF | ZYDIS_CPUFLAG_OF;
    if (flags && (flags->modified | flags->set_0 | flags->set_1 | flags->undefined) & modelled && !writes_flags(actual))
        return "flags";
    const char *found = NULL;
    for (int i = 0; i < expected->instruction.operand_count && !found; i++) {
        const ZydisDecodedOperand *operand = &expected->operands[i];
        if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY)
            found = find_memory_difference(actual, operand);
        else if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER && operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
            found = find_register_difference(actual, operand->reg.value);
    }
    return found;
}

/* Returns the length of the instruction at `bytes`, or 1 if it is invalid. */
static size_t check_instruction(struct checker *checker, const uint8_t *bytes, size_t size)
{
    struct reference_instruction expected;
    if (!reference_decode(&expected, bytes, size))
        return 1;
    memcpy(checker->emulator.window, bytes, expected.instruction.length);
    x86_decode(&checker->emulator);
    const struct x86_instruction *actual = &checker->emulator.instruction;
    ZydisMnemonic mnemonic = expected.instruction.mnemonic;
    checker->instructions++;
    checker->unsupported[mnemonic] += actual->operation == X86_UNSUPPORTED;
    const char *found = actual->operation < X86_UNDECODED ? NULL : find_difference(actual, &expected);
    checker->differences += !!found;
    if (found && !checker->reported[mnemonic]) {
        checker->reported[mnemonic] = true;
        for (int i = 0; i < expected.instruction.length; i++)
            fprintf(stderr, "%02x", bytes[i]);
        fprintf(stderr, " %s: %s\n", reference_format(&expected, (char[256]){0}), found);
    }
    return expected.instruction.length;
}

static void check_file(struct checker *checker, const char *path)
{
    AUTO_CLOSE int descriptor = open(path, O_RDONLY);
    struct elf_file file = {0};
    AUTO_ERROR struct error *error = elf_file_init(&file, descriptor);
    Elf_Scn *section = error ? NULL : elf_file_find_section(&file, ".text");
    Elf_Data *text = section ? elf_getdata(section, NULL) : NULL;
    if (!text)
        errx(1, "%s: no code", path);
    for (size_t offset = 0; offset < text->d_size;)
        offset += check_instruction(checker, (uint8_t *)text->d_buf + offset, text->d_size - offset);
    elf_file_deinit(&file);
}

int main(int count, char **arguments)
{
    static struct checker checker;
    if (count == 2) {
        check_file(&checker, arguments[1]);
    } else if (count == 3) {
        _Alignas(8) uint8_t bytes[ENCODING_SIZE];
        for (uint64_t state = 1, left = strtoull(arguments[2], NULL, 10); left; left--) {
            random_next_encoding(&state, bytes);
            check_instruction(&checker, bytes, sizeof(bytes));
        }
    } else {
        errx(2, "usage: decode_check ELF_FILE | decode_check --random COUNT");
    }
    printf("{\"instructions\": %lu, \"differences\": %lu, \"unsupported\": {", checker.instructions,
           checker.differences);
    for (int mnemonic = 0, listed = 0; mnemonic <= ZYDIS_MNEMONIC_MAX_VALUE; mnemonic++)
        if (checker.unsupported[mnemonic])
            printf("%s\"%s\": %lu", listed++ ? ", " : "", ZydisMnemonicGetString(mnemonic),
                   checker.unsupported[mnemonic]);
    puts("}}");
    return 0;
}
