/* The AArch64 ABI. The vDSO, the PLT, linker veneers and the signal trampoline have no CFI, so their unwind rules
 * come from a backward dataflow analysis from each return: a register that is restored was saved earlier. */
#include "binary/arch/abi.h"

#include "binary/arch/aarch64_word.h"
#include "stack_effect_aarch64.h"

#ifndef R_AARCH64_IRELATIVE /* musl's <elf.h> lacks it. */
#define R_AARCH64_IRELATIVE 1032
#endif

enum {
    POINTER_SIZE = 8,
    LINK_REGISTER = 30,
    PASS_LIMIT = 4,             /* Each pass resolves one more backward branch. */
    MAX_ENTRY_POINT_SIZE = 256, /* Entry points are a few instructions. */
    FRAME_SIZE_LIMIT = 1 << 30,
    /* In the kernel's struct rt_sigframe: x0 to x30, then sp and pc. */
    SIGNAL_REGISTERS = 312,
};

#define BTI_C 0xd503245f
#define AUTIA1716 0xd503219f
#define BR_X16 0xd61f0200
#define BR_X17 0xd61f0220
#define ADD_X16_X16_X17 0x8b110210
#define PUSH_X16_X30 0xa9bf7bf0
#define MOV_X0_SP 0x910003e0
#define MOV_X8_SIGRETURN 0xd2801168
#define SVC_0 0xd4000001

/* The location of the caller's x29 or x30. */
struct saved_location {
    enum {
        SAVED_UNKNOWN,
        SAVED_IN_REGISTER,
        SAVED_ON_STACK
    } kind;
    int32_t offset; /* From the CFA. */
};

/* The entire layout is unknown if the location of the return address is. */
struct frame_layout {
    int32_t size; /* CFA - sp */
    struct saved_location frame_pointer, return_address;
};

static const struct frame_layout unknown_frame;

static struct frame_layout make_leaf_frame(int32_t size)
{
    return (struct frame_layout){size, {SAVED_IN_REGISTER, 0}, {SAVED_IN_REGISTER, 0}};
}

static struct saved_location *get_saved_location(struct frame_layout *frame, unsigned number)
{
    if (number == AARCH64_FRAME_POINTER)
        return &frame->frame_pointer;
    return number == LINK_REGISTER ? &frame->return_address : NULL;
}

/* The `undo_` functions convert the frame layout after an instruction to the layout before it. */

static void undo_write(struct frame_layout *frame, unsigned number)
{
    struct saved_location *location = get_saved_location(frame, number);
    if (location && location->kind == SAVED_IN_REGISTER)
        location->kind = SAVED_UNKNOWN;
}

static void undo_stack_change(struct frame_layout *frame, int64_t change)
{
    frame->size += change;
    if (frame->size < 0 || frame->size > FRAME_SIZE_LIMIT)
        *frame = unknown_frame;
}

struct load_store {
    bool load, is_64_bit;
    unsigned count;     /* The number of general registers accessed. */
    int64_t offset;     /* Of the first register, from the base before write-back. */
    int64_t write_back; /* The increment of the base register. */
};

static struct load_store decode_load_store(uint32_t word)
{
    bool vector = word_field(word, 26, 1), pair = word_field(word, 27, 3) == 5;
    unsigned size = word_field(word, 30, 2);
    struct load_store access = {.load = word_field(word, 22, pair ? 1 : 2), .count = vector ? 0 : 1 + pair};
    unsigned indexing = 0; /* 1 is post-index, and 3 is pre-index. */
    if (pair) {
        indexing = word_field(word, 23, 2);
        access.offset = word_signed_field(word, 15, 7) * (4 << (vector ? size : size / 2));
        access.is_64_bit = size == 2;
    } else if (word_field(word, 27, 3) == 7 && word_field(word, 24, 1)) {
        access.offset = (int64_t)word_field(word, 10, 12) * POINTER_SIZE;
        access.is_64_bit = size == 3 && !word_field(word, 23, 1);
    } else if (word_field(word, 27, 3) == 7 && !word_field(word, 21, 1)) {
        indexing = word_field(word, 10, 2);
        access.offset = word_signed_field(word, 12, 9);
        access.is_64_bit = size == 3 && !word_field(word, 23, 1);
    } else {
        access.load = true; /* Literals, atomics and the like may write their register. */
    }
    access.write_back = indexing % 2 ? access.offset : 0;
    if (indexing == 1)
        access.offset = 0;
    return access;
}

