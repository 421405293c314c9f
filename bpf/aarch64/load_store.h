/* AArch64 loads and stores. Each performs all memory accesses before writing a general register, so it can be restarted
 * after STEP_NEEDS_REGION. Other threads are not modelled, so memory ordering is ignored. */
#pragma once

#include "integer.h"

INLINE struct value a64_read_base(const struct emulator_state *state, __u64 word)
{
    return a64_read(state, a64_map_sp(a64_get_rn(word)));
}

INLINE void a64_write_back(struct emulator_state *state, __u64 word, struct value offset)
{
    struct value base = a64_read_base(state, word);
    a64_write(state, a64_map_sp(a64_get_rn(word)),
              value_from_inputs(base.bits + offset.bits, base.unknown | offset.unknown));
}

/* Write-back to a base register that is also loaded or stored is unpredictable. */
INLINE bool a64_is_base(__u64 word, __u64 number)
{
    return number == a64_map_sp(a64_get_rn(word));
}

/* Loads or stores the low 1 to 16 bytes of vector register `number`, at state->address plus `offset`. */
NOINLINE int a64_load_store_vector(struct emulator_state *state, __u64 loads, __u64 number, __u64 offset, __u64 size)
{
    REQUIRE_POINTER(state);
    state->result[1] = value_from_bits(0);
    __u64 part = clamp_index(size, 8);
    for (__u64 lane = 0; lane < 2 && 8 * lane < size; lane++) {
        struct value address = value_add_offset(state->address, offset + 8 * lane), loaded = {0};
        int status = loads ? memory_load(&state->memory, address, part, &loaded)
                           : memory_store(&state->memory, address, part, a64_read_lane(state, number, lane));
        if (status != STEP_CONTINUE)
            return status;
        state->result[mask_index(lane, 2)] = value_mask(loaded, get_size_mask(part));
    }
    return loads ? a64_write_vector(state, number, state->result[0], state->result[1]) : STEP_CONTINUE;
}

enum a64_direction {
    A64_STORE,
    A64_LOAD,
    A64_LOAD_SIGNED, /* With a size of 8 bytes, a prefetch. */
    A64_LOAD_SIGNED_32,
};

/* Loads or stores general register `number` at state->address. `direction` is an enum a64_direction. */
INLINE int a64_load_store_integer(struct emulator_state *state, __u64 direction, __u64 number, __u64 size)
{
    if (direction == A64_STORE)
        return memory_store(&state->memory, state->address, size, a64_read(state, number));
    struct value loaded;
    int status = memory_load(&state->memory, state->address, size, &loaded);
    if (UNLIKELY(status != STEP_CONTINUE))
        return status;
    if (direction == A64_LOAD)
        return a64_write(state, number, value_mask(loaded, get_size_mask(size)));
    return a64_write_sized(state, number, 32 * (direction & 1), VALUE_APPLY(sign_extend, loaded, size));
}

/* Fast path of a64_load_store_single() for general registers with a scaled offset and no sign extension. */
INLINE int a64_load_store_at_offset(struct emulator_state *state, __u64 word)
{
    __u64 scale = a64_get_field(word, 31, 30);
    struct value base = a64_read_base(state, word);
    state->address = a64_untag(value_from_inputs(base.bits + (a64_get_field(word, 21, 10) << scale), base.unknown));
    return a64_load_store_integer(state, a64_get_bit(word, 22), a64_get_rd(word), 1ull << scale);
}

