/* flush_ring_events BPF_OBJECT: prints how many ring buffer events a flush delivers while another CPU is still writing
 * the first of two. BPF_OBJECT is slow_ring_event.bpf.o. */
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <pthread.h>
#include <stdio.h>

#include "record/ring_reader.h"
#include "util/log.h"

/* The BPF program is not preemptible, so the reader needs a different CPU. */
static void pin_to_cpu(int cpu)
{
    cpu_set_t only = {0};
    CPU_SET(cpu, &only);
    sched_setaffinity(0, sizeof(only), &only);
}

static void *send_two_events(void *object)
{
    pin_to_cpu(1);
    bpf_prog_test_run_opts(bpf_program__fd(bpf_object__find_program_by_name(object, "send_two_events")),
                           &(struct bpf_test_run_opts){.sz = sizeof(struct bpf_test_run_opts)});
    return NULL;
}

static struct error *print_flushed_count(struct bpf_object *object)
{
    if (!object || bpf_object__load(object))
        return error_system("cannot load the BPF object");
    pin_to_cpu(0);
    struct ring_reader *ring_events = NULL;
    TRY(ring_reader_create(bpf_object__find_map_fd_by_name(object, "ring_events"), &ring_events));
    pthread_t sender;
    pthread_create(&sender, NULL, send_two_events, object);
    for (bool sent = false; !sent; usleep(1000))
        bpf_map_lookup_elem(bpf_object__find_map_fd_by_name(object, ".bss"), &(uint32_t){0}, &sent);
    ring_reader_flush(ring_events);
    int count = 0;
    for (struct ring_event ring_event; ring_reader_read_event(ring_events, &ring_event);)
        count++;
    printf("%d\n", count);
    pthread_join(sender, NULL);
    ring_reader_destroy(ring_events);
    return NULL;
}

int main(int argc, char **argv)
{
    AUTO_ERROR struct error *error =
        argc == 2 ? print_flushed_count(bpf_object__open(argv[1])) : error_usage("expected BPF_OBJECT");
    if (error)
        log_message("%s", error->message);
    return error != NULL;
}
