#include "record/ring_reader.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/param.h>
#include <sys/resource.h>

#include "record/files/process_files.h"
#include "util/clock.h"

enum {
    RING_EVENT_FLUSHED = UINT32_MAX,
    MAX_QUEUE_LENGTH = 1024,
    QUEUE_SHARE = 8, /* The divisor of RLIMIT_NOFILE: each queued event holds a descriptor. */
    /* The thread can be blocked by a process whose page fault waits for a stalled file system. */
    FLUSH_TIMEOUT_SECONDS = 2,
};

_Static_assert(sizeof(struct ring_event) <= PIPE_BUF, "pipe writes of an event are atomic");

struct ring_reader {
    struct ring_buffer *ring;
    int ring_map; /* Readable while the ring holds anything, finished or not. */
    int queue[2];
    int requests[2]; /* A byte asks for a flush if it is 0, and otherwise ends the thread. */
    pthread_t thread;
    bool started;
    bool flush_requested, flushing; /* The first outlasts a flush that timed out. */
};

static int enqueue_event(const struct ring_reader *ring_reader, struct ring_event *ring_event)
{
    if (TEMP_FAILURE_RETRY(write(ring_reader->queue[1], ring_event, sizeof(*ring_event))) > 0)
        return 0;
    descriptor_release(&ring_event->descriptor);
    return -EPIPE;
}

static int handle_ring_record(void *context, void *data, size_t size)
{
    struct ring_event ring_event = {.kind = *(const uint32_t *)data, .size = size, .descriptor = -1};
    if (ring_event.kind == RING_EVENT_FILE) {
        ring_event.file = *(const struct file_event *)data;
        ring_event.descriptor = process_pin_event_file(&ring_event.file);
        ring_event.open_error = errno;
    } else if (ring_event.kind == RING_EVENT_CGROUP) {
        const struct cgroup_event *cgroup = data;
        ring_event.cgroup.generation = cgroup->generation;
        ring_event.cgroup.id = cgroup->id;
        ring_event.cgroup.path[0] = '/';
        memcpy(ring_event.cgroup.path, cgroup->path, MIN(cgroup->length, CGROUP_PATH_LIMIT - 1));
    }
    return enqueue_event(context, &ring_event);
}

static void *thread_main(void *context)
{
    struct ring_reader *ring_reader = context;
    /* With CAP_SYS_NICE it then runs at once even when every CPU is busy. It only ever runs for microseconds.
     */
    pthread_setschedparam(pthread_self(), SCHED_FIFO, &(struct sched_param){.sched_priority = 1});
    for (bool flush_pending = false;;) {
        struct pollfd pollfds[] = {{.fd = ring_reader->requests[0], .events = POLLIN},
                                   {.fd = ring_buffer__epoll_fd(ring_reader->ring), .events = POLLIN}};
        poll(pollfds, ARRAY_SIZE(pollfds), -1);
        char stop = 0;
        if (pollfds[0].revents && (read(ring_reader->requests[0], &stop, 1) != 1 || stop))
            return NULL;
        flush_pending |= pollfds[0].revents != 0;
        /* This stops at a record that another CPU is still writing, even if committed ones follow. That CPU then wakes
         * this thread. */
        ring_buffer__consume(ring_reader->ring);
        if (flush_pending && poll(&(struct pollfd){.fd = ring_reader->ring_map, .events = POLLIN}, 1, 0) == 0) {
            enqueue_event(ring_reader, &(struct ring_event){.kind = RING_EVENT_FLUSHED, .descriptor = -1});
            flush_pending = false;
        }
    }
}

struct error *ring_reader_create(int ring, struct ring_reader **created)
{
    struct ring_reader *ring_reader = *created = xmalloc(sizeof(*ring_reader));
    *ring_reader = (struct ring_reader){.ring_map = ring, .queue = {-1, -1}, .requests = {-1, -1}};
    if (pipe2(ring_reader->queue, O_CLOEXEC) || pipe2(ring_reader->requests, O_CLOEXEC) ||
        fcntl(ring_reader->queue[0], F_SETFL, O_NONBLOCK))
        return error_system("cannot create a pipe");
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    fcntl(ring_reader->queue[0], F_SETPIPE_SZ,
          (int)(MIN(MAX_QUEUE_LENGTH, limit.rlim_cur / QUEUE_SHARE) * sizeof(struct ring_event)));
    ring_reader->ring = ring_buffer__new(ring_reader->ring_map, handle_ring_record, ring_reader, NULL);
    if (!ring_reader->ring)
        return error_system("cannot map the BPF ring buffer");
    errno = pthread_create(&ring_reader->thread, NULL, thread_main, ring_reader);
    ring_reader->started = errno == 0;
    return ring_reader->started ? NULL : error_system("cannot start a thread");
}

void ring_reader_destroy(struct ring_reader *ring_reader)
{
    if (!ring_reader)
        return;
    descriptor_release(&ring_reader->queue[0]);
    /* Closing the pipe would not do, since a forked writer may hold it too. */
    (void)!write(ring_reader->requests[1], "\1", 1);
    descriptor_release(&ring_reader->requests[1]);
    struct timespec deadline = {.tv_sec = clock_read(CLOCK_REALTIME) / SECOND + FLUSH_TIMEOUT_SECONDS};
    /* A blocked thread still uses the reader, which is therefore not freed. */
    if (ring_reader->started && pthread_timedjoin_np(ring_reader->thread, NULL, &deadline))
        return;
    descriptor_release(&ring_reader->queue[1]);
    descriptor_release(&ring_reader->requests[0]);
    ring_buffer__free(ring_reader->ring);
    free(ring_reader);
}

int ring_reader_get_descriptor(const struct ring_reader *ring_reader)
{
    return ring_reader->queue[0];
}

void ring_reader_flush(struct ring_reader *ring_reader)
{
    if (!ring_reader->flush_requested)
        ring_reader->flush_requested = ring_reader->flushing = write(ring_reader->requests[1], "", 1) == 1;
}

bool ring_reader_read_event(struct ring_reader *ring_reader, struct ring_event *ring_event)
{
    struct pollfd queue = {.fd = ring_reader->queue[0], .events = POLLIN};
    /* Short waits, so that a SIGSTOP of the process uses up only one of them. */
    for (unsigned wait = 0; ring_reader->flushing && poll(&queue, 1, 1000) <= 0;)
        ring_reader->flushing = ++wait < FLUSH_TIMEOUT_SECONDS;
    if (read(ring_reader->queue[0], ring_event, sizeof(*ring_event)) != sizeof(*ring_event))
        return false;
    if (ring_event->kind == RING_EVENT_FLUSHED)
        ring_reader->flush_requested = ring_reader->flushing = false;
    return ring_event->kind != RING_EVENT_FLUSHED;
}
