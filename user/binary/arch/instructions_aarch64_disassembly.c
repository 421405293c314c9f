/* AArch64 disassembly. Capstone 4 supports only Armv8.0, so the later instructions that compilers emit in ordinary
 * code are formatted from templates. */
#include "binary/arch/instructions_aarch64.h"

#ifdef HAVE_CAPSTONE

#include "binary/arch/aarch64_word.h"
#include "binary/arch/capstone_disassembly.h"

/* In a format, "%" and a letter stand for a field of the instruction:
 *   d, n, m   a 64-bit register, from bit 0, 5 or 16;   D, N   the same, where number 31 is sp
 *   t, s      the register from bit 0 or 16, as wide as the access;   z   the access's suffix
 *   k         the key, from bit 10;   o, O   the ordering of an atomic operation, and of cas
 *   i         an unscaled offset;   a   the name of an atomic operation;   p   that of a pac or aut */
static const struct instruction_template {
    uint32_t mask, pattern;
    const char *format;
} templates[] = {
    {0xffffffff, 0xd50320ff, "xpaclri"},
    {0xffffffff, 0xd503211f, "pacia1716"},
    {0xffffffff, 0xd503215f, "pacib1716"},
    {0xffffffff, 0xd503219f, "autia1716"},
    {0xffffffff, 0xd50321df, "autib1716"},
    {0xffffffff, 0xd503229f, "csdb"},
    {0xffffffff, 0xd503231f, "paciaz"},
    {0xffffffff, 0xd503233f, "paciasp"},
    {0xffffffff, 0xd503235f, "pacibz"},
    {0xffffffff, 0xd503237f, "pacibsp"},
    {0xffffffff, 0xd503239f, "autiaz"},
    {0xffffffff, 0xd50323bf, "autiasp"},
    {0xffffffff, 0xd50323df, "autibz"},
    {0xffffffff, 0xd50323ff, "autibsp"},
    {0xffffffff, 0xd503241f, "bti"},
    {0xffffffff, 0xd503245f, "bti c"},
    {0xffffffff, 0xd503249f, "bti j"},
    {0xffffffff, 0xd50324df, "bti jc"},
    {0xfffffbff, 0xd65f0bff, "reta%k"},
    {0xfffff81f, 0xd61f081f, "bra%kz %n"},
    {0xfffff81f, 0xd63f081f, "blra%kz %n"},
    {0xfffff800, 0xd71f0800, "bra%k %n, %D"},
    {0xfffff800, 0xd73f0800, "blra%k %n, %D"},
    {0xffffe000, 0xdac10000, "%p%k %d, %N"},
    {0xffffe3e0, 0xdac123e0, "%pz%k %d"},
    {0xffffffe0, 0xdac143e0, "xpaci %d"},
    {0xffffffe0, 0xdac147e0, "xpacd %d"},
    {0xffe0fc00, 0x9ac03000, "pacga %d, %n, %m"},
    {0x3fa07c00, 0x08a07c00, "cas%O%z %s, %t, [%N]"},
    {0x3f208c00, 0x38200000, "ld%a%o%z %s, %t, [%N]"},
    {0x3f20fc00, 0x38208000, "swp%o%z %s, %t, [%N]"},
    {0x3ffffc00, 0x38bfc000, "ldapr%z %t, [%N]"},
    {0x3fe00c00, 0x19400000, "ldapur%z %t, [%N, #%i]"},
    {0x3fe00c00, 0x19000000, "stlur%z %t, [%N, #%i]"},
};

static char *format_register(uint32_t word, unsigned position, char width, const char *register_31_name)
{
    unsigned number = word_field(word, position, 5);
    if (number == 31)
        return register_31_name ? xstrdup(register_31_name) : string_format("%czr", width);
    return string_format("%c%u", width, number);
}

static char *format_field(uint32_t word, char letter)
{
    static const char *const sizes[] = {"b", "h", "", ""}, *const orderings[] = {"", "l", "a", "al"};
    static const char *const atomics[] = {"add", "clr", "eor", "set", "smax", "smin", "umax", "umin"};
    static const char *const pac_operations[] = {"paci", "pacd", "auti", "autd"};
    switch (letter) {
    case 'd':
    case 'D':
        return format_register(word, 0, 'x', letter == 'D' ? "sp" : NULL);
    case 'n':
    case 'N':
        return format_register(word, 5, 'x', letter == 'N' ? "sp" : NULL);
    case 'm':
        return format_register(word, 16, 'x', NULL);
    case 't':
    case 's':
        return format_register(word, letter == 's' ? 16 : 0, word_field(word, 30, 2) == 3 ? 'x' : 'w', NULL);
    case 'z':
        return xstrdup(sizes[word_field(word, 30, 2)]);
    case 'k':
        return xstrdup(word_field(word, 10, 1) ? "b" : "a");
    case 'o':
        return xstrdup(orderings[word_field(word, 22, 2)]);
    case 'O':
        return xstrdup(orderings[2 * word_field(word, 22, 1) + word_field(word, 15, 1)]);
    case 'a':
        return xstrdup(atomics[word_field(word, 12, 3)]);
    case 'p':
        return xstrdup(pac_operations[word_field(word, 11, 2)]);
    default:
        return string_format("%d", (int)word_signed_field(word, 12, 9));
    }
}

static char *expand_format(uint32_t word, const char *format)
{
    const char *percent = strchr(format, '%');
    if (!percent)
        return xstrdup(format);
    AUTO_FREE char *field = format_field(word, percent[1]);
    AUTO_FREE char *rest = expand_format(word, percent + 2);
    return string_format("%.*s%s%s", (int)(percent - format), format, field, rest);
}

static const char *find_format(const struct instruction_template *table, size_t count, uint32_t word)
{
    for (size_t i = 0; i < count; i++)
        if (word_matches(word, table[i].mask, table[i].pattern))
            return table[i].format;
    return NULL;
}

/* Returns a comment that names the encoding group of an instruction that cannot be disassembled, or "". */
static const char *get_group_comment(uint32_t word)
{
    static const struct instruction_template groups[] = {
        {0x1e000000, 0x04000000, " // SVE"},
        {0x9e000000, 0x80000000, " // SME"},
        {0x0e000000, 0x0e000000, " // SIMD or floating point"},
        {0x3b200c00, 0x19000400, " // memory copy or set"},
        {0x0a000000, 0x08000000, " // load or store"},
    };
    return find_format(groups, ARRAY_SIZE(groups), word) ?: "";
}

char *aarch64_disassemble(const uint8_t *code, const struct instruction *instruction)
{
    if (instruction->size != AARCH64_WORD)
        return NULL;
    uint32_t word = word_load(code);
    if (word <= UINT16_MAX)
        return string_format("udf #%u", word);
    const char *format = find_format(templates, ARRAY_SIZE(templates), word);
    if (format)
        return expand_format(word, format);
    char *disassembly =
        capstone_disassemble(CS_ARCH_ARM64, CS_MODE_LITTLE_ENDIAN, code, AARCH64_WORD, instruction->address, 0);
    return disassembly ?: string_format(".inst %#010x%s", word, get_group_comment(word));
}

#endif
