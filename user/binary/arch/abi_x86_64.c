#include "binary/arch/abi.h"

#include <dwarf.h>
#include <endian.h>
#include <sys/param.h>

#include "stack_effect_x86_64.h"

enum {
    RETURN_ADDRESS_REGISTER = 16,
    WORD = 8,
    PLT_ENTRY_SIZE = 16,
    SHORT_PLT_ENTRY_SIZE = 8,
    ENDBR_SIZE = 4,
    JUMP_SIZE = 6,
    FUNCTION_ALIGNMENT = 16,
    MAX_ENTRY_POINT_SIZE = 256, /* Entry points are a few instructions. */
};

/* Returns the rule for code that has pushed `pushed` words since its entry, and saved no register. */
static struct unwind_rule make_rule_after_pushes(int pushed)
{
    return (struct unwind_rule){
        .kind = UNWIND_CALL,
        .cfa = {.offset = (pushed + 1) * WORD, .base = UNWIND_STACK_POINTER},
        .return_address = {.offset = -WORD, .base = UNWIND_CFA, .load = 1},
        .frame_pointer = {.base = UNWIND_FRAME_POINTER},
        .auxiliary = {.base = UNWIND_AUXILIARY},
    };
}

/* Sets `rule` for a PLT entry that has pushed one more word at offsets from `threshold` on. Returns its end address. */
static uint64_t set_plt_rule(uint64_t address, unsigned threshold, int pushed_before, struct unwind_rule *rule)
{
    uint64_t entry = address & -(uint64_t)PLT_ENTRY_SIZE;
    bool after = address - entry >= threshold;
    *rule = make_rule_after_pushes(pushed_before + after);
    return entry + (after ? PLT_ENTRY_SIZE : threshold);
}

/* GNU linkers give the entire PLT one CFA expression: rsp + 8 + ((rip & 15) >= threshold ? 8 : 0). */
static uint64_t amend_rule(const Dwarf_Op *operations, size_t count, uint64_t address, struct unwind_rule *rule)
{
    bool matches = count == 9 && operations[1].atom == DW_OP_breg0 + RETURN_ADDRESS_REGISTER &&
                   operations[4].atom > DW_OP_lit0 && operations[4].atom <= DW_OP_lit15 &&
                   operations[5].atom == DW_OP_ge;
    return matches ? set_plt_rule(address, operations[4].atom - DW_OP_lit0, 0, rule) : UINT64_MAX;
}

static bool code_starts_with(const struct elf_file *file, uint64_t address, const char *expected)
{
    const uint8_t *bytes = elf_file_get_code(file, address, strlen(expected));
    return bytes && memcmp(bytes, expected, strlen(expected)) == 0;
}

static unsigned get_endbr_size(const struct elf_file *file, uint64_t address)
{
    return code_starts_with(file, address, "\xf3\x0f\x1e\xfa") ? ENDBR_SIZE : 0;
}

/* A lazy PLT's header pushes the link map on top of the index that an entry has pushed. */
static uint64_t set_lazy_plt_rule(const struct elf_file *file, struct abi_stub_section plt, uint64_t address,
                                  struct unwind_rule *rule)
{
    if (!code_starts_with(file, plt.start, "\xff\x35")) {
        *rule = make_rule_after_pushes(0);
        return plt.end;
    }
    if (address < plt.start + PLT_ENTRY_SIZE)
        return set_plt_rule(address, 6, 1, rule);
    return set_plt_rule(address, get_endbr_size(file, plt.start + PLT_ENTRY_SIZE) ? 9 : 11, 0, rule);
}

/* _init and _fini align the stack with "sub $8, %rsp", and undo that just before their one return. */
static uint64_t set_init_rule(const struct elf_file *file, struct abi_stub_section section, uint64_t address,
                              struct unwind_rule *rule)
{
    static const char align_stack[] = "\x48\x83\xec\x08";
    uint64_t first = section.start + get_endbr_size(file, section.start);
    if (!code_starts_with(file, first, align_stack))
        return section.end;
    uint64_t body = first + strlen(align_stack), last = section.end - 1;
    *rule = make_rule_after_pushes(address >= body && address < last);
    if (address < body)
        return body;
    return address < last ? last : section.end;
}

