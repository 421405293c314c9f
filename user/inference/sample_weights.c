#include "inference/sample_weights.h"

#include <math.h>

#include "recording/kernel/kernel_frames.h"

#define MIN_SINGLE_SAMPLE_ROWS 20

struct period_moments {
    double count, sum, squares;
};

static void add_row(struct period_moments *moments, struct weight weight)
{
    moments->count += weight.count;
    moments->sum += weight.period;
    moments->squares += (double)weight.period * weight.period / weight.count;
}

/* Returns the sample count divided by the effective sample size. */
static double get_design_effect(struct period_moments moments)
{
    return moments.sum ? moments.count * moments.squares / (moments.sum * moments.sum) : 1;
}

static bool is_counted(const struct inference_input *input, uint32_t event, const struct recording_sample *sample)
{
    return sample->weight.count &&
           (event == input->event ? inference_input_has_sample(input, sample) : sample->event == event);
}

/* A row holds only the sum of its samples' periods, so the rows give a lower bound on the design effect. Rows with a
 * single sample hide nothing, and give an estimate of it. */
struct sample_weights sample_weights_compute(const struct inference_input *input, uint32_t event)
{
    struct period_moments rows = {0}, single_sample_rows = {0};
    HASH_TABLE_FOR_EACH (struct recording_sample, sample, input->recording->samples) {
        if (!is_counted(input, event, sample))
            continue;
        const struct recording_location *leaf = kernel_frames_get_leaf_for(input->recording, sample, input->binary);
        if (!leaf || leaf->binary != input->binary)
            continue;
        add_row(&rows, sample->weight);
        if (sample->weight.count == 1)
            add_row(&single_sample_rows, sample->weight);
    }
    if (!rows.sum) {
        rows = (struct period_moments){0};
        HASH_TABLE_FOR_EACH (struct recording_sample, sample, input->totals.recording->samples)
            if (is_counted(input, event, sample))
                add_row(&rows, sample->weight);
    }
    double mean_period = rows.sum ? rows.sum / rows.count : 1, design_effect = get_design_effect(rows);
    if (single_sample_rows.count >= MIN_SINGLE_SAMPLE_ROWS)
        design_effect = fmax(design_effect, get_design_effect(single_sample_rows));
    return (struct sample_weights){mean_period * design_effect, mean_period, design_effect / get_design_effect(rows)};
}
