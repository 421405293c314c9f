/* Tests the BPF unwinder, compiled for the host, on the unwind tables of this process. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>
#include <sys/uio.h>

#include "binary/unwind/fde_ranges.h"
#include "binary/unwind/unwind_builder.h"
#include "binary/unwind/unwind_rules.h"
#include "unwind_step.h"
#include "util/file.h"

enum {
    MEMORY_MASK = (1 << 20) - 1,
    FRAME_LIMIT = 64,
};

static bool unwind_read(__u64 address, __u64 *word)
{
    struct iovec local = {word, sizeof(*word)}, remote = {(void *)address, sizeof(*word)};
    return process_vm_readv(getpid(), &local, 1, &remote, 1, 0) == sizeof(*word);
}

/* The loaded binary that contains an address of this process, with its unwind table. */
struct loaded_binary {
    int descriptor;
    struct elf_file file;
    uint64_t bias;
    __u32 *memory;
};

static void loaded_binary_init(struct loaded_binary *binary, const void *address)
{
    struct link_map *map;
    assert_true(dladdr1(address, &(Dl_info){0}, (void **)&map, RTLD_DL_LINKMAP));
    binary->bias = map->l_addr;
    binary->descriptor = file_open_regular(AT_FDCWD, *map->l_name ? map->l_name : "/proc/self/exe");
    assert_null(elf_file_init(&binary->file, binary->descriptor));
    AUTO_FREE struct bytes table = unwind_table_build(&binary->file, 0, NULL);
    assert_true(table.size < MEMORY_MASK);
    binary->memory = xcalloc(MEMORY_MASK + 1 + sizeof(struct unwind_rule), sizeof(__u32));
    memcpy(binary->memory + UNWIND_TABLE_FIRST_POSITION, table.data, table.size);
}

static void loaded_binary_deinit(struct loaded_binary *binary)
{
    elf_file_deinit(&binary->file);
    close(binary->descriptor);
    free(binary->memory);
}

static const struct unwind_rule *find_rule(const struct loaded_binary *binary, uint64_t link_address)
{
    const struct elf_segment *segment = binary->file.segments.items;
    return unwind_find_rule(binary->memory, MEMORY_MASK, UNWIND_TABLE_FIRST_POSITION,
                            link_address - segment->address + segment->offset);
}

static enum stack_end unwind_step(struct unwind_state *state, const struct unwind_rule *rule)
{
    if (rule->kind == UNWIND_ROOT)
        return STACK_END_COMPLETE;
    return unwind_read_return_address(state, rule) ?: unwind_enter_caller(state, rule);
}

static void table_matches_cfi_at_every_byte_of_libc(void **state __attribute__((unused)))
{
    CLEANUP(loaded_binary_deinit) struct loaded_binary libc;
    loaded_binary_init(&libc, dlsym(RTLD_DEFAULT, "gnu_get_libc_version"));
    CLEANUP(fde_ranges_deinit) struct fde_ranges ranges;
    fde_ranges_init(&ranges, &libc.file);
    assert_true(ranges.count > 1000);
    ARRAY_FOR_EACH (range, ranges) {
        struct unwind_rule expected;
        for (uint64_t address = range->start, row_end = address; address < range->end; address++) {
            if (address == row_end)
                row_end = unwind_rule_read_cfi(abi_find(&libc.file), range->cfi, address, range->end, &expected);
            assert_memory_equal(find_rule(&libc, address), &expected, sizeof(expected));
        }
    }
    assert_int_equal(unwind_find_rule(libc.memory, MEMORY_MASK, UNWIND_TABLE_FIRST_POSITION, 0)->kind, UNWIND_MISSING);
    assert_int_equal(unwind_find_rule(libc.memory, MEMORY_MASK, UNWIND_TABLE_FIRST_POSITION, ~0U)->kind,
                     UNWIND_MISSING);
}

static void unwinding_matches_glibc_backtrace(void **state __attribute__((unused)))
{
    void *expected[FRAME_LIMIT];
    int count = backtrace(expected, FRAME_LIMIT);
    struct unwind_state unwinder = {.known =
                                        1 << UNWIND_STACK_POINTER | 1 << UNWIND_FRAME_POINTER | 1 << UNWIND_AUXILIARY};
    __u64 *registers = unwinder.registers;
#ifdef __x86_64__
    __asm__ volatile("mov %%rsp, %0; mov %%rbp, %1; mov %%rbx, %2; lea (%%rip), %3"
                     : "=m"(registers[UNWIND_STACK_POINTER]), "=m"(registers[UNWIND_FRAME_POINTER]),
                       "=m"(registers[UNWIND_AUXILIARY]), "=a"(unwinder.address));
#else
    unwinder.pac_mask = ~0ULL << 48;
    __asm__ volatile("mov %0, sp; mov %1, x29; adr %2, ."
                     : "=&r"(registers[UNWIND_STACK_POINTER]), "=&r"(registers[UNWIND_FRAME_POINTER]),
                       "=r"(unwinder.address));
#endif
    __u64 callers[FRAME_LIMIT];
    int depth = 0;
    for (enum stack_end end = STACK_END_NONE; end != STACK_END_COMPLETE;) {
        CLEANUP(loaded_binary_deinit) struct loaded_binary binary;
        loaded_binary_init(&binary, (const void *)unwinder.address);
        struct unwind_rule rule = *find_rule(&binary, unwinder.address - binary.bias);
        end = unwind_step(&unwinder, &rule);
        assert_true(end <= STACK_END_COMPLETE && depth < count);
        if (end == STACK_END_NONE)
            callers[depth++] = unwinder.address + 1;
    }
    /* Sanitizers add a frame of their own at the inner end. */
    assert_in_range(depth, count - 2, count - 1);
    assert_memory_equal(callers, expected + count - depth, depth * sizeof(*callers));
}

static void invalid_frame_pointer_ends_the_stack(void **state __attribute__((unused)))
{
    __u64 stack[4] = {0, 0, 0x5678, 0x1234};
    struct unwind_state unwinder = {.known = 1 << UNWIND_STACK_POINTER | 1 << UNWIND_FRAME_POINTER};
    unwinder.registers[UNWIND_STACK_POINTER] = (uintptr_t)stack;
    unwinder.registers[UNWIND_FRAME_POINTER] = (uintptr_t)&stack[2];
    struct unwind_rule rule = unwind_make_rule(UNWIND_BY_FRAME_POINTER, UNWIND_FRAME_POINTER, 16, 8, 16);
    assert_int_equal(unwind_step(&unwinder, &rule), STACK_END_NONE);
    assert_int_equal(unwinder.address, 0x1233);
    assert_int_equal(unwind_step(&unwinder, &rule), STACK_END_NO_RULE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(table_matches_cfi_at_every_byte_of_libc),
        cmocka_unit_test(unwinding_matches_glibc_backtrace),
        cmocka_unit_test(invalid_frame_pointer_ends_the_stack),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
