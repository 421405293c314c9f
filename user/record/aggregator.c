#include "record/aggregator.h"

#include <stdio.h>

#include "record/kernel/kernel_resolver.h"
#include "recording/filter/thread_ids.h"
#include "recording/kernel/kernel_frames.h"
#include "util/clock.h"

#define NAME(constant, name) name,
#define TRACE_END_NAME(constant, name) "trace_ends." name,

static const char *const stack_end_names[] = {STACK_ENDS(NAME)};
static const char *const counter_names[] = {COUNTERS(NAME)};
static const char *const trace_end_names[] = {TRACE_ENDS(TRACE_END_NAME)};

enum {
    MAX_STACK_BYTES = 2 << 20,
    /* Locations and ranges recur in every chunk, since their number follows the size of the code. */
    MAX_CHUNK_BYTES = 16 << 20,
};

struct cgroup_name {
    uint64_t id;

    char *path;
};

/* A node of the BPF program's stack tree, with the sample key for its path from the root. */
struct node {
    uint64_t id;

    struct recording_sample sample;
};

struct node_order {
    uint32_t id, index;
};

static void start_recording(struct aggregator *aggregator, const struct event *events, size_t event_count)
{
    aggregator->chunk.number++;
    recording_init(&aggregator->chunk.recording);
    for (const struct event *event = events; event < events + event_count; event++)
        recording_add_event(&aggregator->chunk.recording, event->name, event->kind, event_get_precision(event));
    aggregator->chunk.files = HASH_TABLE_OF(struct aggregator_file, last_sampled);
}

void aggregator_init(struct aggregator *aggregator, const struct event *events, size_t event_count,
                     const struct sampler_settings *settings)
{
    *aggregator = (struct aggregator){.trace_length = settings->trace_length,
                                      .has_kernel_callers = settings->depth >= KERNEL_STACK_MIN_DEPTH};
    start_recording(aggregator, events, event_count);
    aggregator->cgroups[0] = aggregator->cgroups[1] = HASH_TABLE_OF(struct cgroup_name, path);
}

static void clear_cgroup_names(struct hash_table *cgroups)
{
    HASH_TABLE_FOR_EACH (struct cgroup_name, name, *cgroups)
        free(name->path);
    hash_table_deinit(cgroups);
}

void aggregator_chunk_deinit(struct aggregator_chunk *chunk)
{
    recording_deinit(&chunk->recording);
    hash_table_deinit(&chunk->files);
}

static size_t get_table_size(const struct hash_table *table)
{
    return table->count * table->entry_size;
}

size_t aggregator_chunk_get_size(const struct aggregator_chunk *chunk)
{
    const struct recording *recording = &chunk->recording;
    return get_table_size(&recording->stacks) + get_table_size(&recording->samples) +
           get_table_size(&recording->locations) + get_table_size(&recording->ranges);
}

bool aggregator_chunk_is_full(const struct aggregator_chunk *chunk)
{
    const struct recording *recording = &chunk->recording;
    return get_table_size(&recording->stacks) + get_table_size(&recording->samples) >= MAX_STACK_BYTES ||
           aggregator_chunk_get_size(chunk) >= MAX_CHUNK_BYTES;
}

void aggregator_deinit(struct aggregator *aggregator)
{
    aggregator_chunk_deinit(&aggregator->chunk);
    clear_cgroup_names(&aggregator->cgroups[0]);
    clear_cgroup_names(&aggregator->cgroups[1]);
}

struct aggregator_chunk aggregator_take_chunk(struct aggregator *aggregator, const struct event *events,
                                              size_t event_count)
{
    struct aggregator_chunk chunk = aggregator->chunk;
    hash_table_drop_index(&chunk.recording.stacks);
    hash_table_drop_index(&chunk.recording.samples);
    start_recording(aggregator, events, event_count);
    return chunk;
}

void aggregator_discard_samples(struct aggregator *aggregator, const struct event *events, size_t event_count)
{
    CLEANUP(aggregator_chunk_deinit)
    struct aggregator_chunk discarded = aggregator_take_chunk(aggregator, events, event_count);
    struct recording *recording = &aggregator->chunk.recording;
    HASH_TABLE_FOR_EACH (struct recording_counter, counter, discarded.recording.counters)
        recording_add_counter(recording, recording_get_string(&discarded.recording, counter->name), counter->value);
    uint64_t count = 0;
    HASH_TABLE_FOR_EACH (struct recording_sample, sample, discarded.recording.samples)
        count += sample->weight.count;
    recording_add_counter(recording, "lost.write_backlog", count);
}

