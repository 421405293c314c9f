#include "inference/branch_model.h"

#include <math.h>

#include "inference/skid_graph.h"
#include "recording/selection.h"

#define SKID_ITERATIONS 60
#define MIN_SAMPLES 200 /* Fewer reveal neither the skid nor a contradiction. */

/* Shrinks a block's coverage to its function's, and that to the binary's, in samples. */
#define COVERAGE_PRIOR_WEIGHT 10

/* Shrinks the speed factor to 1, in samples of the rarer event. */
#define SPEED_PRIOR_WEIGHT 10

/* The inferred count of all branches for each sample, in SQLite and Lua. Only the comparison of a binary that has
 * branch samples with one that has none depends on it. */
#define TYPICAL_BRANCH_COUNT 0.113

/* In simulations, skid leaves up to 0.08, and 0.23 if it ends at stalls. */
#define MAX_DISTANCE 0.27

/* Samples that are unrelated to the branches before them may measure time, as under a hypervisor that delays them. */
#define MAX_LONG_SKID_SHARE 0.5

/* The dispersion of the branch samples around the timer's is up to 0.03 if they measure time. In simulations, it is at
 * least 0.11 for a counter whose skid ends at stalls, and 0.3 for others. */
#define MIN_DISPERSION 0.07

/* The samples beyond this many add no weight to an instruction's dispersion, so that one stall does not decide. */
#define MAX_DISPERSION_WEIGHT 10

/* The executions of an instruction that the branch counter saw, in the unit of the counts. */
struct exposure {
    float coverage; /* The share of the executions that ran on a host with a counter. */
    float count;
};

struct skid_fit {
    struct skid_densities *densities;     /* For each instruction of each function. */
    double class_rates[SKID_CLASS_COUNT]; /* The samples with that skid for each execution of a branch. */
    double long_skid_share, log_likelihood;
};

struct branch_fit {
    struct observed_counts *observed;
    const struct program_inference *inference;
    struct exposure *exposures; /* For each instruction of each function. */
    double sample_count;
    double covered_branch_count;
};

static void branch_fit_deinit(struct branch_fit *fit)
{
    free(fit->exposures);
}

static void skid_fit_deinit(struct skid_fit *skid)
{
    free(skid->densities);
}

struct coverage_sum {
    double unpaired, total;
};

static struct coverage_sum sum_coverage(const struct observed_instruction *instructions, size_t count)
{
    struct coverage_sum sum = {0};
    for (size_t i = 0; i < count; i++) {
        sum.unpaired += instructions[i].unpaired_samples;
        sum.total += instructions[i].samples;
    }
    return sum;
}

static double shrink_coverage(struct coverage_sum sum, double prior)
{
    return (fmax(sum.total - sum.unpaired, 0) + COVERAGE_PRIOR_WEIGHT * prior) / (sum.total + COVERAGE_PRIOR_WEIGHT);
}

static void compute_exposures(struct branch_fit *fit)
{
    struct coverage_sum binary = {0};
    size_t instruction_count = 0;
    ARRAY_FOR_EACH (function, fit->observed->functions) {
        binary.unpaired += sum_coverage(function->instructions, function->cfg.instructions.count).unpaired;
        binary.total += function->samples;
        instruction_count += function->cfg.instructions.count;
    }
    double binary_coverage = binary.total ? fmax(1 - binary.unpaired / binary.total, 0) : 1;
    struct exposure *exposures = fit->exposures = xcalloc(instruction_count, sizeof(*exposures));
    for (uint32_t index = 0; index < fit->observed->functions.count; index++) {
        const struct observed_function *function = &fit->observed->functions.items[index];
        const struct cfg *cfg = &function->cfg;
        double prior = shrink_coverage(sum_coverage(function->instructions, cfg->instructions.count), binary_coverage);
        for (uint32_t block = 0; block < cfg->blocks.count; block++) {
            struct cfg_block range = cfg->blocks.items[block];
            double coverage = shrink_coverage(sum_coverage(function->instructions + range.first, range.count), prior);
            double count = index < fit->inference->functions.count
                               ? function_inference_get_count(&fit->inference->functions.items[index], block)
                               : 0;
            for (uint32_t i = range.first; i < range.first + range.count; i++) {
                exposures[i] = (struct exposure){coverage, coverage * count};
                fit->covered_branch_count += coverage * count * instruction_is_branch(&cfg->instructions.items[i]);
            }
        }
        exposures += cfg->instructions.count;
    }
}

