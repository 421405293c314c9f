#include "store/parts/part_accumulator.h"

#include "recording/codec.h"
#include "recording/overview.h"
#include "util/log.h"

struct accumulator_counts {
    size_t selected, long_parts, matched, split, untraced;
};

void part_accumulator_init(struct part_accumulator *accumulator, const struct part_filter_options *options)
{
    *accumulator =
        (struct part_accumulator){.adder.recording = &accumulator->sum, .filter = part_filter_create(options)};
    recording_init(&accumulator->sum);
}

void part_accumulator_deinit(struct part_accumulator *accumulator)
{
    recording_deinit(&accumulator->sum);
    part_filter_deinit(&accumulator->filter);
}

static void add_event_votes(struct recording *recording)
{
    if (!recording->samples.count || recording_sum_counters(recording, RECORDING_VOTES_PREFIX))
        return;
    CLEANUP(overview_deinit) struct overview overview;
    overview_init(&overview, recording);
    AUTO_FREE char *name = concat(RECORDING_VOTES_PREFIX, recording_get_event_name(recording, overview.event), NULL);
    recording_add_counter(recording, name, overview.total.count);
}

struct error *part_accumulator_add(struct part_accumulator *accumulator, struct input_part *part,
                                   struct recording *recording, struct recording *binaries)
{
    part->state = PART_READ;
    if (part->head.times.is_end_derived && part_filter_uses_times(&accumulator->filter) &&
        recording_sum_counters(recording, RECORDING_VOTES_PREFIX))
        log_message("%s: merged by a release that stored no end time, which is taken as its start plus its total "
                    "duration; merge its inputs again",
                    part->name);
    if (!part_filter_apply(&accumulator->filter, recording))
        return NULL;
    part->has_selected_samples = recording->samples.count;
    if (!accumulator->omits_votes)
        add_event_votes(recording);
    accumulator->untraced_count += recording->samples.count && !recording->ranges.count;
    for (uint32_t binary = 0; binaries && binary < recording->binaries.count; binary++)
        recording_copy_binary(binaries, recording, binary);
    return error_context(recording_sum_add(&accumulator->adder, recording), part->name);
}

void part_accumulator_write_reply(const struct part_accumulator *accumulator, FILE *output)
{
    const struct part_filter *filter = &accumulator->filter;
    struct accumulator_counts counts = {filter->selected_count, filter->long_part_count, filter->labels.matched_count,
                                        filter->labels.split_count, accumulator->untraced_count};
    reply_write(output, &counts, sizeof(counts));
    reply_write_strings(output, &filter->labels.seen_pairs);
    AUTO_FREE struct bytes sum = recording_encode(&accumulator->sum);
    reply_write(output, sum.data, sum.size);
}

struct error *part_accumulator_add_reply(struct part_accumulator *accumulator, struct reply *reply)
{
    struct part_filter *filter = &accumulator->filter;
    struct accumulator_counts counts;
    reply_read_value(reply, &counts, sizeof(counts));
    filter->selected_count += counts.selected;
    filter->long_part_count += counts.long_parts;
    filter->labels.matched_count += counts.matched;
    filter->labels.split_count += counts.split;
    accumulator->untraced_count += counts.untraced;
    reply_read_strings(reply, &filter->labels.seen_pairs);
    struct bytes encoded = reply_read_bytes(reply);
    CLEANUP(recording_deinit) struct recording sum;
    recording_init(&sum);
    TRY(recording_decode(&sum, encoded.data, encoded.size));
    return recording_sum_add(&accumulator->adder, &sum);
}