static void undo_load_store(struct frame_layout *frame, uint32_t word)
{
    struct load_store access = decode_load_store(word);
    bool on_stack = word_field(word, 5, 5) == AARCH64_STACK_POINTER;
    if (on_stack)
        undo_stack_change(frame, access.write_back);
    for (unsigned i = 0; i < access.count && frame->return_address.kind; i++) {
        unsigned number = word_field(word, 10 * i, 5);
        struct saved_location *location = get_saved_location(frame, number);
        int32_t slot = access.offset + (int64_t)i * POINTER_SIZE - frame->size;
        if (!location || !on_stack || !access.is_64_bit) {
            if (access.load)
                undo_write(frame, number);
        } else if (access.load && location->kind == SAVED_IN_REGISTER) {
            *location = (struct saved_location){SAVED_ON_STACK, slot};
        } else if (!access.load && location->kind == SAVED_ON_STACK && location->offset == slot) {
            *location = (struct saved_location){SAVED_IN_REGISTER, 0};
        }
    }
}

static void undo_computation(struct frame_layout *frame, uint32_t word)
{
    bool add_or_subtract = (word & 0x3f800000) == 0x11000000, extended = (word & 0x3fe00000) == 0x0b200000;
    bool logical = (word & 0x1f800000) == 0x12000000 && word_field(word, 29, 2) != 3;
    if ((word & 0xbf8003ff) == 0x910003ff) { /* add or sub sp, sp, #amount */
        int64_t amount = word_field(word, 10, 12) << 12 * word_field(word, 22, 1);
        undo_stack_change(frame, word_field(word, 30, 1) ? -amount : amount);
    } else if (word_field(word, 0, 5) == AARCH64_STACK_POINTER && (add_or_subtract || extended || logical)) {
        *frame = unknown_frame;
    } else {
        undo_write(frame, word_field(word, 0, 5));
    }
}

/* PLT stubs and veneers end in a jump through x16 or x17. So may a jump table, after adding its entry. */
static struct frame_layout get_stub_jump_frame(const struct elf_file *file, uint64_t address)
{
    uint32_t last = word_read(file, address - AARCH64_WORD);
    bool adds_offset = (last & 0xffc003ff) == 0x91000210, loads_literal = (last & 0xff00001f) == 0x58000010;
    if (!adds_offset && !loads_literal && last != AUTIA1716 && last != ADD_X16_X16_X17)
        return unknown_frame;
    /* The PLT's header leaves two words on the stack for the dynamic linker. */
    return make_leaf_frame(word_read(file, address - 4ULL * AARCH64_WORD) == PUSH_X16_X30 ? 2 * POINTER_SIZE : 0);
}

struct gap_analysis {
    const struct elf_file *file;
    uint64_t start, count;
    struct frame_layout *frames; /* The layout before each instruction. */
};

static struct frame_layout get_frame(const struct gap_analysis *gap, uint64_t index)
{
    return index < gap->count ? gap->frames[index] : unknown_frame;
}