static double predict_rate(const struct skid_fit *skid, size_t instruction)
{
    double rate = 0;
    for (int i = 0; i < SKID_CLASS_COUNT; i++)
        rate += skid->class_rates[i] * skid->densities[instruction].by_class[i];
    return rate;
}

struct sampled_instruction {
    size_t index;
    double samples;
};

/* Finds the maximum-likelihood `class_rates` by expectation-maximization. */
static struct skid_fit fit_skid(const struct branch_fit *fit, bool taken_only)
{
    struct skid_fit skid = {.densities = skid_graph_compute_densities(fit->inference, taken_only)};
    AUTO_ARRAY(struct sampled_instruction, sampled);
    double class_exposures[SKID_CLASS_COUNT] = {0};
    size_t index = 0;
    ARRAY_FOR_EACH (function, fit->observed->functions)
        for (size_t offset = 0; offset < function->cfg.instructions.count; offset++, index++) {
            for (int i = 0; i < SKID_CLASS_COUNT; i++)
                class_exposures[i] += fit->exposures[index].count * skid.densities[index].by_class[i];
            double samples = function->instructions[offset].branch_samples;
            if (samples)
                ARRAY_PUSH(sampled, (struct sampled_instruction){index, samples});
        }
    for (int i = 0; i < SKID_CLASS_COUNT; i++)
        skid.class_rates[i] = 1;
    for (int iteration = 0; iteration < SKID_ITERATIONS; iteration++) {
        double gradients[SKID_CLASS_COUNT] = {0};
        skid.log_likelihood = 0;
        ARRAY_FOR_EACH (instruction, sampled) {
            double rate = predict_rate(&skid, instruction->index);
            skid.log_likelihood += instruction->samples * log(rate);
            for (int i = 0; i < SKID_CLASS_COUNT; i++)
                gradients[i] += instruction->samples / rate * skid.densities[instruction->index].by_class[i];
        }
        for (int i = 0; i < SKID_CLASS_COUNT; i++)
            skid.class_rates[i] *= class_exposures[i] ? gradients[i] / class_exposures[i] : 0;
    }
    skid.long_skid_share =
        skid.class_rates[SKID_CLASS_COUNT - 1] * class_exposures[SKID_CLASS_COUNT - 1] / fit->sample_count;
    return skid;
}

/* Sets each instruction's `branch_rate` for the likelier kind of counter. Returns its `long_skid_share`. */
static double set_rates(const struct branch_fit *fit)
{
    CLEANUP(skid_fit_deinit) struct skid_fit all = fit_skid(fit, false);
    CLEANUP(skid_fit_deinit) struct skid_fit taken = fit_skid(fit, true);
    const struct skid_fit *skid = taken.log_likelihood > all.log_likelihood ? &taken : &all;
    size_t index = 0;
    ARRAY_FOR_EACH (function, fit->observed->functions)
        for (size_t i = 0; i < function->cfg.instructions.count; i++, index++)
            function->instructions[i].branch_rate = fit->exposures[index].coverage * predict_rate(skid, index);
    return skid->long_skid_share;
}

/* Returns the mean of |N - `mean`| for a Poisson variate N, exactly up to a `mean` of 1. */
static double get_expected_deviation(double mean)
{
    return mean < 1 ? 2 * mean * exp(-mean) : sqrt(M_2_PI * mean) * (1 - 0.08 / mean);
}

/* Returns the total variation distance between the branch samples of the basic blocks and their prediction, beyond
 * that of Poisson noise. Each function's total is taken from its samples, since only the branch ratios of traces are
 * unbiased. */
static double measure_distance(const struct branch_fit *fit)
{
    double distance = 0, noise = 0, total = 0;
    for (uint32_t index = 0; index < fit->inference->functions.count; index++) {
        const struct observed_function *function = &fit->observed->functions.items[index];
        const struct function_inference *solution = &fit->inference->functions.items[index];
        double predicted = 0;
        for (uint32_t block = 0; block < function->cfg.blocks.count; block++)
            predicted +=
                sample_model_observe_branches(function, block).rate * function_inference_get_count(solution, block);
        if (!function->traced || !predicted)
            continue;
        total += function->branch_samples;
        for (uint32_t block = 0; block < function->cfg.blocks.count; block++) {
            struct circulation_observation observation = sample_model_observe_branches(function, block);
            double share = observation.rate * function_inference_get_count(solution, block) / predicted;
            distance += fabs(observation.events - share * function->branch_samples);
            noise += get_expected_deviation(share * function->branch_samples) * sqrt(fmax(1 - share, 0));
        }
    }
    return total ? sqrt(fmax(distance * distance - noise * noise, 0)) / (2 * total) : 0;
}

