/* empty_sampler CGROUP HZ: attaches an empty BPF program to the CPU clock until a signal arrives, to measure the
 * minimum overhead of any sampler. */
#include <bpf/bpf.h>
#include <fcntl.h>

#include "record/perf_events.h"
#include "util/log.h"

static struct error *run_sampler(const char *cgroup_path, uint64_t frequency)
{
    static const struct bpf_insn return_zero[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K}, {.code = BPF_JMP | BPF_EXIT}};
    int program = bpf_prog_load(BPF_PROG_TYPE_PERF_EVENT, "empty", "GPL", return_zero, ARRAY_SIZE(return_zero), NULL);
    int cgroup = open(cgroup_path, O_RDONLY | O_DIRECTORY);
    if (program < 0 || cgroup < 0)
        return error_system("cannot load the BPF program or open cgroup %s", cgroup_path);
    struct event event;
    TRY(event_parse("cpu-clock", &event));
    event_set_rate(&event, (struct sampling_rate){.frequency = frequency}, 0);
    CLEANUP(perf_events_deinit) struct perf_events opened = {0};
    TRY(perf_events_init(&opened, &event, 1, cgroup));
    TRY(perf_events_attach(&opened, program));
    TRY(perf_events_enable(&opened, true));
    pause();
    return NULL;
}

int main(int argc, char **argv)
{
    AUTO_ERROR struct error *error =
        argc == 3 ? run_sampler(argv[1], strtoull(argv[2], NULL, 10)) : error_usage("usage: empty_sampler CGROUP HZ");
    if (error)
        log_message("%s", error->message);
    return error != NULL;
}