/* Sets `rule` for `address` in a gap. Returns the end address of the rule, at most `end`. */
static uint64_t set_gap_rule(const struct abi_gap_context *context, uint64_t address, uint64_t end,
                             struct unwind_rule *rule)
{
    *rule = (struct unwind_rule){.kind = UNWIND_MISSING};
    for (size_t i = 0; i < ARRAY_SIZE(context->stubs); i++) {
        struct abi_stub_section section = context->stubs[i];
        if (section.start > address)
            end = MIN(end, section.start);
        if (address < section.start || address >= section.end)
            continue;
        uint64_t rule_end = section.end;
        if (i == STUB_PLT)
            rule_end = set_lazy_plt_rule(context->file, section, address, rule);
        else if (i == STUB_INIT || i == STUB_FINI)
            rule_end = set_init_rule(context->file, section, address, rule);
        else
            *rule = make_rule_after_pushes(0);
        return MIN(end, MIN(rule_end, section.end));
    }
    /* The dynamic linker's entry point has no CFI. Non-executable libraries set e_entry to the start of .text, so
     * e_entry is a root only if it begins like the dynamic linker's, with "mov %rsp, %rdi". */
    uint64_t entry = context->file->header.e_entry;
    if (address < entry)
        return MIN(end, entry);
    if (address == entry && code_starts_with(context->file, entry, "\x48\x89\xe7")) {
        rule->kind = UNWIND_ROOT;
        return MIN(end, entry + MAX_ENTRY_POINT_SIZE);
    }
    return end;
}

static void add_gap_rows(const struct abi_gap_context *context, uint64_t start, uint64_t end,
                         struct abi_unwind_rows *rows)
{
    /* The padding between functions never runs, and rows for it would be a fifth of the table. */
    if (end % FUNCTION_ALIGNMENT == 0 && end - start < FUNCTION_ALIGNMENT)
        return;
    while (start < end) {
        struct abi_unwind_row row = {.address = start};
        start = set_gap_rule(context, start, end, &row.rule);
        ARRAY_PUSH(*rows, row);
    }
}

/* Returns the GOT slot that the jump at `address` reads, or 0. */
static uint64_t read_jump_slot(const struct elf_file *file, uint64_t address)
{
    address += get_endbr_size(file, address);
    address += code_starts_with(file, address, "\xf2"); /* The bnd prefix. */
    const uint8_t *code = elf_file_get_code(file, address, JUMP_SIZE);
    if (!code || memcmp(code, "\xff\x25", 2) != 0)
        return 0;
    uint32_t displacement;
    memcpy(&displacement, code + 2, sizeof(displacement));
    return address + JUMP_SIZE + (int32_t)le32toh(displacement);
}

/* PLT layouts differ between linkers, but every stub is 8 or 16 bytes long and begins with a jump. */
static uint64_t find_plt_got_slot(const struct elf_file *file, uint64_t address, uint64_t section_end, uint64_t *size)
{
    uint64_t slot = read_jump_slot(file, address);
    bool is_short = address + PLT_ENTRY_SIZE > section_end || read_jump_slot(file, address + SHORT_PLT_ENTRY_SIZE);
    *size = slot && is_short ? SHORT_PLT_ENTRY_SIZE : PLT_ENTRY_SIZE;
    return slot;
}

static void decode_effect(struct code_bytes code, struct stack_effect *effect)
{
    struct x86_effect_decoder decoder = {.code = code};
    x86_effect_take_prefixes(&decoder);
    x86_effect_take_opcode(&decoder);
    x86_effect_take_modrm(&decoder);
    x86_effect_take_immediate(&decoder);
    x86_effect_classify(&decoder, effect);
}

const struct abi abi_x86_64 = {
    .machine = EM_X86_64,
    .stack_pointer = 7,
    .frame_pointer = 6,
    .auxiliary = 3,
    .register_count = 16,
    .auxiliary_is_callee_saved = true,
    .amend_rule = amend_rule,
    .decode_effect = decode_effect,
    .call_push_size = WORD,
    .add_gap_rows = add_gap_rows,
    .find_plt_got_slot = find_plt_got_slot,
    .jump_slot_relocation = R_X86_64_JUMP_SLOT,
    .glob_dat_relocation = R_X86_64_GLOB_DAT,
    .irelative_relocation = R_X86_64_IRELATIVE,
};
