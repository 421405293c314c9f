#include "inference/records/record_bias.h"

#include <math.h>

#include "inference/sample_model.h"

/* Below this, a counter of all branches and one of taken branches sample nearly the same code. */
#define MIN_RATE_DIFFERENCE 0.02

/* Whether `edge` is the entry of the function, or the return from a call. */
static bool is_from_other_function(const struct cfg *cfg, const struct cfg_edge *edge)
{
    const struct cfg_block *from = &cfg->blocks.items[edge->from];
    return edge->from == CFG_OUTSIDE_BLOCK ||
           (edge->kind == CFG_EDGE_FALLTHROUGH &&
            instruction_is_call(&cfg->instructions.items[from->first + from->count - 1]));
}

/* Sets `traced_inflows`. An edge from another function gets the executions of its block that no other edge explains. */
static void compute_inflows(struct observed_function *function)
{
    const struct cfg *cfg = &function->cfg;
    double *inflows = function->traced_inflows = xcalloc(cfg->blocks.count, sizeof(*inflows));
    for (size_t i = 0; i < cfg->edges.count; i++)
        if (!is_from_other_function(cfg, &cfg->edges.items[i]))
            inflows[cfg->edges.items[i].to] += function->traced_edges[i];
    for (size_t i = 0; i < cfg->edges.count; i++) {
        uint32_t to = cfg->edges.items[i].to;
        if (!is_from_other_function(cfg, &cfg->edges.items[i]) || !cfg->blocks.items[to].count)
            continue;
        function->traced_edges[i] = fmax(function->instructions[cfg->blocks.items[to].first].traced - inflows[to], 0);
        inflows[to] += function->traced_edges[i];
    }
}

struct weighted_mean {
    double sum, weight;
};

static void add_value(struct weighted_mean *mean, double value, double weight)
{
    mean->sum += value * weight;
    mean->weight += weight;
}

/* Whether the samples, which must be precise, also lie on branches that fell through. Compares the mean fall-through
 * rate of the sampled branches with what each kind of counter would give. */
static bool counts_untaken_branches(const struct observed_counts *observed)
{
    struct weighted_mean sampled = {0}, all = {0}, taken = {0};
    ARRAY_FOR_EACH (function, observed->functions)
        for (size_t i = 0; i < function->cfg.instructions.count; i++) {
            const struct observed_instruction *branch = &function->instructions[i];
            const struct instruction *code = &function->cfg.instructions.items[i];
            if (!branch->traced || !instruction_is_branch(code))
                continue;
            double rate = code->kind == INSTRUCTION_CONDITIONAL_JUMP ? branch->traced_continued / branch->traced : 0;
            add_value(&sampled, rate, branch->samples);
            add_value(&all, rate, branch->traced);
            add_value(&taken, rate, branch->traced * (1 - rate));
        }
    if (!sampled.weight || !taken.weight)
        return false;
    double difference = all.sum / all.weight - taken.sum / taken.weight;
    return difference > MIN_RATE_DIFFERENCE && sampled.sum / sampled.weight > taken.sum / taken.weight + difference / 2;
}

void record_bias_choose(struct observed_counts *observed)
{
    enum sample_model sampling = sample_model_choose(observed);
    if (sampling == SAMPLING_AFTER_BRANCHES ||
        (sampling == SAMPLING_ON_BRANCHES && !counts_untaken_branches(observed))) {
        observed->trace_position = TRACES_UNIFORM;
        return;
    }
    observed->trace_position = TRACES_BEFORE_SAMPLES;
    ARRAY_FOR_EACH (function, observed->functions)
        compute_inflows(function);
}
