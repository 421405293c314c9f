/* run_bpf_program MILLISECONDS: loads the BPF program `busy`, runs it for that much CPU time, and unloads it. */
#include <bpf/bpf.h>
#include <err.h>

#include "util/clock.h"
#include "util/container/array.h"

enum {
    INSTRUCTION_COUNT = 1000,
    RUNS_PER_CALL = 1000,
    PACKET_SIZE = 64,
};

int main(int argc, char **argv)
{
    if (argc != 2)
        errx(2, "usage: run_bpf_program MILLISECONDS");
    struct bpf_insn instructions[INSTRUCTION_COUNT] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K}};
    for (size_t i = 1; i < INSTRUCTION_COUNT; i++)
        instructions[i] = (struct bpf_insn){.code = BPF_ALU64 | BPF_MUL | BPF_K, .imm = 3};
    instructions[INSTRUCTION_COUNT - 1] = (struct bpf_insn){.code = BPF_JMP | BPF_EXIT};
    int program = bpf_prog_load(BPF_PROG_TYPE_SOCKET_FILTER, "busy", "GPL", instructions, INSTRUCTION_COUNT, NULL);
    char packet[PACKET_SIZE] = {0};
    LIBBPF_OPTS(bpf_test_run_opts, options, .data_in = packet, .data_size_in = sizeof(packet), .repeat = RUNS_PER_CALL);
    uint64_t end = clock_read(CLOCK_THREAD_CPUTIME_ID) + strtoull(argv[1], NULL, 10) * MILLISECOND;
    while (clock_read(CLOCK_THREAD_CPUTIME_ID) < end)
        if (bpf_prog_test_run_opts(program, &options))
            err(1, "cannot load or run the BPF program");
    return 0;
}
