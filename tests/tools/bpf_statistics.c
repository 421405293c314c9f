/* Enables BPF run-time statistics until the end of standard input. The times appear in /proc/PID/fdinfo. */
#include <bpf/bpf.h>
#include <stdio.h>

int main(void)
{
    if (bpf_enable_stats(BPF_STATS_RUN_TIME) < 0) {
        perror("cannot enable BPF statistics");
        return 1;
    }
    while (getchar() != EOF)
        continue;
    return 0;
}
