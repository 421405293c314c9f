#include "binary/unwind/go_frames.h"

#include <sys/param.h>

#include "binary/arch/aarch64_word.h"

enum {
    POINTER_SIZE = 8,
    MAX_FRAME_SIZE = 1 << 30,
    /* The register with the current goroutine, since Go 1.17 on x86-64. */
    X86_64_GOROUTINE = UNWIND_DWARF_REGISTER_0 + 14,
    AARCH64_GOROUTINE = UNWIND_DWARF_REGISTER_0 + 28,
    GOROUTINE_THREAD = 48, /* The offset of g.m. */
    /* On x86-64 before Go 1.21: the offset of m.curg, and where asmcgocall stores the goroutine. */
    X86_64_THREAD_GOROUTINE = 192,
    X86_64_CGO_GOROUTINE_SLOT = 48,
    AARCH64_PREEMPTION_SIZE = 16, /* What the signal handler pushes before it injects a call of asyncPreempt. */
};

struct go_frame_builder {
    const struct elf_file *file;
    const struct go_function *function;
    bool is_aarch64;
    uint64_t switched_start, switched_end; /* The code that may run with another stack pointer than the table says. */
    struct unwind_value goroutine;         /* From locate_goroutine(). */
};

static bool has_name(const struct go_frame_builder *builder, const char *name)
{
    return strcmp(builder->function->name, name) == 0;
}

/* The switched code lies between the first and the last write of the stack pointer, or else follows the only one. */
static void find_switched_code(struct go_frame_builder *builder)
{
    const struct go_function *function = builder->function;
    const uint8_t *code = elf_file_get_code(builder->file, function->start, function->end - function->start);
    builder->switched_start = builder->switched_end = function->end;
    /* cgocallback builds a frame on the stack that it switches to. */
    if (!(function->flags & GO_WRITES_STACK_POINTER) || has_name(builder, "runtime.cgocallback"))
        return;
    for (uint64_t address = function->start; address < function->end;) {
        struct stack_effect effect =
            abi_decode_effect(abi_find(builder->file), code + (address - function->start), function->end - address);
        address += effect.length;
        if (effect.kind == EFFECT_WRITE_STACK_POINTER)
            *(builder->switched_start == function->end ? &builder->switched_start : &builder->switched_end) = address;
    }
}

/* On x86-64, a frame holds the frame pointer below the return address. On AArch64 it holds the return address at the
 * stack pointer, and the frame pointer below that. */
static struct unwind_rule make_frame_rule(const struct go_frame_builder *builder, int32_t size)
{
    if (!builder->is_aarch64)
        return unwind_make_rule(UNWIND_CALL, UNWIND_STACK_POINTER, size + POINTER_SIZE, POINTER_SIZE,
                                size ? 2 * POINTER_SIZE : 0);
    return unwind_make_rule(UNWIND_CALL, UNWIND_STACK_POINTER, size, size, size ? size + POINTER_SIZE : 0);
}

/* The offset of m.curg depends on the release. systemstack loads it with "ldr x6, [x4, #offset]". */
static int16_t find_aarch64_thread_goroutine(const struct go_frame_builder *builder)
{
    for (uint64_t address = builder->function->start; address < builder->switched_start; address += AARCH64_WORD) {
        uint32_t word = word_read(builder->file, address);
        if (word_matches(word, 0xffc003ff, 0xf9400086))
            return word_field(word, 10, 12) * POINTER_SIZE;
    }
    return 0;
}

/* Returns where the switched code has a pointer to the goroutine that it came from, or an undefined value. */
static struct unwind_value locate_goroutine(const struct go_frame_builder *builder)
{
    if (has_name(builder, "runtime.asmcgocall"))
        return (struct unwind_value){builder->is_aarch64 ? 0 : X86_64_CGO_GOROUTINE_SLOT, UNWIND_STACK_POINTER,
                                     .load = 0};
    if (!has_name(builder, "runtime.systemstack"))
        return (struct unwind_value){.base = UNWIND_UNDEFINED};
    if (builder->is_aarch64)
        return (struct unwind_value){GOROUTINE_THREAD, AARCH64_GOROUTINE, 1, find_aarch64_thread_goroutine(builder)};
    return (struct unwind_value){GOROUTINE_THREAD, X86_64_GOROUTINE, 1, X86_64_THREAD_GOROUTINE};
}

static struct unwind_rule make_switched_rule(const struct go_frame_builder *builder, int32_t size)
{
    /* These leave their goroutine permanently, so the system stack starts with them. */
    if (has_name(builder, "runtime.mcall") || has_name(builder, "runtime.morestack"))
        return (struct unwind_rule){.kind = UNWIND_ROOT};
    struct unwind_rule rule = make_frame_rule(builder, size);
    if (builder->goroutine.base != UNWIND_UNDEFINED && (builder->is_aarch64 || !size)) {
        rule.kind = UNWIND_GOROUTINE;
        rule.auxiliary = builder->goroutine;
        return rule;
    }
    if (!size)
        return (struct unwind_rule){.kind = UNWIND_MISSING};
    rule.cfa = (struct unwind_value){.offset = -rule.frame_pointer.offset, .base = UNWIND_FRAME_POINTER};
    return rule;
}

static struct unwind_rule make_rule(const struct go_frame_builder *builder, uint64_t address, int32_t size)
{
    if (size < 0 || size > MAX_FRAME_SIZE)
        return (struct unwind_rule){.kind = UNWIND_MISSING};
    if (address >= builder->switched_start && address < builder->switched_end)
        return make_switched_rule(builder, size);
    struct unwind_rule rule = make_frame_rule(builder, size);
    if (has_name(builder, "runtime.asyncPreempt")) {
        rule.kind = UNWIND_SIGNAL;
        if (builder->is_aarch64) {
            rule.cfa.offset += AARCH64_PREEMPTION_SIZE;
            rule.return_address.offset -= size ? AARCH64_PREEMPTION_SIZE : 0;
            rule.frame_pointer.offset -= size ? AARCH64_PREEMPTION_SIZE : 0;
            rule.auxiliary = (struct unwind_value){-AARCH64_PREEMPTION_SIZE, UNWIND_CFA, .load = 1};
        }
    }
    return rule;
}

static bool is_root(const struct go_frame_builder *builder)
{
    return has_name(builder, "runtime.goexit") || has_name(builder, "runtime.mstart") ||
           has_name(builder, "runtime.rt0_go") || has_name(builder, "runtime.sigtramp");
}

uint64_t go_frames_add_rows(const struct go_table *table, const struct go_function *function,
                            struct abi_unwind_rows *rows)
{
    struct go_frame_builder builder = {table->file, function,
                                       .is_aarch64 = table->file->header.e_machine == EM_AARCH64};
    if (is_root(&builder)) {
        ARRAY_PUSH(*rows, (struct abi_unwind_row){function->start, {.kind = UNWIND_ROOT}});
        return function->end;
    }
    find_switched_code(&builder);
    builder.goroutine = locate_goroutine(&builder);
    struct go_value_iterator sizes = go_table_iterate_values(table, function, function->frame_sizes);
    while (go_table_next_value(&sizes)) {
        const uint64_t starts[] = {sizes.start, builder.switched_start, builder.switched_end};
        for (const uint64_t *start = starts; start < starts + ARRAY_SIZE(starts); start++)
            if (*start >= sizes.start && *start < sizes.end)
                ARRAY_PUSH(*rows, (struct abi_unwind_row){*start, make_rule(&builder, *start, sizes.value)});
    }
    return sizes.end;
}