void aggregator_name_cgroup(struct aggregator *aggregator, uint32_t generation, uint64_t id, const char *path)
{
    struct cgroup_name *name = hash_table_upsert(&aggregator->cgroups[generation], &id);
    if (!name->path)
        name->path = xstrdup(path);
}

/* The state while one drain batch is added. */
struct batch_reader {
    struct aggregator *aggregator;
    const struct sampler_drain_batch *batch;
    struct hash_table nodes; /* Of struct node. */
    uint64_t now;
    struct kernel_resolver kernel;
    uint64_t hidden_kernel_sample_count;
};

static uint32_t intern_frame_binary(const struct batch_reader *batch_reader, uint64_t frame)
{
    struct aggregator *aggregator = batch_reader->aggregator;
    uint32_t id = FRAME_FILE(frame), index = hash_table_intern(&aggregator->chunk.files, &(uint64_t){id});
    ((struct aggregator_file *)hash_table_at(&aggregator->chunk.files, index))->last_sampled = batch_reader->now;
    if (index == aggregator->chunk.recording.binaries.count) {
        char key[16];
        snprintf(key, sizeof(key), "%u", id);
        recording_add_binary(&aggregator->chunk.recording, BINARY_UNREAD, key, "");
    }
    return index;
}

static uint32_t add_frame_location(struct batch_reader *batch_reader, uint64_t frame)
{
    struct aggregator_chunk *chunk = &batch_reader->aggregator->chunk;
    if (!(frame & FRAME_KERNEL_BIT))
        return recording_add_location(&chunk->recording, intern_frame_binary(batch_reader, frame), FRAME_OFFSET(frame));
    uint32_t location = kernel_resolver_add_location(&batch_reader->kernel, frame);
    /* A kernel binary gets an ID that no file has. */
    if (chunk->files.count < chunk->recording.binaries.count)
        hash_table_intern(&chunk->files, &(uint64_t){FRAME_KERNEL_BIT | chunk->files.count});
    return location;
}

static struct recording_sample *get_node_sample(struct batch_reader *batch_reader, uint64_t id)
{
    return &((struct node *)hash_table_upsert(&batch_reader->nodes, &id))->sample;
}

static struct recording_sample make_root_sample(const struct batch_reader *batch_reader, const struct node_key *key)
{
    struct recording *recording = &batch_reader->aggregator->chunk.recording;
    const struct cgroup_name *cgroup =
        hash_table_upsert(&batch_reader->aggregator->cgroups[batch_reader->batch->generation], &key->cgroup);
    AUTO_FREE char *command = xstrndup(key->command, sizeof(key->command));
    return (struct recording_sample){.stack = RECORDING_NONE,
                                     .event = key->event,
                                     .command = recording_intern(recording, command),
                                     .cgroup = recording_intern(recording, cgroup->path ?: "")};
}

static struct recording_sample make_thread_sample(struct batch_reader *batch_reader, const struct node_key *key)
{
    struct recording_sample sample = *get_node_sample(batch_reader, key->parent);
    AUTO_FREE char *command = xstrndup(key->process_command, sizeof(key->process_command));
    sample.pid = key->pid;
    sample.tid = key->tid;
    sample.process_command = recording_intern(&batch_reader->aggregator->chunk.recording, command);
    return sample;
}

static void add_sample(struct batch_reader *batch_reader, struct recording_sample sample,
                       const struct node_value *value)
{
    sample.weight = (struct weight){value->count, value->period};
    batch_reader->hidden_kernel_sample_count += sample.in_kernel ? value->count : 0;
    if (value->count)
        recording_add_sample(&batch_reader->aggregator->chunk.recording, &sample);
}

