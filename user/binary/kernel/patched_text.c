#include "binary/kernel/patched_text.h"

#include <fnmatch.h>
#include <sys/param.h>

#include "binary/elf/symbol_table.h"

#define X86_CLI 0xfa
#define X86_STI 0xfb
#define X86_POPF 0x9d
#define X86_REP 0xf3
#define X86_FIRST_STRING_OPCODE 0xa4 /* movsb */
#define X86_LAST_STRING_OPCODE 0xaf  /* scas */
#define X86_ALTERNATIVE_SIZE 14      /* struct alt_instr */
#define X86_OLD_ALTERNATIVE_SIZE 12  /* Before Linux 6.3. */
#define X86_FEATURE_TEST_MAX_SIZE 19 /* testb, jnz and jmp. */

/* `msr daifset` and `msr daifclr` whose immediate has the I bit, and `msr daif` from any register. */
#define AARCH64_DAIF_IMMEDIATE_MASK 0xfffff2ff
#define AARCH64_DAIFSET_IRQ 0xd50342df
#define AARCH64_DAIFCLR_IRQ 0xd50342ff
#define AARCH64_DAIF_REGISTER_MASK 0xffffffe0
#define AARCH64_DAIF_WRITE 0xd51b4220

enum symbol_role {
    ROLE_NONE,
    ROLE_RETURN_THUNK,
    ROLE_INDIRECT_THUNK, /* Also the trampoline of a static call, whose target is set at run time. */
    ROLE_FTRACE_ENTRY,
    ROLE_DISABLES_INTERRUPTS,
    ROLE_ENABLES_INTERRUPTS,
};

static const struct {
    const char *glob;
    enum symbol_role role;
} role_globs[] = {
    {"__x86_return_thunk", ROLE_RETURN_THUNK},
    {"__x86_indirect_thunk_*", ROLE_INDIRECT_THUNK},
    {"__SCT__*", ROLE_INDIRECT_THUNK},
    {"__fentry__", ROLE_FTRACE_ENTRY},
    {"_raw_*_lock_irq*", ROLE_DISABLES_INTERRUPTS},
    {"_raw_*_unlock_irq*", ROLE_ENABLES_INTERRUPTS},
};

struct address_entry {
    uint64_t address;

    uint64_t value;
};

/* An entry of __jump_table with CONFIG_HAVE_ARCH_JUMP_LABEL_RELATIVE. Each member is relative to its own address. */
struct jump_entry {
    int32_t code, target;
    int64_t key;
};

static void set_value(struct hash_table *table, uint64_t address, uint64_t value)
{
    ((struct address_entry *)hash_table_upsert(table, &address))->value = value;
}

/* Returns 0 if `table` has no entry for `address`. */
static uint64_t get_value(const struct hash_table *table, uint64_t address)
{
    uint32_t index = hash_table_find(table, &address);
    return index == HASH_TABLE_NONE ? 0 : ((const struct address_entry *)hash_table_at(table, index))->value;
}

static void read_jump_table(struct patched_text *text, uint64_t start, uint64_t end)
{
    const uint8_t *bytes = start && start < end ? elf_file_get_data(text->file, start, end - start) : NULL;
    for (uint64_t offset = 0; bytes && end - start - offset >= sizeof(struct jump_entry);
         offset += sizeof(struct jump_entry)) {
        struct jump_entry entry;
        memcpy(&entry, bytes + offset, sizeof(entry));
        set_value(&text->static_branches, start + offset + entry.code,
                  start + offset + offsetof(struct jump_entry, target) + entry.target);
    }
}

