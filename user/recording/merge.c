#include "recording/merge.h"

#include <sys/param.h>

enum {
    LOOK_AHEAD = 12 /* Rows. */
};

/* For each entity of the source, its index in the sum. */
struct merge {
    struct recording *sum;
    const struct recording *source;
    const struct recording_relocation *relocation;
    uint32_t *strings, *events, *binaries, *functions, *frames, *locations, *stacks;
};

static uint32_t *create_index_map(size_t count)
{
    return xcalloc(count, sizeof(uint32_t));
}

static uint32_t map_index(const uint32_t *map, uint32_t index)
{
    return index == RECORDING_NONE ? index : map[index];
}

static uint64_t relocate_address(const struct merge *merge, uint32_t binary, uint64_t address)
{
    if (!merge->relocation || binary == RECORDING_NONE)
        return address;
    return merge->relocation->address(merge->relocation->context, binary, address);
}

static int compare_string_rows(const struct recording *recording, uint32_t left, uint32_t right)
{
    return strcmp(recording_get_string(recording, left), recording_get_string(recording, right));
}

static void merge_header(const struct merge *merge)
{
    struct recording *sum = merge->sum;
    const struct recording *source = merge->source;
    sum->start_time = get_earlier_time(sum->start_time, source->start_time);
    sum->end_time = MAX(sum->end_time, source->end_time);
    sum->duration += source->duration;
    provenance_append(&sum->provenance, &source->provenance);
    for (uint32_t i = 0; i < source->strings.count; i++)
        merge->strings[i] = recording_intern(sum, recording_get_string(source, i));
    for (uint32_t i = 0; i < source->events.count; i++) {
        const struct recording_event *event = recording_get_event(source, i);
        merge->events[i] = hash_table_intern(&sum->events, &merge->strings[event->name]);
        struct recording_event *same = recording_get_event(sum, merge->events[i]);
        same->kind = event->kind;
        same->precise = MAX(same->precise, event->precise);
    }
    HASH_TABLE_FOR_EACH (struct recording_counter, counter, source->counters)
        recording_add_counter(sum, recording_get_string(source, counter->name), counter->value);
    HASH_TABLE_FOR_EACH (struct recording_label, label, source->labels)
        hash_table_intern(&sum->labels,
                          &(struct recording_label){merge->strings[label->key], merge->strings[label->value],
                                                    merge->strings[label->set]});
}

static void merge_binaries(const struct merge *merge)
{
    const struct recording *source = merge->source;
    for (uint32_t i = 0; i < source->binaries.count; i++) {
        const struct recording_binary *binary = recording_get_binary(source, i);
        merge->binaries[i] =
            merge->relocation ? merge->relocation->binaries[i] : recording_copy_binary(merge->sum, source, i);
        struct recording_binary *same = recording_get_binary(merge->sum, merge->binaries[i]);
        recording_add_file_metadata(merge->sum, merge->binaries[i], binary->machine,
                                    recording_get_string(source, binary->soname), binary->mtime);
        same->first_seen = get_earlier_time(same->first_seen, binary->first_seen);
        same->last_seen = MAX(same->last_seen, binary->last_seen);
        if (compare_string_rows(merge->sum, merge->strings[binary->read_error], same->read_error) > 0)
            same->read_error = merge->strings[binary->read_error];
    }
    HASH_TABLE_FOR_EACH (struct recording_path, path, source->paths)
        recording_add_path(merge->sum, merge->binaries[path->binary], recording_get_string(source, path->path));
}

static void merge_frames(const struct merge *merge)
{
    const uint32_t *strings = merge->strings;
    for (uint32_t i = 0; i < merge->source->functions.count; i++) {
        const struct recording_function *function = recording_get_function(merge->source, i);
        struct recording_function key = {strings[function->name], strings[function->file], function->line};
        merge->functions[i] = hash_table_intern(&merge->sum->functions, &key);
    }
    for (uint32_t i = 0; i < merge->source->frames.count; i++) {
        const struct recording_frame *frame = recording_get_frame(merge->source, i);
        struct recording_frame key = {map_index(merge->frames, frame->outer), merge->functions[frame->function],
                                      strings[frame->file], frame->line};
        merge->frames[i] = hash_table_intern(&merge->sum->frames, &key);
    }
}