/* Loads or stores one register, at an immediate or register offset from the base. */
NOINLINE int a64_load_store_single(struct emulator_state *state, __u64 word)
{
    enum {
        UNSCALED,
        POST_INDEX,
        UNPRIVILEGED,
        PRE_INDEX
    };
    REQUIRE_POINTER(state);
    __u64 direction = a64_get_field(word, 23, 22), scale = a64_get_field(word, 31, 30), mode = UNSCALED;
    bool is_vector = a64_get_bit(word, 26);
    scale |= (direction & 2 * is_vector) * 2;
    struct value offset = value_from_bits(a64_get_field(word, 21, 10) << scale);
    if (!a64_get_bit(word, 24) && a64_get_bit(word, 21)) {
        if (!a64_matches(word, 0x4c00, 0x4800))
            return TRACE_END_INSTRUCTION;
        offset = a64_read_rm(state, word);
        offset = VALUE_APPLY(a64_extend, offset, a64_get_field(word, 15, 13), scale * a64_get_bit(word, 12));
    } else if (!a64_get_bit(word, 24)) {
        mode = a64_get_field(word, 11, 10);
        offset = value_from_bits(a64_get_signed_field(word, 20, 12));
    }
    struct value base = a64_read_base(state, word);
    state->address = a64_untag(
        value_from_inputs(base.bits + (offset.bits & ~mask_if_equal(mode, POST_INDEX)), base.unknown | offset.unknown));
    int status;
    if (is_vector) {
        if (scale > 4 || mode == UNPRIVILEGED)
            return TRACE_END_INSTRUCTION;
        status = a64_load_store_vector(state, direction & 1, a64_get_rd(word), 0, 1ull << scale);
    } else if (UNLIKELY(direction + scale > 4)) {
        return direction == A64_LOAD_SIGNED && mode == UNSCALED ? STEP_CONTINUE : TRACE_END_INSTRUCTION;
    } else if (UNLIKELY(mode & 1 && a64_is_base(word, a64_get_rd(word)))) {
        return TRACE_END_INSTRUCTION;
    } else {
        status = a64_load_store_integer(state, direction, a64_get_rd(word), 1ull << scale);
    }
    if (mode & 1 && status == STEP_CONTINUE)
        a64_write_back(state, word, value_from_bits(a64_get_signed_field(word, 20, 12)));
    return status;
}

/* `size` is the access size per register. */
INLINE int a64_load_store_integer_pair(struct emulator_state *state, __u64 word, __u64 size)
{
    struct memory *memory = &state->memory;
    int status;
    if (!a64_get_bit(word, 22)) {
        status = memory_store(memory, state->address, size, a64_read(state, a64_get_rd(word)));
        return status != STEP_CONTINUE ? status
                                       : memory_store(memory, value_add_offset(state->address, size), size,
                                                      a64_read(state, a64_get_ra(word)));
    }
    status = memory_load(memory, state->address, size, &state->result[0]);
    if (status == STEP_CONTINUE)
        status = memory_load(memory, value_add_offset(state->address, size), size, &state->result[1]);
    if (UNLIKELY(status != STEP_CONTINUE))
        return status;
    __u64 option = 2 + a64_get_bit(word, 31) + 4 * a64_get_bit(word, 30);
    a64_write(state, a64_get_rd(word), VALUE_APPLY(a64_extend, state->result[0], option, 0));
    return a64_write(state, a64_get_ra(word), VALUE_APPLY(a64_extend, state->result[1], option, 0));
}

NOINLINE int a64_load_store_pair(struct emulator_state *state, __u64 word)
{
    enum {
        NON_TEMPORAL,
        POST_INDEX,
        OFFSET,
        PRE_INDEX
    };
    REQUIRE_POINTER(state);
    __u64 kind = a64_get_field(word, 31, 30), mode = a64_get_field(word, 24, 23), loads = a64_get_bit(word, 22);
    bool is_vector = a64_get_bit(word, 26);
    __u64 size = 4ull << (is_vector ? kind : kind / 2), offset = a64_get_signed_field(word, 21, 15) * size;
    if (kind == 3 || (loads && a64_get_rd(word) == a64_get_ra(word)))
        return TRACE_END_INSTRUCTION;
    struct value base = a64_read_base(state, word);
    state->address =
        a64_untag(value_from_inputs(base.bits + (offset & ~mask_if_equal(mode, POST_INDEX)), base.unknown));
    int status;
    if (is_vector) {
        status = a64_load_store_vector(state, loads, a64_get_rd(word), 0, size);
        if (status == STEP_CONTINUE)
            status = a64_load_store_vector(state, loads, a64_get_ra(word), size, size);
    } else if ((kind == 1 && (!loads || mode == NON_TEMPORAL)) ||
               (mode & 1 && (a64_is_base(word, a64_get_rd(word)) || a64_is_base(word, a64_get_ra(word))))) {
        return TRACE_END_INSTRUCTION;
    } else {
        status = a64_load_store_integer_pair(state, word, size);
    }
    if (mode & 1 && status == STEP_CONTINUE)
        a64_write_back(state, word, value_from_bits(offset));
    return status;
}

