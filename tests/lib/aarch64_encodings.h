/* Seeded random AArch64 instructions. Many are invalid. */
#pragma once

#include "random_values.h"

/* An instruction that must be emulated exactly in some of its encodings. The bits in `free` are randomized. */
struct a64_form {
    const char *name;
    uint32_t fixed, free;
};

/* clang-format off */
static const struct a64_form forms[] = {
    {"adr", 0x10000000, 0xe0ffffff},            {"add immediate", 0x11000000, 0xe07fffff},
    {"logic immediate", 0x12000000, 0xe07fffff}, {"move wide", 0x12800000, 0xe07fffff},
    {"bit field 32", 0x13000000, 0x601f7fff},   {"bit field 64", 0x93400000, 0x603fffff},
    {"extr", 0x13800000, 0x805fffff},           {"logic", 0x0a000000, 0xe0ffffff},
    {"add", 0x0b000000, 0xe0dfffff},            {"add extended", 0x0b200000, 0xe01fffff},
    {"adc", 0x1a000000, 0xe01f03ff},            {"ccmp", 0x3a400000, 0xc01ffbef},
    {"csel", 0x1a800000, 0xc01ff7ff},           {"divide", 0x1ac00800, 0x801f07ff},
    {"shift", 0x1ac02000, 0x801f0fff},          {"reverse", 0x5ac00000, 0x80000fff},
    {"clz", 0x5ac01000, 0x800007ff},            {"madd", 0x1b000000, 0x801fffff},
    {"smaddl", 0x9b200000, 0x009fffff},         {"smulh", 0x9b407c00, 0x009f03ff},
    {"pac and aut", 0xdac10000, 0x00001fff},    {"pacz, autz and xpac", 0xdac103e0, 0x00007c1f},
    {"b", 0x14000000, 0x83ffffff},              {"b.cond", 0x54000000, 0x00ffffef},
    {"cbz", 0x34000000, 0x81ffffff},            {"tbz", 0x36000000, 0x81ffffff},
    {"br", 0xd61f0000, 0x002003e0},             {"ret", 0xd65f0000, 0x000003e0},
    {"braaz", 0xd61f081f, 0x002007e0},          {"braa", 0xd71f0800, 0x002007ff},
    {"retaa", 0xd65f0bff, 0x00000400},          {"hint", 0xd503201f, 0x000007e0},
    {"barrier", 0xd503301f, 0x00000fe0},        {"tpidr_el0", 0xd51bd040, 0x0020001f},
    {"nzcv", 0xd51b4200, 0x0020001f},           {"dczid_el0", 0xd53b00e0, 0x0000001f},
    {"fpcr", 0xd51b4400, 0x0020003f},           {"dc zva", 0xd50b7420, 0x0000001f},
    {"ldr", 0x39000000, 0xc0ffffff},            {"ldr indexed", 0x38000000, 0xc0dfffff},
    {"ldr register", 0x38200800, 0xc0dff3ff},   {"ldr literal", 0x18010000, 0xc0007fff},
    {"ldp", 0x28000000, 0xc1ffffff},            {"ldapur", 0x19000000, 0xc0dff3ff},
    {"ldxr", 0x085f7c00, 0xc00083ff},           {"ldar", 0x08df7c00, 0xc00083ff},
    {"stlr", 0x089f7c00, 0xc00083ff},           {"ldapr", 0x38bfc000, 0xc00003ff},
    {"cas", 0x08a07c00, 0xc05f83ff},            {"ldadd", 0x38200000, 0xc0df73ff},
    {"swp", 0x38208000, 0xc0df03ff},            {"vector ldr", 0x3d000000, 0xc0ffffff},
    {"vector ldr indexed", 0x3c000000, 0xc0dfffff}, {"vector ldr register", 0x3c200800, 0xc0dff3ff},
    {"vector literal", 0x1c010000, 0xc0007fff}, {"vector ldp", 0x2c000000, 0xc1ffffff},
    {"ld1", 0x0c000000, 0x4040ffff},            {"ld1 indexed", 0x0c800000, 0x405fffff},
    {"movi", 0x0f000400, 0x6007f3ff},           {"dup and umov", 0x0e000400, 0x401f3bff},
    {"ins", 0x6e000400, 0x001f7bff},            {"ext", 0x6e000000, 0x001f7bff},
    {"vector logic", 0x0e201c00, 0x60df03ff},   {"cmhi", 0x0e203400, 0x60df0bff},
    {"umax", 0x0e206400, 0x60df0bff},           {"vector add and cmeq", 0x0e208400, 0x60df0bff},
    {"umaxp", 0x0e20a400, 0x60df0bff},          {"addp", 0x0e20bc00, 0x40df03ff},
    {"cmeq zero", 0x0e209800, 0x40c003ff},      {"shrn", 0x0f008400, 0x003f03ff},
    {"xtn", 0x0e212800, 0x00c003ff},            {"mvn", 0x2e205800, 0x400003ff},
    {"cnt", 0x0e205800, 0x000003ff},            {"addv", 0x0e31b800, 0x000003ff},
    {"uaddlv", 0x2e303800, 0x000003ff},         {"fmov integer", 0x1e260000, 0x80c903ff},
    {"fmov", 0x1e204000, 0x004003ff},           {"fmov immediate", 0x1e201000, 0x005fe01f},
    {"fcmp", 0x1e202000, 0x005f03f8},           {"cntb", 0x0420e3e0, 0x00cf001f},
    {"whilelo", 0x25200c00, 0x001f13ef},        {"ld1b", 0xa400a000, 0x000f1fff},
    {"st1b", 0xe400e000, 0x000f1fff},
};

/* These only clobber their outputs, and are too rare among random words. */
static const struct a64_form clobbering_forms[] = {
    {"stxr", 0x08007c00, 0xc01f83ff},           {"stxp", 0x88200000, 0x401fffff},
    {"ldxp", 0x887f0000, 0x4000ffff},           {"casp", 0x08207c00, 0x405e83fe},
    {"crc32", 0x1ac04000, 0x801f1fff},          {"pacga", 0x9ac03000, 0x001f03ff},
    {"rndr", 0xd53b2400, 0x0000003f},           {"ld1 single", 0x0d000000, 0x4060ffff},
    {"ld1 single indexed", 0x0d800000, 0x407fffff}, {"convert", 0x1e200000, 0x80df03ff},
    {"fjcvtzs", 0x1e7e0000, 0x000003ff},        {"float", 0x1e000000, 0x80ffffff},
    {"sve integer", 0x04200000, 0x01dfffff},    {"sve predicate", 0x25000000, 0x00ffffff},
    {"incp", 0x25288000, 0x00c70fff},
};
/* clang-format on */

#define FORM_COUNT (sizeof(forms) / sizeof(*forms))
#define CLOBBERING_FORM_COUNT (sizeof(clobbering_forms) / sizeof(*clobbering_forms))

/* Returns a random word, a form with one bit flipped, or a form. Only the last can give `form` < FORM_COUNT. */
static inline uint32_t random_next_instruction(uint64_t *state, size_t *form)
{
    size_t chosen = random_next_word(state) % (FORM_COUNT + CLOBBERING_FORM_COUNT);
    const struct a64_form *found = chosen < FORM_COUNT ? &forms[chosen] : &clobbering_forms[chosen - FORM_COUNT];
    uint32_t word = found->fixed | (random_next_word(state) & found->free);
    unsigned variant = random_next_word(state) % 4;
    *form = variant < 2 ? FORM_COUNT : chosen;
    return variant == 0 ? random_next_word(state) : variant == 1 ? word ^ 1u << random_next_word(state) % 32 : word;
}
