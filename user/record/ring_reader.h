/* Reads the BPF ring buffer on a dedicated thread, which pins the file of each event at once, since its process may
 * live for only 5 ms. The events are then queued for the main thread. */
#pragma once

#include "sampler_types.h"
#include "util/error.h"

struct ring_reader;

struct ring_event {
    uint32_t kind; /* enum ring_event_kind */
    uint32_t size; /* Of the record in the ring buffer, in bytes. */
    /* With RING_EVENT_FILE: the file (O_PATH), or for JIT code the process's /tmp. The receiver closes it. */
    int descriptor;
    int open_error; /* The errno, where the descriptor is -1. */
    union {
        struct file_event file;
        struct {
            uint32_t generation;
            uint64_t id;
            char path[CGROUP_PATH_LIMIT];
        } cgroup;
    };
};

/* Destroy `created` even after a failure. */
struct error *ring_reader_create(int ring, struct ring_reader **created);
void ring_reader_destroy(struct ring_reader *ring_reader);

/* Readable while events are queued. */
int ring_reader_get_descriptor(const struct ring_reader *ring_reader);

/* Makes ring_reader_read_event() block until it has returned all events that the BPF program has sent so far, or has
 * received none for two seconds. */
void ring_reader_flush(struct ring_reader *ring_reader);

/* Returns false if nothing is pending. */
bool ring_reader_read_event(struct ring_reader *ring_reader, struct ring_event *ring_event);