NOINLINE int a64_load_literal(struct emulator_state *state, __u64 word)
{
    REQUIRE_POINTER(state);
    __u64 kind = a64_get_field(word, 31, 30);
    state->address = value_from_bits(state->trace.ip + 4 * a64_get_signed_field(word, 23, 5));
    if (kind == 3)
        return a64_get_bit(word, 26) ? TRACE_END_INSTRUCTION : STEP_CONTINUE;
    if (a64_get_bit(word, 26))
        return a64_load_store_vector(state, true, a64_get_rd(word), 0, 4ull << kind);
    return a64_load_store_integer(state, kind == 2 ? A64_LOAD_SIGNED : A64_LOAD, a64_get_rd(word), 4ull << kind % 2);
}

INLINE void a64_set_address_to_base(struct emulator_state *state, __u64 word)
{
    state->address = a64_untag(a64_read_base(state, word));
}

INLINE int a64_clobber_memory(struct emulator_state *state, __u64 size)
{
    return memory_clobber(&state->memory, state->address.bits, state->address.unknown, size);
}

/* ld1 to ld4 and st1 to st4. Only the forms that move entire registers without interleaving are emulated. */
NOINLINE int a64_load_store_structures(struct emulator_state *state, __u64 word)
{
    REQUIRE_POINTER(state);
    __u64 operation = a64_get_field(word, 15, 12), loads = a64_get_bit(word, 22), count, size;
    bool is_single = a64_get_bit(word, 24), writes_back = a64_get_bit(word, 23);
    if (is_single) {
        __u64 scale = operation / 4, coded = a64_get_field(word, 11, 10);
        count = 1 + (operation & 2) + a64_get_bit(word, 21);
        size = 1ull << (scale == 3 ? coded : scale + (scale == 2 && coded == 1));
    } else {
        count = a64_get_bit(word, 21) ? 0 : 0x20213030404 >> 4 * operation & 7;
        size = 8ull << a64_get_bit(word, 30);
    }
    if (!count || (!writes_back && a64_get_rm(word)))
        return TRACE_END_INSTRUCTION;
    a64_set_address_to_base(state, word);
    bool is_emulated = !is_single && operation & 2;
    int status = is_emulated || loads ? STEP_CONTINUE : a64_clobber_memory(state, count * size);
    for (__u64 index = 0; index < 4 && index < count && status == STEP_CONTINUE; index++) {
        if (is_emulated)
            status = a64_load_store_vector(state, loads, a64_get_rd(word) + index, index * size, size);
        else if (loads)
            a64_clobber_vector(state, a64_get_rd(word) + index);
    }
    if (writes_back && status == STEP_CONTINUE)
        a64_write_back(state, word,
                       a64_get_rm(word) == A64_ZERO ? value_from_bits(count * size) : a64_read_rm(state, word));
    return status;
}

/* Returns the value stored by ldadd, ldclr, ldeor, ldset, ldsmax, ldsmin, ldumax, ldumin or swp. */
INLINE struct value a64_compute_atomic(__u64 operation, struct value old, struct value operand, __u64 size)
{
    __u64 unknown_mask = (old.unknown | operand.unknown) & get_size_mask(size);
    switch (operation) {
    case 0:
        return value_from_inputs(old.bits + operand.bits, unknown_mask);
    case 1:
        return value_and(old, value_not(operand));
    case 2:
        return value_xor(old, operand, 0);
    case 3:
        return value_or(old, operand);
    case 8:
        return operand;
    default: {
        __u64 bias = (~operation & 2) << 62, unused_bits = count_unused_bits(size);
        bool is_less = (old.bits << unused_bits ^ bias) < (operand.bits << unused_bits ^ bias);
        return value_from_inputs(is_less == (operation & 1) ? old.bits : operand.bits, unknown_mask);
    }
    }
}

