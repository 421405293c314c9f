/* The decoded form of an x86-64 instruction: its operation, operand slots and traits. */
#pragma once

#include "../portable.h"

enum x86_operation {
    /* These end a trace. Opcodes that are missing from the tables decode to zero. */
    X86_UNSUPPORTED,
    X86_SYSTEM_CALL,
    X86_TRAP,

    X86_UNDECODED, /* Follows the last instruction of a block. */

    /* These make up about 90% of executed instructions. */
    X86_MOVE,
    X86_ADD, /* Also subtracts and compares: the parameter is 1 for those. */
    X86_AND,
    X86_LOAD_ADDRESS,
    X86_XOR,
    X86_OR,
    X86_MOVE_SIGNED,
    X86_NOP,
    X86_POP, /* This and X86_RETURN load from the stack, and add their immediate to rsp. */
    X86_PUSH,
    X86_JUMP_IF, /* The parameter is the condition. */
    X86_JUMP,    /* For this and X86_CALL, the parameter is 1 if the target is relative. */
    X86_CALL,
    X86_RETURN,

    /* Other integer instructions that have one result. */
    X86_SHIFT_LEFT,
    X86_SHIFT_RIGHT,
    X86_SHIFT_SIGNED,
    X86_ROTATE, /* The parameter is 1 for right. */
    X86_MOVE_IF,
    X86_SET_IF,
    X86_ADD_WITH_CARRY,
    X86_INCREMENT,
    X86_NEGATE,
    X86_NOT,
    X86_MULTIPLY,
    X86_BIT_TEST,   /* The parameter is an enum x86_bit_change. */
    X86_LOWEST_BIT, /* For this and X86_HIGHEST_BIT, the parameter is 1 for tzcnt and lzcnt. */
    X86_HIGHEST_BIT,
    X86_COUNT_BITS,
    X86_SWAP_BYTES,
    X86_BROADCAST_SIGN,
    X86_AND_NOT,
    X86_KEEP_LOW_BITS,
    X86_CLEAR_LOWEST_BIT,
    X86_CLOBBER, /* Not emulated: the destination, and the registers in the parameter, become unknown. */

    /* Integer instructions that have several results. */
    X86_MULTIPLY_WIDE, /* For this and X86_DIVIDE, the parameter is 1 if signed. */
    X86_DIVIDE,
    X86_EXCHANGE, /* The parameter is 1 if a register with itself means nop. */
    X86_EXCHANGE_ADD,
    X86_COMPARE_EXCHANGE,
    X86_LEAVE,
    X86_FILL, /* For this and X86_COPY, the parameter is 1 with a rep prefix. */
    X86_COPY,

    /* From here on, register operands are vector registers unless noted. */
    X86_VECTOR_CLOBBER, /* The parameter is an enum x86_extra_output. */
    X86_VECTOR_ZERO_UPPER,
    X86_VECTOR_FROM_INTEGER, /* The source is an integer. */
    X86_VECTOR_TO_INTEGER,   /* The destination is an integer. */
    X86_VECTOR_BYTE_SIGNS,   /* The destination is an integer. */
    X86_VECTOR_COMPARE_FLOAT,
    /* The mask register operations that glibc's AVX-512 string functions use. */
    X86_MASK_FROM_INTEGER,
    X86_MASK_TO_INTEGER,
    X86_MASK_COMPARE_BYTES, /* The parameter is an enum x86_byte_test, plus 8 times the number of the
                               governing mask. */
    X86_VECTOR_MOVE,
    X86_VECTOR_MOVE_BYTES, /* The parameter is the number of the mask that selects them. */
    X86_VECTOR_MERGE,      /* The source replaces the low bytes of the other operand. */
    X86_VECTOR_SHUFFLE,    /* The parameter is X86_LANES(). */
    X86_VECTOR_SHUFFLE_DWORDS,
    X86_VECTOR_INTERLEAVE_DWORDS,
    X86_VECTOR_XOR,
    X86_VECTOR_AND,
    X86_VECTOR_OR,
    X86_VECTOR_ADD, /* For this and X86_VECTOR_EQUAL, the parameter is the size of an element. */
    X86_VECTOR_EQUAL,

