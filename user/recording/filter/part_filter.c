#include "recording/filter/part_filter.h"

#include "recording/filter/decay.h"
#include "util/log.h"

struct part_filter part_filter_create(const struct part_filter_options *options)
{
    return (struct part_filter){.times = {options->range, .is_partition = options->is_partition},
                                .labels.pairs = options->labels,
                                .half_life = options->half_life};
}

void part_filter_deinit(struct part_filter *filter)
{
    time_filter_deinit(&filter->times);
    label_filter_deinit(&filter->labels);
}

bool part_filter_uses_times(const struct part_filter *filter)
{
    return filter->half_life || time_filter_is_active(&filter->times);
}

bool part_filter_is_too_long(const struct part_filter *filter, uint64_t start_time, uint64_t end_time)
{
    return filter->half_life && end_time - start_time > 2 * filter->half_life;
}

/* Age counts from the end, so that a sum which is weighted again gets the weights of one weighting. */
static void weight_by_age(struct part_filter *filter, struct recording *part)
{
    uint64_t age = part->end_time && part->end_time < filter->newest_time ? filter->newest_time - part->end_time : 0;
    filter->long_part_count +=
        part_filter_is_too_long(filter, part->start_time, part->end_time) && !decay_is_applied(part);
    decay_apply(part, (double)age / filter->half_life);
}

bool part_filter_apply(struct part_filter *filter, struct recording *part)
{
    if (!label_filter_apply(&filter->labels, part))
        return false;
    filter->selected_count++;
    if (filter->half_life)
        weight_by_age(filter, part);
    return true;
}

struct error *part_filter_finish(const struct part_filter *filter)
{
    TRY(time_filter_finish(&filter->times));
    TRY(label_filter_finish(&filter->labels));
    if (filter->long_part_count)
        log_message(
            "%zu of %zu recordings span more than two half-lives; all samples of each get the weight of its end",
            filter->long_part_count, filter->selected_count);
    return NULL;
}
