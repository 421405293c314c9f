/* A QEMU plugin that prints how often each kernel instruction ran between two executions of the address in its
 * argument `toggle=HEX`. For one virtual CPU. The declarations are those of plugin API version 1. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int qemu_plugin_version = 1;
size_t qemu_plugin_tb_n_insns(const void *block);
void *qemu_plugin_tb_get_insn(const void *block, size_t index);
uint64_t qemu_plugin_insn_vaddr(const void *instruction);
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, void (*callback)(uint64_t, void *));
void qemu_plugin_register_vcpu_tb_exec_cb(void *block, void (*callback)(unsigned, void *), int flags, void *data);
void qemu_plugin_register_vcpu_tb_exec_inline(void *block, int operation, void *counter, uint64_t increment);

/* QEMU passes no context to the translation callback. */
static struct block_counter {
    struct block_counter *next;
    uint64_t count, length, addresses[];
} * counters;
static uint64_t toggle_address, toggle_count;

static void toggle_counters(unsigned cpu, void *data)
{
    (void)cpu, (void)data;
    for (struct block_counter *counter = counters; counter; counter = counter->next) {
        for (size_t i = 0; toggle_count && counter->count && i < counter->length; i++)
            fprintf(stderr, "count %" PRIx64 " %" PRIu64 "\n", counter->addresses[i], counter->count);
        counter->count = 0;
    }
    toggle_count++;
}

static void instrument_block(uint64_t id, void *block)
{
    (void)id;
    uint64_t start = qemu_plugin_insn_vaddr(qemu_plugin_tb_get_insn(block, 0));
    if (start == toggle_address)
        qemu_plugin_register_vcpu_tb_exec_cb(block, toggle_counters, 0, NULL);
    if (start <= INT64_MAX)
        return;
    size_t length = qemu_plugin_tb_n_insns(block);
    struct block_counter *counter = malloc(sizeof(*counter) + length * sizeof(uint64_t));
    *counter = (struct block_counter){counters, 0, length};
    for (size_t i = 0; i < length; i++)
        counter->addresses[i] = qemu_plugin_insn_vaddr(qemu_plugin_tb_get_insn(block, i));
    counters = counter;
    qemu_plugin_register_vcpu_tb_exec_inline(block, 0, &counter->count, 1);
}

int qemu_plugin_install(uint64_t id, const void *info, int argc, char **argv)
{
    (void)info;
    if (argc != 1 || strncmp(argv[0], "toggle=", strlen("toggle=")) != 0)
        return -1;
    toggle_address = strtoull(argv[0] + strlen("toggle="), NULL, 16);
    qemu_plugin_register_vcpu_tb_trans_cb(id, instrument_block);
    return 0;
}