/* The atomic operations of the Large System Extensions, on one register. */
NOINLINE int a64_execute_atomic(struct emulator_state *state, __u64 word)
{
    REQUIRE_POINTER(state);
    __u64 size = 1ull << a64_get_field(word, 31, 30), operation = a64_get_field(word, 15, 12),
          destination = a64_get_rd(word);
    bool compares = !a64_get_bit(word, 29);
    if (!compares && operation > 8)
        return TRACE_END_INSTRUCTION;
    a64_set_address_to_base(state, word);
    int status = memory_load_slow(&state->memory, state->address.bits, state->address.unknown, size);
    if (status != STEP_CONTINUE)
        return status;
    struct value old = state->result[0] = value_mask(state->memory.loaded, get_size_mask(size));
    struct value operand = a64_read_rm(state, word), stored;
    if (compares) {
        struct value difference = value_mask(value_xor(old, operand, 0), get_size_mask(size));
        stored = value_select(mask_if_nonzero(difference.bits), old, a64_read(state, destination));
        stored.unknown |= mask_if_nonzero(difference.unknown);
        destination = a64_get_rm(word);
    } else {
        stored = a64_compute_atomic(operation, old, operand, size);
    }
    status = memory_store(&state->memory, state->address, size, stored);
    return status == STEP_CONTINUE ? a64_write(state, destination, state->result[0]) : status;
}

/* An exclusive store may fail spuriously, so its status and the memory become unknown. The register pair forms also
 * only clobber their outputs. */
INLINE int a64_execute_exclusive(struct emulator_state *state, __u64 word, __u64 size)
{
    bool is_pair = a64_get_bit(word, 21), compares = is_pair && !a64_get_bit(word, 31);
    if (a64_get_bit(word, 22) && !compares) {
        a64_write(state, a64_get_rd(word), VALUE_UNKNOWN);
        return a64_write(state, a64_get_ra(word), VALUE_UNKNOWN);
    }
    int status = a64_clobber_memory(state, is_pair ? 8ull << a64_get_bit(word, 30) : size);
    if (status != STEP_CONTINUE)
        return status;
    if (compares)
        a64_write(state, a64_get_rm(word) | 1, VALUE_UNKNOWN);
    return a64_write(state, a64_get_rm(word), (struct value){0, compares ? ALL_BITS : 1});
}

/* Exclusive, acquiring and releasing accesses. All have a base and no offset. */
NOINLINE int a64_load_store_ordered(struct emulator_state *state, __u64 word)
{
    REQUIRE_POINTER(state);
    __u64 size = 1ull << a64_get_field(word, 31, 30);
    a64_set_address_to_base(state, word);
    bool loads = a64_matches(word, 0x3f7f7c00, 0x085f7c00) || a64_matches(word, 0x3ffffc00, 0x38bfc000);
    if (loads || a64_matches(word, 0x3fff7c00, 0x089f7c00))
        return a64_load_store_integer(state, loads, a64_get_rd(word), size);
    bool is_exclusive = a64_matches(word, 0x3fe07c00, 0x08007c00) || a64_matches(word, 0xbfe00000, 0x88200000) ||
                        a64_matches(word, 0xbfff0000, 0x887f0000) || a64_matches(word, 0xbfa17c01, 0x08207c00);
    return is_exclusive ? a64_execute_exclusive(state, word, size) : TRACE_END_INSTRUCTION;
}

INLINE int a64_load_store_uncommon(struct emulator_state *state, __u64 word)
{
    if (a64_matches(word, 0xbe000000, 0x0c000000))
        return a64_load_store_structures(state, word);
    if (a64_matches(word, 0x3b000000, 0x18000000))
        return a64_load_literal(state, word);
    /* ldapur and stlur are encoded like ldur and stur, but have no prefetch. */
    if (a64_matches(word, 0x3f200c00, 0x19000000) && !a64_matches(word, 0xc0c00000, 0xc0800000))
        return a64_load_store_single(state, word ^ 0x21000000);
    /* How the memory copy and set instructions divide their work is implementation-defined. */
    if (a64_matches(word, 0x3b200c00, 0x19000400))
        return TRACE_END_STORE;
    bool is_ldapr = a64_get_field(word, 15, 12) == 12;
    if (a64_matches(word, 0x3fa07c00, 0x08a07c00) || (a64_matches(word, 0x3f200c00, 0x38200000) && !is_ldapr))
        return a64_execute_atomic(state, word);
    return a64_load_store_ordered(state, word);
}

INLINE int a64_load_store(struct emulator_state *state, __u64 word)
{
    if (UNLIKELY(!a64_get_bit(word, 29) || a64_matches(word, 0x3f200c00, 0x38200000)))
        return a64_load_store_uncommon(state, word);
    return a64_get_bit(word, 28) ? a64_load_store_single(state, word) : a64_load_store_pair(state, word);
}
