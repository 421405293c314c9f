#include "binary/dwarf/discriminator.h"

enum {
    FLOW_SENSITIVE_BASE_BITS = 8,
    GCC_BASE_BITS = 8,
    GCC_DUPLICATION_BITS = 7,
};

/* LLVM's fields take 1 bit for zero, 7 bits for a value below 32, and otherwise 14. */
static uint32_t read_llvm_field(uint32_t *bits)
{
    uint32_t field = *bits;
    if (field & 1) {
        *bits >>= 1;
        return 0;
    }
    uint32_t low = field >> 1 & 0x1f;
    *bits >>= field & 0x40 ? 14 : 7;
    return field & 0x40 ? (field >> 7 & 0x7f) << 5 | low : low;
}

/* The first discriminator of a line is stored as 1 if they are flow-sensitive, and else as 2. The other
 * encoding never has a low byte of 0 or 1. */
void discriminator_observe(struct discriminator_features *features, uint32_t stored)
{
    features->has_nonzero |= stored != 0;
    features->has_flow_sensitive_value |= stored && (stored & ((1 << FLOW_SENSITIVE_BASE_BITS) - 1)) <= 1;
    features->has_high_bits |= stored >> FLOW_SENSITIVE_BASE_BITS != 0;
    features->has_value_2 |= stored == 2;
}

struct discriminator discriminator_decode(uint32_t stored, enum discriminator_encoding encoding)
{
    if (encoding == DISCRIMINATOR_PLAIN)
        return (struct discriminator){.base = stored, .duplication = 1};
    if (encoding == DISCRIMINATOR_FLOW_SENSITIVE)
        return (struct discriminator){.base = stored & ((1 << FLOW_SENSITIVE_BASE_BITS) - 1),
                                      .duplication = 1,
                                      .copy = stored >> FLOW_SENSITIVE_BASE_BITS};
    if (encoding == DISCRIMINATOR_GCC)
        return (struct discriminator){.base = stored & ((1 << GCC_BASE_BITS) - 1),
                                      .duplication = (stored >> GCC_BASE_BITS & ((1 << GCC_DUPLICATION_BITS) - 1)) ?: 1,
                                      .copy = stored >> (GCC_BASE_BITS + GCC_DUPLICATION_BITS)};
    uint32_t base = read_llvm_field(&stored);
    return (struct discriminator){.base = base, .duplication = read_llvm_field(&stored) ?: 1};
}

uint32_t discriminator_encode_flow_sensitive(uint32_t base, uint32_t copy)
{
    return base | copy << FLOW_SENSITIVE_BASE_BITS;
}