/* Reads the symbol table itself, because most thunks are not function symbols. */
static void read_symbols(struct patched_text *text, const struct symbols *symbols)
{
    struct symbol_table table = symbol_table_find(symbols->symtab_file, SHT_SYMTAB);
    struct symbol_table_entry symbol;
    uint64_t jump_table_start = 0, jump_table_end = 0;
    for (size_t index = 0; symbol_table_read_entry(&table, index, &symbol); index++) {
        if (strcmp(symbol.name, "__start___jump_table") == 0)
            jump_table_start = symbol.address;
        if (strcmp(symbol.name, "__stop___jump_table") == 0)
            jump_table_end = symbol.address;
        for (size_t i = 0; symbol.name[0] == '_' && i < ARRAY_SIZE(role_globs); i++)
            if (fnmatch(role_globs[i].glob, symbol.name, 0) == 0)
                set_value(&text->special_symbols, symbol.address, role_globs[i].role);
    }
    read_jump_table(text, jump_table_start, jump_table_end);
}

/* Returns whether `entries`, at `address`, are valid if each has `entry_size` bytes, and if so adds the replacements.
 * An entry begins with the relative addresses of its site and its replacement, and ends with their sizes. */
static bool read_alternatives(struct patched_text *text, struct bytes entries, uint64_t address, size_t entry_size)
{
    if (entries.size % entry_size)
        return false;
    const uint8_t *data = (const uint8_t *)entries.data;
    for (size_t offset = 0; offset < entries.size; offset += entry_size) {
        int32_t relative[2];
        memcpy(relative, data + offset, sizeof(relative));
        uint64_t site = address + offset + relative[0];
        if (!elf_file_get_code(text->file, site, data[offset + entry_size - 2])) {
            hash_table_deinit(&text->replacements);
            return false;
        }
        const uint8_t *code = elf_file_get_code(text->file, address + offset + sizeof(int32_t) + relative[1], 1);
        if (code && data[offset + entry_size - 1] == 1 && (*code == X86_CLI || *code == X86_STI))
            set_value(&text->replacements, site, *code);
    }
    return true;
}

static void read_x86_sections(struct patched_text *text)
{
    GElf_Shdr header;
    if (gelf_getshdr(elf_file_find_section(text->file, ".altinstr_aux"), &header)) {
        text->feature_tests_start = header.sh_addr;
        text->feature_tests_size = header.sh_size;
    }
    if (!gelf_getshdr(elf_file_find_section(text->file, ".altinstructions"), &header))
        return;
    struct bytes entries = elf_file_read_section(text->file, ".altinstructions");
    if (!read_alternatives(text, entries, header.sh_addr, X86_ALTERNATIVE_SIZE))
        read_alternatives(text, entries, header.sh_addr, X86_OLD_ALTERNATIVE_SIZE);
}

void patched_text_init(struct patched_text *text, const struct elf_file *file, const struct symbols *symbols,
                       const struct instruction_set *set)
{
    *text = (struct patched_text){file, set, HASH_TABLE_OF(struct address_entry, value),
                                  .special_symbols = HASH_TABLE_OF(struct address_entry, value),
                                  .replacements = HASH_TABLE_OF(struct address_entry, value)};
    read_symbols(text, symbols);
    if (file->header.e_machine == EM_X86_64)
        read_x86_sections(text);
}

void patched_text_deinit(struct patched_text *text)
{
    hash_table_deinit(&text->static_branches);
    hash_table_deinit(&text->replacements);
    hash_table_deinit(&text->special_symbols);
}

static enum symbol_role get_target_role(const struct patched_text *text, const struct instruction *instruction)
{
    return instruction_is_direct(instruction) ? get_value(&text->special_symbols, instruction->target) : ROLE_NONE;
}

/* static_cpu_has() jumps to a test in .altinstr_aux until boot makes it a NOP, or the jump that ends that test. */
static void patch_feature_test(const struct patched_text *text, struct instruction *jump)
{
    uint64_t offset = jump->target - text->feature_tests_start;
    if (offset >= text->feature_tests_size)
        return;
    uint64_t size = MIN(text->feature_tests_size - offset, X86_FEATURE_TEST_MAX_SIZE);
    const uint8_t *bytes = elf_file_get_code(text->file, jump->target, size);
    AUTO_FREE struct instruction_list test = {0};
    if (bytes)
        text->set->decode(&(struct instruction_source){bytes, jump->target, size, .file = text->file}, &test);
    ARRAY_FOR_EACH (instruction, test)
        if (instruction->kind == INSTRUCTION_JUMP) {
            jump->kind = INSTRUCTION_CONDITIONAL_JUMP;
            jump->target = instruction->target;
            return;
        }
}

