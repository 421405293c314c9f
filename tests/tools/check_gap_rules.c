/* check_gap_rules BINARY [forward]: infers the unwind rule of each instruction from the code alone, as for code without
 * call frame information, and compares it with the binary's CFI. Prints "ADDRESS RESULT" for each but padding. It
 * checks AArch64's backward analysis of each function, or else the forward analysis of all of .text. */
#include <inttypes.h>
#include <stdio.h>

#include "binary/arch/instructions.h"
#include "binary/unwind/fde_ranges.h"
#include "binary/unwind/inferred_rules.h"
#include "binary/unwind/unwind_rules.h"
#include "util/container/range_map.h"
#include "util/file.h"

/* Between a save and the next write a value is in both locations, and either rule is correct. */
static bool values_conflict(struct unwind_value inferred, struct unwind_value expected)
{
    return inferred.load && expected.load && inferred.offset != expected.offset;
}

static const char *compare_rules(const struct unwind_rule *inferred, const struct unwind_rule *expected, bool is_call)
{
    if (expected->kind != UNWIND_CALL)
        return expected->kind == UNWIND_MISSING ? "unreadable" : "special";
    if (inferred->kind != UNWIND_CALL && inferred->kind < UNWIND_INFERRED)
        return "unknown";
    if ((expected->cfa.base == inferred->cfa.base && inferred->cfa.offset != expected->cfa.offset) ||
        values_conflict(inferred->return_address, expected->return_address) ||
        values_conflict(inferred->frame_pointer, expected->frame_pointer) ||
        (is_call && !inferred->return_address.load))
        return "wrong";
    return "right";
}

static void check_range(const struct elf_file *file, const struct abi_unwind_rows *rows, const struct fde_range *range)
{
    const struct abi *abi = abi_find(file);
    AUTO_FREE struct instruction_list instructions = {0};
    instruction_set_decode(abi == &abi_x86_64 ? &instruction_set_x86_64 : &instruction_set_aarch64, file,
                           &(struct symbols){0}, &(struct symbol){range->start, .size = range->end - range->start},
                           &instructions);
    ARRAY_FOR_EACH (instruction, instructions) {
        uint64_t address = instruction->address, size = range->end - address;
        size_t count = COUNT_WHILE(rows->count, i, rows->items[i].address <= address);
        if (!count || instruction->kind == INSTRUCTION_NOP || instruction->kind == INSTRUCTION_TRAP)
            continue;
        struct unwind_rule expected;
        unwind_rule_read_cfi(abi, range->cfi, address, range->end, &expected);
        struct stack_effect effect = abi_decode_effect(abi, elf_file_get_code(file, address, size), size);
        bool is_call = instruction_is_call(instruction);
        bool is_decoded = effect.length == instruction->size && (effect.kind == EFFECT_CALL) == is_call;
        printf("%" PRIx64 " %s\n", address,
               is_decoded ? compare_rules(&rows->items[count - 1].rule, &expected, is_call) : "misdecoded");
    }
}

int main(int argc, char **argv)
{
    AUTO_CLOSE int descriptor = argc >= 2 ? file_open_regular(AT_FDCWD, argv[1]) : -1;
    CLEANUP(elf_file_deinit) struct elf_file file;
    AUTO_ERROR struct error *error = elf_file_init(&file, descriptor);
    if (error) {
        fprintf(stderr, "%s\n", error->message);
        return EXIT_FAILURE;
    }
    struct abi_gap_context code;
    abi_gap_context_init(&code, &file);
    CLEANUP(fde_ranges_deinit) struct fde_ranges ranges;
    fde_ranges_init(&ranges, &file);
    AUTO_FREE struct abi_unwind_rows rows = {0};
    GElf_Shdr text = {0};
    if (argc > 2 && gelf_getshdr(elf_file_find_section(&file, ".text"), &text))
        inferred_rules_add(&file, text.sh_addr, text.sh_addr + text.sh_size, &rows);
    ARRAY_FOR_EACH (range, ranges) {
        if (argc == 2) {
            rows.count = 0;
            abi_aarch64.add_gap_rows(&code, range->start, range->end, &rows);
        }
        if (argc == 2 || range->start - text.sh_addr < text.sh_size)
            check_range(&file, &rows, range);
    }
    return EXIT_SUCCESS;
}
