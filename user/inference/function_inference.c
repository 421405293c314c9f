#include "inference/function_inference.h"

#include <math.h>

/* The weight of one traced execution relative to one sample. Executions within a trace are strongly correlated. */
#define TRACE_WEIGHT 0.07
#define RECORD_TRACE_WEIGHT 0.3  /* For hardware records, whose rates already account for the samples. */
#define PAIRED_TRACE_WEIGHT 0.03 /* Relative to a sample of a branch counter. */

/* Priors, as pseudo-events. They keep every count positive, and split the flow evenly at unobserved branches. */
#define FUNCTION_PRIOR 0.15  /* Divided among all arcs of the function. */
#define SUCCESSOR_PRIOR 0.03 /* On each successor edge of an observed branch. */
#define RARE_PRIOR 0.001     /* The factor for both on rare edges. */

/* The kernel marks its slow paths as unlikely, so compilers put them behind forward jumps. */
#define KERNEL_FORWARD_JUMP_PRIOR 0.2

/* The factor for the function prior in an unsampled function that is called with interrupts disabled. No lack of
 * samples offsets the prior there, so it would raise the callers' counts. */
#define MASKED_FUNCTION_PRIOR 0.02

#define RARE_RATE 0.1 /* Without it, a path with no branch could carry any flow at no cost. */

void function_inference_init(struct function_inference *inference, const struct inference_model *model,
                             uint32_t function)
{
    const struct cfg *cfg = &model->observed->functions.items[function].cfg;
    size_t count = cfg->blocks.count + cfg->edges.count;
    struct circulation_arc *arcs = xcalloc(count, sizeof(*arcs)), *arc = arcs;
    for (uint32_t block = 0; block < cfg->blocks.count; block++)
        *arc++ = (struct circulation_arc){.from = 2 * block, .to = 2 * block + 1};
    ARRAY_FOR_EACH (edge, cfg->edges)
        *arc++ = (struct circulation_arc){.from = arcs[edge->from].to, .to = arcs[edge->to].from};
    *inference = (struct function_inference){
        .function = function,
        .first_edge_arc = cfg->blocks.count,
        .messages = xcalloc(count, sizeof(*inference->messages)),
    };
    circulation_init(&inference->circulation, 2 * cfg->blocks.count, arcs, count);
    function_inference_solve(inference, model);
}

void function_inference_deinit(struct function_inference *inference)
{
    circulation_deinit(&inference->circulation);
    free(inference->messages);
}

static void observe_edges(struct function_inference *inference, const struct observed_function *function,
                          struct cfg_block block, double prior, double trace_weight, bool is_kernel)
{
    for (uint32_t edge = block.first_edge; edge < block.first_edge + block.edge_count; edge++) {
        struct circulation_arc *arc = &inference->circulation.arcs[inference->first_edge_arc + edge];
        bool is_rare = cfg_is_rare_edge(&function->cfg, function->cfg.edges.items[edge]);
        struct cfg_edge successor = function->cfg.edges.items[edge];
        bool is_unlikely = is_kernel && block.count && block.edge_count > 1 && successor.to > successor.from + 1;
        double factor = is_unlikely ? KERNEL_FORWARD_JUMP_PRIOR : 1;
        arc->observation.events = (is_rare ? RARE_PRIOR : factor) * prior + trace_weight * function->traced_edges[edge];
        arc->observation.rate = is_rare ? RARE_RATE : 0;
    }
}

static double get_trace_weight(const struct inference_model *model)
{
    if (model->observed->trace_position != TRACES_AFTER_SAMPLES)
        return RECORD_TRACE_WEIGHT;
    return model->sampling == SAMPLING_PAIRED ? PAIRED_TRACE_WEIGHT : TRACE_WEIGHT;
}

/* Sets the observations of block `index` and its outgoing edges. A trace that leaves the block is an event of the
 * edge that it takes; a trace that stops in the block is an event of the block. Traces that precede
 * their samples are followed backward. */
static void observe_block(struct function_inference *inference, const struct inference_model *model, uint32_t index)
{
    const struct observed_function *function = &model->observed->functions.items[inference->function];
    struct circulation_arc *arc = &inference->circulation.arcs[index];
    struct circulation_observation traced = trace_rates_get(&model->traces, inference->function, index);
    double estimate = traced.events ? traced.events / traced.rate : arc->flow;
    double stopped = fmax(traced.events - observed_counts_sum_unbiased_edges(function, index), 0);
    double trace_weight = get_trace_weight(model);
    double min_event_weight = model->traces.mean_rate ? trace_weight : 1;
    double prior = min_event_weight * FUNCTION_PRIOR / inference->circulation.arc_count;
    if (function->has_masked_caller && !function->samples)
        prior *= MASKED_FUNCTION_PRIOR;

    arc->observation = sample_model_observe(model->sampling, function, index, estimate ?: INFINITY);
    arc->observation.events += trace_weight * stopped + RARE_PRIOR * prior;
    arc->observation.rate += trace_weight * traced.rate;
    struct cfg_block block = function->cfg.blocks.items[index];
    if (block.edge_count > 1 && index != CFG_OUTSIDE_BLOCK)
        prior += SUCCESSOR_PRIOR * fmin(estimate * arc->observation.rate, min_event_weight);
    observe_edges(inference, function, block, prior, trace_weight, model->observed->source.kernel);
}

void function_inference_solve(struct function_inference *inference, const struct inference_model *model)
{
    for (uint32_t block = 0; block < inference->first_edge_arc; block++)
        observe_block(inference, model, block);
    for (size_t i = 0; i < inference->circulation.arc_count; i++) {
        struct circulation_observation *observation = &inference->circulation.arcs[i].observation;
        observation->events += inference->messages[i].events;
        observation->rate += inference->messages[i].rate;
    }
    circulation_solve(&inference->circulation);
}

struct circulation_observation function_inference_get_posterior(const struct function_inference *inference,
                                                                uint32_t arc)
{
    const struct circulation_arc *solved = &inference->circulation.arcs[arc];
    double rate = solved->flow / solved->variance;
    return (struct circulation_observation){solved->flow * rate, rate};
}
