/* Decodes DWARF discriminators, which distinguish the basic blocks of one source line. The encoding depends on the
 * compiler, and may include a duplication factor and a copy ID. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum discriminator_encoding {
    DISCRIMINATOR_PLAIN,
    DISCRIMINATOR_LLVM,
    DISCRIMINATOR_FLOW_SENSITIVE,
    DISCRIMINATOR_GCC, /* From GCC 16 on. */
};

/* The properties of a compile unit's discriminators that indicate their encoding. */
struct discriminator_features {
    bool has_nonzero, has_flow_sensitive_value, has_value_2;
    bool has_high_bits; /* Above those of a flow-sensitive base discriminator. */
};

void discriminator_observe(struct discriminator_features *features, uint32_t stored);

/* Whether a compile unit uses the ordinary encoding although its binary has flow-sensitive discriminators. */
static inline bool discriminator_features_exclude_flow_sensitive(struct discriminator_features features)
{
    return features.has_value_2 && !features.has_flow_sensitive_value;
}

struct discriminator {
    uint32_t base;        /* The discriminator in a profile. */
    uint32_t duplication; /* The source iterations for each execution; at least 1. */
    uint32_t copy;        /* Distinguishes copies of a block, whose counts are summed. */
};

struct discriminator discriminator_decode(uint32_t stored, enum discriminator_encoding encoding);

/* The inverse of discriminator_decode() for DISCRIMINATOR_FLOW_SENSITIVE. */
uint32_t discriminator_encode_flow_sensitive(uint32_t base, uint32_t copy);

/* In a binary with pseudo-probes, a call may hold its probe ID instead of a discriminator. */
static inline bool discriminator_is_probe(uint32_t stored)
{
    return (stored & 7) == 7;
}
