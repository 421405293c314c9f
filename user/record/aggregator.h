/* The sample aggregator: adds batches drained from the BPF maps to the current chunk. A chunk is a recording whose
 * binaries are still the BPF program's file IDs, and whose addresses are still file offsets. Kernel frames are
 * final. */
#pragma once

#include "record/event.h"
#include "record/sampler.h"

struct aggregator_file {
    uint64_t id;

    uint64_t last_sampled; /* On the monotonic clock. */
};

/* The samples of a span of time. */
struct aggregator_chunk {
    uint64_t number; /* From 1. */
    struct recording recording;
    struct hash_table files; /* Of struct aggregator_file, in the order of the recording's binaries. */
};

/* Accepts a zeroed struct. */
void aggregator_chunk_deinit(struct aggregator_chunk *chunk);
/* The bytes that its rows take, without their indexes. */
size_t aggregator_chunk_get_size(const struct aggregator_chunk *chunk);
/* Whether it should be written now, to bound the memory. */
bool aggregator_chunk_is_full(const struct aggregator_chunk *chunk);

struct aggregator {
    struct aggregator_chunk chunk;
    uint32_t trace_length;
    bool has_kernel_callers;      /* Otherwise a sample in the kernel has only its leaf there. */
    struct hash_table cgroups[2]; /* The cgroup paths that ring buffer events gave for each generation. */
};

void aggregator_init(struct aggregator *aggregator, const struct event *events, size_t event_count,
                     const struct sampler_settings *settings);
void aggregator_deinit(struct aggregator *aggregator);

/* Returns the chunk, whose stacks and samples can be read but not looked up, and starts the next. */
struct aggregator_chunk aggregator_take_chunk(struct aggregator *aggregator, const struct event *events,
                                              size_t event_count);

/* Empties the chunk but for its counters, where its samples count as lost. */
void aggregator_discard_samples(struct aggregator *aggregator, const struct event *events, size_t event_count);

/* Call this for all cgroups of a generation before aggregator_add(). */
void aggregator_name_cgroup(struct aggregator *aggregator, uint32_t generation, uint64_t id, const char *path);
/* `sampler` resolves the kernel frames of `batch`. */
void aggregator_add(struct aggregator *aggregator, struct sampler *sampler, const struct sampler_drain_batch *batch);
