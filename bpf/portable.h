/* Macros and branchless helpers with which the unwinder and the interpreter compile both for BPF and for the host. */
#pragma once

#include <linux/types.h>
#include <stdbool.h>

#define INLINE static inline __attribute__((always_inline))
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

/* Optimization barrier: preserves a mask that the verifier must see, or arithmetic that would become a branch. */
#define OPAQUE(variable) __asm__("" : "+r"(variable))

#ifdef __bpf__
/* The verifier checks a global function once, regardless of the number of calls. It assumes that pointer arguments may
 * be null and that scalar arguments may have any value. */
#define NOINLINE __attribute__((noinline))
/* With aligned(1), clang would access words bytewise. Neither JIT requires alignment. */
typedef __u64 __attribute__((may_alias)) unaligned_word;
#else
#define NOINLINE static __attribute__((unused))
typedef __u64 __attribute__((may_alias, aligned(1))) unaligned_word;
#endif

#define ALL_BITS (~(__u64)0)

INLINE __u64 word_load(const __u8 *bytes)
{
    return *(const unaligned_word *)bytes;
}

INLINE void word_store(__u8 *bytes, __u64 value)
{
    *(unaligned_word *)bytes = value;
}

/* Replaces the bits of `mask` in the word at `bytes`. */
INLINE void word_merge(__u8 *bytes, __u64 value, __u64 mask)
{
    *(unaligned_word *)bytes ^= (word_load(bytes) ^ value) & mask;
}

/* Bounds `index` below `limit`, a power of two, in a way that the verifier can track. */
INLINE __u64 mask_index(__u64 index, __u64 limit)
{
    OPAQUE(index);
    return index & (limit - 1);
}

/* Returns the minimum of `index` and `limit`, in a way that the verifier can track. */
INLINE __u64 clamp_index(__u64 index, __u64 limit)
{
    OPAQUE(index);
    return index < limit ? index : limit;
}

/* BPF has no conditional move, and a branch that depends on the sampled code is mispredicted. The mask_if functions
 * return all ones or zero instead, for select_bits(). */
INLINE __u64 mask_if_negative(__u64 value)
{
    OPAQUE(value);
    value = (__s64)value >> 63;
    OPAQUE(value);
    return value;
}

INLINE __u64 mask_if_nonzero(__u64 value)
{
    __u64 negated = -value;
    OPAQUE(negated);
    return mask_if_negative(value | negated);
}

/* `left` and `right` must be below 2^63. */
INLINE __u64 mask_if_equal(__u64 left, __u64 right)
{
    return mask_if_negative((left ^ right) - 1);
}

INLINE __u64 select_bits(__u64 mask, __u64 if_set, __u64 if_clear)
{
    return if_clear ^ ((if_set ^ if_clear) & mask);
}

/* Returns the number of unused high bits in a word that holds `size` bytes, 1 to 8. */
INLINE __u64 count_unused_bits(__u64 size)
{
    return -(size * 8) & 63;
}

INLINE __u64 get_size_mask(__u64 size)
{
    return ALL_BITS >> count_unused_bits(size);
}

INLINE __u64 sign_extend(__u64 value, __u64 size)
{
    return (__s64)(value << count_unused_bits(size)) >> count_unused_bits(size);
}