void patched_text_patch_instruction(const struct patched_text *text, struct instruction *instruction)
{
    uint64_t branch_target = get_value(&text->static_branches, instruction->address);
    enum symbol_role role = get_target_role(text, instruction);
    if (branch_target) {
        instruction->kind = INSTRUCTION_CONDITIONAL_JUMP;
        instruction->target = branch_target;
    } else if (role == ROLE_RETURN_THUNK || role == ROLE_INDIRECT_THUNK) {
        bool is_conditional = instruction->kind == INSTRUCTION_CONDITIONAL_JUMP;
        instruction->target = is_conditional ? INSTRUCTION_NO_TARGET : 0;
        if (instruction->kind == INSTRUCTION_CALL)
            instruction->kind = INSTRUCTION_INDIRECT_CALL;
        else if (!is_conditional)
            instruction->kind = role == ROLE_RETURN_THUNK ? INSTRUCTION_RETURN : INSTRUCTION_INDIRECT_JUMP;
    } else if (role == ROLE_FTRACE_ENTRY && instruction->kind == INSTRUCTION_CALL) {
        instruction->kind = INSTRUCTION_NOP;
        instruction->target = 0;
    } else if (get_value(&text->replacements, instruction->address)) {
        instruction->kind = INSTRUCTION_PLAIN;
    } else if (instruction->kind == INSTRUCTION_JUMP) {
        patch_feature_test(text, instruction);
    }
}

bool patched_text_is_repeated(const struct patched_text *text, const struct instruction *instruction)
{
    const uint8_t *code = elf_file_get_code(text->file, instruction->address, instruction->size);
    /* The prefix, an optional REX prefix and the opcode. */
    if (!code || text->file->header.e_machine != EM_X86_64 || instruction->size < 2 || instruction->size > 3)
        return false;
    uint8_t opcode = code[instruction->size - 1];
    return code[0] == X86_REP && opcode >= X86_FIRST_STRING_OPCODE && opcode <= X86_LAST_STRING_OPCODE;
}

static enum interrupt_effect get_aarch64_effect(const uint8_t *code)
{
    uint32_t word;
    memcpy(&word, code, sizeof(word));
    if ((word & AARCH64_DAIF_IMMEDIATE_MASK) == AARCH64_DAIFSET_IRQ)
        return INTERRUPTS_DISABLED;
    bool is_enabling = (word & AARCH64_DAIF_IMMEDIATE_MASK) == AARCH64_DAIFCLR_IRQ ||
                       (word & AARCH64_DAIF_REGISTER_MASK) == AARCH64_DAIF_WRITE;
    return is_enabling ? INTERRUPTS_ENABLED : INTERRUPTS_UNCHANGED;
}

enum interrupt_effect patched_text_get_interrupt_effect(const struct patched_text *text,
                                                        const struct instruction *instruction)
{
    enum symbol_role role = instruction->kind == INSTRUCTION_CALL ? get_target_role(text, instruction) : ROLE_NONE;
    const uint8_t *code = elf_file_get_code(text->file, instruction->address, instruction->size);
    if (code && text->file->header.e_machine == EM_AARCH64 && instruction->size == sizeof(uint32_t) && !role)
        return get_aarch64_effect(code);
    uint8_t opcode = code && text->file->header.e_machine == EM_X86_64 && instruction->size == 1
                         ? *code
                         : get_value(&text->replacements, instruction->address);
    if (role == ROLE_DISABLES_INTERRUPTS || opcode == X86_CLI)
        return INTERRUPTS_DISABLED;
    return role == ROLE_ENABLES_INTERRUPTS || opcode == X86_STI || opcode == X86_POPF ? INTERRUPTS_ENABLED
                                                                                      : INTERRUPTS_UNCHANGED;
}