    /* Only in the opcode tables: the parameter is a group, and the operation says which field selects the member. */
    X86_BY_REG,
    X86_BY_RM,
    X86_BY_MOD,    /* Memory, register. */
    X86_BY_PREFIX, /* None, 66, F3, F2. */
    X86_PREFIX,
};

enum x86_bit_change {
    X86_BIT_KEEP,
    X86_BIT_SET,
    X86_BIT_CLEAR,
    X86_BIT_FLIP,
};

/* The per-byte predicate of X86_MASK_COMPARE_BYTES. */
enum x86_byte_test {
    X86_BYTES_EQUAL,
    X86_BYTES_DIFFER,
    X86_BYTES_DISJOINT,
    X86_BYTES_OVERLAP,
    X86_BYTES_BY_IMMEDIATE, /* Only in the opcode tables. */
};

/* The outputs of X86_VECTOR_CLOBBER other than the destination. */
enum x86_extra_output {
    X86_WRITES_OTHER = 1,
    X86_WRITES_FLAGS = 2,
};

/* Where the two 8-byte lanes of each 16 bytes of a result come from. */
enum x86_lane_source {
    X86_OTHER_LOW,
    X86_OTHER_HIGH,
    X86_SOURCE_LOW,
    X86_SOURCE_HIGH,
};
#define X86_LANES(low, high) (X86_##low | X86_##high << 2)

/* An operand is a byte offset into the register file: eight times the register's number, and one more for
 * ah, ch, dh and bh. Further slots make every other kind of operand look like a register. */
enum x86_slot {
    X86_RAX = 0,
    X86_RCX = 8,
    X86_RDX = 16,
    X86_RBX = 24,
    X86_RSP = 32,
    X86_RBP = 40,
    X86_RSI = 48,
    X86_RDI = 56,
    X86_MEMORY = 128, /* The value that was loaded, or is to be stored. */
    X86_IMMEDIATE = 136,
    X86_ZERO = 144,
    X86_NEXT_IP = 152, /* The address of the next instruction. */
    X86_ONE = 160,
    X86_FS = 168,
    X86_UNKNOWN = 176,
};

enum x86_trait {
    X86_LOADS = 1,     /* The memory operand is read, with the source's size. */
    X86_STORES = 2,    /* The memory operand is written, with the destination's size. */
    X86_ADDRESSES = 4, /* Only the address of the memory operand is used. */
    X86_HAS_MODRM = 8,
    X86_NO_RESULT = 16,      /* The destination is only read. */
    X86_KEEPS_FLAGS = 32,    /* For shifts, rotations and X86_CLOBBER, which otherwise write flags. */
    X86_THREE_OPERANDS = 64, /* `other` replaces the destination as an input; with X86_CLOBBER it is written. */
    X86_ZEROES_UPPER = 128,  /* VEX or EVEX: the rest of a vector register is zeroed. */
};
#define X86_MEMORY_TRAITS (X86_LOADS | X86_STORES | X86_ADDRESSES)

struct x86_instruction {
    __u8 operation; /* enum x86_operation */
    __u8 parameter;
    __u8 traits; /* enum x86_trait. The memory traits are clear if there is no memory operand. */
    __u8 length;
    __u8 size, source_size;
    __u8 destination, source, other; /* enum x86_slot */

    /* Only with a memory operand. */
    __u8 base, index; /* enum x86_slot */
    __u8 scale;       /* A shift. */

    /* Derived from the other members at decode time, to speed up execution. */
    __u8 result;                          /* The destination, unless that is only read. */
    __u8 unused_bits, source_unused_bits; /* count_unused_bits() of the sizes. */

    __u8 immediate_shift; /* 0 for an 8-byte immediate, which never comes with a displacement. */
    union {
        struct {
            __s32 displacement, short_immediate;
        };
        __s64 constants;
    };
};

INLINE __u64 x86_get_immediate(const struct x86_instruction *instruction)
{
    return instruction->constants >> instruction->immediate_shift;
}