static struct frame_layout compute_frame_before(const struct gap_analysis *gap, uint64_t index)
{
    uint64_t address = gap->start + index * AARCH64_WORD;
    uint32_t word = word_read(gap->file, address);
    struct frame_layout frame = get_frame(gap, index + 1);
    bool tests_bit = (word & 0x7e000000) == 0x36000000;
    if (word == 0xd65f03c0 || (word & 0xfffffbff) == 0xd65f0bff) /* ret, retaa, retab */
        return make_leaf_frame(0);
    if (word == BR_X16 || word == BR_X17)
        return get_stub_jump_frame(gap->file, address);
    if ((word & 0xfc000000) == 0x14000000) /* b */
        return get_frame(gap, index + word_signed_field(word, 0, 26));
    if (tests_bit || (word & 0x7e000000) == 0x34000000 || (word & 0xff000000) == 0x54000000) /* cbz, b.cond */
        return frame.return_address.kind ? frame
                                         : get_frame(gap, index + word_signed_field(word, 5, tests_bit ? 14 : 19));
    if ((word & 0xfc000000) == 0x94000000 || (word & 0xfefff000) == 0xd63f0000) /* bl, blr */
        undo_write(&frame, LINK_REGISTER);
    else if ((word & 0x0a000000) == 0x08000000)
        undo_load_store(&frame, word);
    else if ((word & 0x1c000000) == 0x10000000 || (word & 0x0e000000) == 0x0a000000)
        undo_computation(&frame, word);
    else if ((word & 0xffc00000) == 0xd5000000) /* Hints, barriers and system registers. */
        undo_write(&frame, word_field(word, 0, 5));
    else if (word != SVC_0 && (word & 0x0e000000) != 0x0e000000) /* Not floating point or SIMD either. */
        return unknown_frame;
    return frame;
}

static void find_frames(const struct gap_analysis *gap)
{
    bool progress = true;
    for (int pass = 0; pass < PASS_LIMIT && progress; pass++) {
        progress = false;
        for (uint64_t index = gap->count; index--;) {
            if (gap->frames[index].return_address.kind)
                continue;
            struct frame_layout frame = compute_frame_before(gap, index);
            if (frame.return_address.kind) {
                gap->frames[index] = frame;
                progress = true;
            }
        }
    }
}

static struct unwind_value make_saved_value(struct saved_location location, unsigned base)
{
    if (location.kind == SAVED_ON_STACK)
        return (struct unwind_value){.offset = location.offset, .base = UNWIND_CFA, .load = 1};
    return (struct unwind_value){.base = location.kind == SAVED_IN_REGISTER ? base : UNWIND_UNDEFINED};
}

static struct unwind_rule make_frame_rule(struct frame_layout frame)
{
    if (!frame.return_address.kind)
        return (struct unwind_rule){.kind = UNWIND_MISSING};
    return (struct unwind_rule){
        .kind = UNWIND_CALL,
        .cfa = {.offset = frame.size, .base = UNWIND_STACK_POINTER},
        .return_address = make_saved_value(frame.return_address, UNWIND_AUXILIARY),
        .frame_pointer = make_saved_value(frame.frame_pointer, UNWIND_FRAME_POINTER),
    };
}

static struct unwind_value make_sigframe_value(unsigned number)
{
    return (struct unwind_value){SIGNAL_REGISTERS + number * POINTER_SIZE, UNWIND_STACK_POINTER, .load = 1};
}

/* A signal handler returns to the first of the two trampoline instructions, so the lookup address (return address -
 * 1) is in the nop before them. During the system call, the address is the one after them. */
static bool is_in_signal_trampoline(const struct elf_file *file, uint64_t address)
{
    uint64_t last = word_read(file, address) == AARCH64_NOP ? address + AARCH64_WORD : address;
    for (uint64_t first = address - 2ULL * AARCH64_WORD; first != last + AARCH64_WORD; first += AARCH64_WORD)
        if (word_read(file, first) == MOV_X8_SIGRETURN && word_read(file, first + AARCH64_WORD) == SVC_0)
            return true;
    return false;
}

static struct unwind_rule make_gap_rule(const struct gap_analysis *gap, uint64_t index)
{
    uint64_t address = gap->start + index * AARCH64_WORD, entry = gap->file->header.e_entry;
    if (is_in_signal_trampoline(gap->file, address))
        return (struct unwind_rule){UNWIND_SIGNAL, make_sigframe_value(AARCH64_STACK_POINTER),
                                    make_sigframe_value(AARCH64_STACK_POINTER + 1),
                                    make_sigframe_value(AARCH64_FRAME_POINTER), make_sigframe_value(LINK_REGISTER)};
    /* The dynamic linker's entry point before glibc 2.36. */
    if (entry >= gap->start && address - entry < MAX_ENTRY_POINT_SIZE && word_read(gap->file, entry) == MOV_X0_SP)
        return (struct unwind_rule){.kind = UNWIND_ROOT};
    return make_frame_rule(gap->frames[index]);
}

