/* Features: the observable properties of a source location, by which it is recognized in another build. A feature is
 * a 32-bit word with its kind in the top bits, so sorted features are grouped by kind. */
#pragma once

#include <stdint.h>

enum feature_kind {
    FEATURE_KIND_DISCRIMINATOR,
    FEATURE_KIND_COLUMN,
    FEATURE_KIND_COLUMN_GAP, /* The distance between two columns, which survives a change of indentation. */
    FEATURE_KIND_OPERATION,  /* An instruction's signature. */
    FEATURE_KIND_CALLEE,     /* Called or inlined. */
    FEATURE_KIND_FILE,       /* The line is not in the file that declares its function. */
    /* These need the source tree. */
    FEATURE_KIND_TOKEN,
    FEATURE_KIND_TEXT,
    FEATURE_KIND_COUNT,
};

enum {
    FEATURE_VALUE_BITS = 29,
    FEATURE_VALUE_MASK = (1 << FEATURE_VALUE_BITS) - 1,
    FEATURE_INDIRECT_CALLEE = FEATURE_VALUE_MASK,
};

static inline uint32_t feature_create(enum feature_kind kind, uint32_t value)
{
    return (uint32_t)kind << FEATURE_VALUE_BITS | (value & FEATURE_VALUE_MASK);
}

static inline enum feature_kind feature_get_kind(uint32_t feature)
{
    return feature >> FEATURE_VALUE_BITS;
}

static inline uint32_t feature_get_value(uint32_t feature)
{
    return feature & FEATURE_VALUE_MASK;
}