/* A complete inline stack has its function's declaration line. Without its .dwo file, it has only a line number. */
static int get_detail_level(const struct recording *recording, uint32_t innermost)
{
    const struct recording_frame *frame = recording_get_frame(recording, innermost);
    bool has_line = frame->line || frame->outer != RECORDING_NONE;
    const struct recording_function *function = recording_get_function(recording, frame->function);
    /* A name in brackets stands for an address range without a symbol. */
    if (*recording_get_string(recording, function->name) == '[')
        return 0;
    return function->line ? 3 : 1 + has_line;
}

/* A total order on inline stacks that does not depend on row indexes. */
static int compare_inline_stacks(const struct recording *recording, uint32_t left_index, uint32_t right_index)
{
    int order = 0;
    while (!order && left_index != right_index) {
        if (left_index == RECORDING_NONE || right_index == RECORDING_NONE)
            return left_index == RECORDING_NONE ? -1 : 1;
        const struct recording_frame *left = recording_get_frame(recording, left_index);
        const struct recording_frame *right = recording_get_frame(recording, right_index);
        const struct recording_function *left_function = recording_get_function(recording, left->function);
        const struct recording_function *right_function = recording_get_function(recording, right->function);
        order = compare_string_rows(recording, left_function->name, right_function->name);
        order = order ?: compare_string_rows(recording, left_function->file, right_function->file);
        order = order ?: COMPARE(left_function->line, right_function->line);
        order = order ?: compare_string_rows(recording, left->file, right->file) ?: COMPARE(left->line, right->line);
        left_index = left->outer;
        right_index = right->outer;
    }
    return order;
}

bool recording_prefers_frame(const struct recording *recording, uint32_t offered, uint32_t known)
{
    if (offered == RECORDING_NONE || known == RECORDING_NONE || offered == known)
        return known == RECORDING_NONE;
    int order = COMPARE(get_detail_level(recording, offered), get_detail_level(recording, known));
    return (order ?: compare_inline_stacks(recording, offered, known)) > 0;
}

/* Two recordings know different locations, so their sum has lines throughout only if both have. */
static uint32_t merge_detail(uint32_t offered, uint32_t known)
{
    return !offered || !known ? MAX(offered, known) : MIN(offered, known);
}

static void merge_locations(const struct merge *merge)
{
    for (uint32_t i = 0; i < merge->source->locations.count; i++) {
        const struct recording_location *location = recording_get_location(merge->source, i);
        merge->locations[i] = recording_add_location(merge->sum, merge->binaries[location->binary],
                                                     relocate_address(merge, location->binary, location->address));
        struct recording_location *same = recording_get_location(merge->sum, merge->locations[i]);
        if (recording_prefers_frame(merge->sum, map_index(merge->frames, location->frame), same->frame))
            same->frame = map_index(merge->frames, location->frame);
    }
    for (uint32_t i = 0; i < merge->source->binaries.count; i++) {
        struct recording_binary *same = recording_get_binary(merge->sum, merge->binaries[i]);
        same->symbols = merge_detail(recording_get_binary(merge->source, i)->symbols, same->symbols);
    }
}

/* The result is wrong until the caller's row is merged, which is harmless for a prefetch. */
static struct recording_stack map_stack(const struct merge *merge, uint32_t index)
{
    const struct recording_stack *stack = recording_get_stack(merge->source, index);
    return (struct recording_stack){map_index(merge->stacks, stack->caller), merge->locations[stack->location]};
}

static void merge_stacks(const struct merge *merge)
{
    for (uint32_t i = 0, count = merge->source->stacks.count; i < count; i++) {
        struct recording_stack ahead = map_stack(merge, MIN(i + LOOK_AHEAD, count - 1));
        hash_table_prefetch(&merge->sum->stacks, &ahead);
        struct recording_stack stack = map_stack(merge, i);
        merge->stacks[i] = recording_add_stack(merge->sum, stack.caller, stack.location);
    }
}