static void add_node(struct batch_reader *batch_reader, const struct node_key *key, const struct node_value *value)
{
    if (key->kind == NODE_THREAD) {
        add_sample(batch_reader, make_thread_sample(batch_reader, key), value);
        return;
    }
    if (key->kind != NODE_STACK_CHUNK) {
        *get_node_sample(batch_reader, value->id) = make_root_sample(batch_reader, key);
        return;
    }
    struct recording *recording = &batch_reader->aggregator->chunk.recording;
    struct recording_sample sample = *get_node_sample(batch_reader, key->parent);
    for (const __u64 *frame = key->frames; frame < key->frames + NODE_FRAMES && *frame; frame++)
        sample.stack = recording_add_stack(recording, sample.stack, add_frame_location(batch_reader, *frame));
    /* `key->end` is that of the user stack, which may be complete although the kernel's callers were left out. */
    bool lacks_kernel_callers =
        !batch_reader->aggregator->has_kernel_callers && kernel_frames_is_kernel_stack(recording, sample.stack);
    bool ends_at_depth = key->end == STACK_END_COMPLETE && lacks_kernel_callers;
    sample.end = recording_intern(recording, stack_end_names[ends_at_depth ? STACK_END_DEPTH : key->end]);
    sample.in_kernel = key->in_kernel;
    *get_node_sample(batch_reader, value->id) = sample;
    add_sample(batch_reader, sample, value);
}

DEFINE_COMPARATOR(compare_nodes, struct node_order, id)

/* In order of id, so that parents come first. */
static void add_nodes(struct batch_reader *batch_reader)
{
    const struct sampler_drain_batch *batch = batch_reader->batch;
    AUTO_ARRAY(struct node_order, order);
    for (uint32_t i = 0; i < batch->node_count; i++)
        ARRAY_PUSH(order, (struct node_order){batch->node_values[i].id, i});
    ARRAY_SORT(order, compare_nodes);
    ARRAY_FOR_EACH (next, order)
        add_node(batch_reader, &batch->node_keys[next->index], &batch->node_values[next->index]);
}

static uint64_t scale_range_period(const struct aggregator *aggregator, uint32_t event, uint64_t period)
{
    if (recording_get_event(&aggregator->chunk.recording, event)->kind == EVENT_OTHER)
        return period;
    return (period * RECORDING_REFERENCE_TRACE_LENGTH + aggregator->trace_length - 1) / aggregator->trace_length;
}

static void add_range(struct batch_reader *batch_reader, const struct range_entry *entry)
{
    const struct recording_sample *scope = get_node_sample(batch_reader, entry->extent >> 32);
    struct recording_range range = {
        .first = FRAME_OFFSET(entry->first),
        .last = (uint64_t)FRAME_OFFSET(entry->first) + (uint32_t)entry->extent,
        .target = FRAME_OFFSET(entry->target),
        .binary = intern_frame_binary(batch_reader, entry->first),
        .target_binary = entry->target ? intern_frame_binary(batch_reader, entry->target) : RECORDING_NONE,
        .event = scope->event,
        .cgroup = scope->cgroup,
        .weight = {(uint32_t)entry->counts, scale_range_period(batch_reader->aggregator, scope->event, entry->period)},
        .half_count = entry->counts >> 32,
    };
    recording_add_range(&batch_reader->aggregator->chunk.recording, &range);
}

static void add_totals(struct recording *recording, const struct sampler_drain_batch *batch)
{
    for (size_t i = 0; i < ARRAY_SIZE(counter_names); i++)
        recording_add_counter(recording, counter_names[i], batch->totals.counters[i]);
    for (size_t i = 0; i < ARRAY_SIZE(trace_end_names); i++)
        recording_add_counter(recording, trace_end_names[i], batch->totals.trace_ends[i]);
    recording_add_counter(recording, "bytes_from_kernel",
                          sizeof(batch->totals) +
                              batch->node_count * (sizeof(*batch->node_keys) + sizeof(*batch->node_values)) +
                              batch->range_count * sizeof(*batch->ranges));
}

void aggregator_add(struct aggregator *aggregator, struct sampler *sampler, const struct sampler_drain_batch *batch)
{
    struct batch_reader batch_reader = {aggregator, batch, HASH_TABLE_OF(struct node, sample),
                                        .now = clock_read_monotonic()};
    kernel_resolver_init(&batch_reader.kernel, sampler, batch, &aggregator->chunk.recording);
    add_nodes(&batch_reader);
    kernel_resolver_count_hidden_samples(&batch_reader.kernel, batch_reader.hidden_kernel_sample_count);
    kernel_resolver_deinit(&batch_reader.kernel);
    for (size_t i = 0; i < batch->range_count; i++)
        add_range(&batch_reader, &batch->ranges[i]);
    add_totals(&aggregator->chunk.recording, batch);
    hash_table_deinit(&batch_reader.nodes);
    if (aggregator_chunk_is_full(&aggregator->chunk))
        thread_ids_limit(&aggregator->chunk.recording);
    clear_cgroup_names(&aggregator->cgroups[batch->generation]);
}