static double get_paired_samples(const struct observed_instruction *instruction)
{
    return fmax(instruction->samples - instruction->unpaired_samples, 0);
}

/* Tests whether the branch samples have the distribution of the timer's, with a margin of two standard errors. Each
 * instruction's samples then split between the two events binomially, with one probability. The dispersion is the
 * chi-square in excess of that, for each sample. */
static bool has_timer_distribution(const struct branch_fit *fit)
{
    double timer_sample_count = 0;
    ARRAY_FOR_EACH (function, fit->observed->functions)
        for (size_t i = 0; i < function->cfg.instructions.count; i++)
            timer_sample_count += get_paired_samples(&function->instructions[i]);
    if (timer_sample_count < MIN_SAMPLES)
        return false;
    double probability = fit->sample_count / (fit->sample_count + timer_sample_count);
    double dispersion = 0, variance = 0, total_weight = 0;
    ARRAY_FOR_EACH (function, fit->observed->functions)
        for (size_t i = 0; i < function->cfg.instructions.count; i++) {
            const struct observed_instruction *instruction = &function->instructions[i];
            double count = instruction->branch_samples + get_paired_samples(instruction);
            if (count < 2)
                continue;
            double deviation = instruction->branch_samples - probability * count;
            double chi_square = deviation * deviation / (count * probability * (1 - probability));
            double weight = fmin(count - 1, MAX_DISPERSION_WEIGHT), scale = weight / (count - 1);
            dispersion += scale * (chi_square - 1);
            variance += 2 * scale * scale;
            total_weight += weight;
        }
    return dispersion + 2 * sqrt(variance) < MIN_DISPERSION * total_weight;
}

double branch_model_measure_mean_rate(const struct recording *recording, uint32_t event)
{
    if (recording_find_paired_event(recording, event) == RECORDING_NONE)
        return 0;
    double branches = 0, periods = 0;
    HASH_TABLE_FOR_EACH (struct recording_sample, sample, recording->samples) {
        if (sample->is_unpaired || sample_is_in_kernel(sample) ||
            kernel_frames_is_kernel_stack(recording, sample->stack))
            continue;
        branches += recording_get_event(recording, sample->event)->kind == EVENT_BRANCHES ? sample->weight.period : 0;
        periods += sample->event == event ? sample->weight.period : 0;
    }
    return periods ? branches / periods : 0;
}

static void remove_branch_samples(struct observed_counts *observed)
{
    ARRAY_FOR_EACH (function, observed->functions) {
        function->branch_samples = 0;
        for (size_t i = 0; i < function->cfg.instructions.count; i++)
            function->instructions[i].branch_samples = 0;
    }
}

struct branch_model branch_model_fit(struct observed_counts *observed, const struct program_inference *inference,
                                     const struct inference_input *input)
{
    struct branch_model model = {BRANCH_SAMPLES_NONE, .speed_factor = 1};
    uint32_t event = recording_find_paired_event(input->recording, input->event);
    double mean_branch_rate = input->subset == SUBSET_WITH_RECORDS ? 0 : input->totals.mean_branch_rate;
    if (!mean_branch_rate)
        return model;
    double unit_period = sample_weights_compute(input, event).unit_period;
    CLEANUP(branch_fit_deinit)
    struct branch_fit fit = {observed, inference,
                             .sample_count = observed_counts_add_branch_samples(observed, input, unit_period)};
    compute_exposures(&fit);
    if (fit.sample_count >= MIN_SAMPLES && fit.covered_branch_count) {
        double long_skid_share = set_rates(&fit);
        bool is_contradictory = has_timer_distribution(&fit) || long_skid_share > MAX_LONG_SKID_SHARE ||
                                measure_distance(&fit) > MAX_DISTANCE;
        model.use = is_contradictory ? BRANCH_SAMPLES_CONTRADICTORY : BRANCH_SAMPLES_USED;
    }
    double sample_ratio = observed->weights.unit_period * mean_branch_rate / unit_period;
    double typical_samples = fit.covered_branch_count / TYPICAL_BRANCH_COUNT * sample_ratio;
    double prior = SPEED_PRIOR_WEIGHT * fmax(sample_ratio, 1);
    if (model.use != BRANCH_SAMPLES_CONTRADICTORY)
        model.speed_factor = (fit.sample_count + prior) / (typical_samples + prior);
    if (model.use != BRANCH_SAMPLES_USED)
        remove_branch_samples(observed);
    return model;
}