static struct recording_sample map_sample(const struct merge *merge, uint32_t index)
{
    struct recording_sample sample = *(struct recording_sample *)hash_table_at(&merge->source->samples, index);
    sample.stack = map_index(merge->stacks, sample.stack);
    sample.end = merge->strings[sample.end];
    sample.event = merge->events[sample.event];
    sample.command = merge->strings[sample.command];
    sample.process_command = merge->strings[sample.process_command];
    sample.cgroup = merge->strings[sample.cgroup];
    sample.labels = merge->strings[sample.labels];
    return sample;
}

static void merge_samples(const struct merge *merge)
{
    for (size_t first = 0; first < merge->source->samples.count; first += HASH_TABLE_BATCH_SIZE) {
        struct recording_sample samples[HASH_TABLE_BATCH_SIZE];
        uint32_t rows[HASH_TABLE_BATCH_SIZE], count = MIN(merge->source->samples.count - first, HASH_TABLE_BATCH_SIZE);
        for (uint32_t i = 0; i < count; i++)
            samples[i] = map_sample(merge, first + i);
        hash_table_intern_batch(&merge->sum->samples, samples, count, rows);
        for (uint32_t i = 0; i < count; i++)
            weight_add(&((struct recording_sample *)hash_table_at(&merge->sum->samples, rows[i]))->weight,
                       samples[i].weight);
    }
}

static struct recording_range map_range(const struct merge *merge, uint32_t index)
{
    struct recording_range range = *(struct recording_range *)hash_table_at(&merge->source->ranges, index);
    range.first = relocate_address(merge, range.binary, range.first);
    range.last = relocate_address(merge, range.binary, range.last);
    range.target = relocate_address(merge, range.target_binary, range.target);
    range.binary = merge->binaries[range.binary];
    range.target_binary = map_index(merge->binaries, range.target_binary);
    range.event = merge->events[range.event];
    range.cgroup = merge->strings[range.cgroup];
    range.labels = merge->strings[range.labels];
    return range;
}

static void merge_ranges(const struct merge *merge)
{
    for (size_t first = 0; first < merge->source->ranges.count; first += HASH_TABLE_BATCH_SIZE) {
        struct recording_range ranges[HASH_TABLE_BATCH_SIZE];
        uint32_t rows[HASH_TABLE_BATCH_SIZE], count = MIN(merge->source->ranges.count - first, HASH_TABLE_BATCH_SIZE);
        for (uint32_t i = 0; i < count; i++)
            ranges[i] = map_range(merge, first + i);
        hash_table_intern_batch(&merge->sum->ranges, ranges, count, rows);
        for (uint32_t i = 0; i < count; i++)
            recording_range_add_weights(hash_table_at(&merge->sum->ranges, rows[i]), &ranges[i]);
    }
}

void recording_merge(struct recording *sum, const struct recording *source,
                     const struct recording_relocation *relocation)
{
    AUTO_FREE uint32_t *strings = create_index_map(source->strings.count);
    AUTO_FREE uint32_t *events = create_index_map(source->events.count);
    AUTO_FREE uint32_t *binaries = create_index_map(source->binaries.count);
    AUTO_FREE uint32_t *functions = create_index_map(source->functions.count);
    AUTO_FREE uint32_t *frames = create_index_map(source->frames.count);
    AUTO_FREE uint32_t *locations = create_index_map(source->locations.count);
    AUTO_FREE uint32_t *stacks = create_index_map(source->stacks.count);
    struct merge merge = {sum, source, relocation, strings, events, binaries, functions, frames, locations, stacks};
    merge_header(&merge);
    merge_binaries(&merge);
    merge_frames(&merge);
    merge_locations(&merge);
    merge_stacks(&merge);
    merge_samples(&merge);
    merge_ranges(&merge);
}