static bool is_padding(const struct gap_analysis *gap)
{
    for (uint64_t index = 0; index < gap->count; index++) {
        uint32_t word = word_read(gap->file, gap->start + index * AARCH64_WORD);
        if (word && word != AARCH64_NOP)
            return false;
    }
    return true;
}

static void add_gap_rows(const struct abi_gap_context *context, uint64_t start, uint64_t end,
                         struct abi_unwind_rows *rows)
{
    struct gap_analysis gap = {context->file, start, (end - start) / AARCH64_WORD, NULL};
    if (is_padding(&gap))
        return;
    AUTO_FREE struct frame_layout *frames = gap.frames = xcalloc(gap.count, sizeof(*frames));
    find_frames(&gap);
    for (uint64_t index = 0; index < gap.count; index++) {
        struct unwind_rule rule = make_gap_rule(&gap, index);
        if (!index || memcmp(&rule, &rows->items[rows->count - 1].rule, sizeof(rule)) != 0)
            ARRAY_PUSH(*rows, (struct abi_unwind_row){start + index * AARCH64_WORD, rule});
    }
}

/* The CFI of glibc 2.36's lazy binding omits the two words that the PLT pushed, which puts the return address
 * outside the frame. */
static uint64_t amend_rule(const Dwarf_Op *operations, size_t count, uint64_t address, struct unwind_rule *rule)
{
    (void)operations, (void)count, (void)address;
    struct unwind_value *saved = &rule->return_address;
    if (rule->cfa.base == UNWIND_STACK_POINTER && rule->cfa.offset < FRAME_SIZE_LIMIT && saved->base == UNWIND_CFA &&
        saved->offset == POINTER_SIZE) {
        rule->cfa.offset += 2 * POINTER_SIZE;
        saved->offset -= 2 * POINTER_SIZE;
    }
    return UINT64_MAX;
}

/* A stub is "adrp x16, page; ldr x17, [x16, offset]; add x16, x16, offset; br x17". Branch protection adds
 * "bti c" before that or "autia1716" within, and pads it to six instructions. */
static uint64_t find_plt_got_slot(const struct elf_file *file, uint64_t address, uint64_t section_end, uint64_t *size)
{
    uint64_t first = address + (word_read(file, address) == BTI_C ? AARCH64_WORD : 0);
    uint32_t page = word_read(file, first), load = word_read(file, first + AARCH64_WORD);
    *size = AARCH64_WORD;
    if ((page & 0x9f00001f) != 0x90000010 || (load & 0xffc003ff) != 0xf9400211 ||
        word_read(file, first - AARCH64_WORD) == PUSH_X16_X30)
        return 0;
    uint32_t fifth = address + 4ULL * AARCH64_WORD < section_end ? word_read(file, address + 4ULL * AARCH64_WORD) : 0;
    *size *= first != address || fifth == BR_X17 || fifth == AARCH64_NOP ? 6 : 4;
    return word_compute_address(page, first) + (uint64_t)word_field(load, 10, 12) * POINTER_SIZE;
}

const struct abi abi_aarch64 = {
    .machine = EM_AARCH64,
    .stack_pointer = AARCH64_STACK_POINTER,
    .frame_pointer = AARCH64_FRAME_POINTER,
    .auxiliary = LINK_REGISTER,
    .register_count = 32,
    .amend_rule = amend_rule,
    .decode_effect = aarch64_effect_decode,
    .add_gap_rows = add_gap_rows,
    .find_plt_got_slot = find_plt_got_slot,
    .jump_slot_relocation = R_AARCH64_JUMP_SLOT,
    .glob_dat_relocation = R_AARCH64_GLOB_DAT,
    .irelative_relocation = R_AARCH64_IRELATIVE,
};
