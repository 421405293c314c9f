#include "inference/call_constraints.h"

#include <math.h>

/* Inclusive samples measure time, so they only hint at how a function's entries divide among its callers. */
#define INCLUSIVE_WEIGHT 0.5
#define INCLUSIVE_HALF_WEIGHT_SAMPLES 3.0 /* At this many samples, half of that weight applies. */
#define ON_STACK_EVENTS 0.03              /* Pseudo-events for a call on a sampled stack, which must have run. */

/* The constraint between one callee and its known calls. */
struct call_constraint {
    struct circulation_observation entry;     /* The callee's estimate of their total count; 0 if unconstrained. */
    double mean, variance;                    /* The callers' estimate of that total. */
    double inferred_count, inclusive_samples; /* Summed over the calls. */
};

/* Subtracts `message` from `posterior` to avoid double counting. */
static struct circulation_observation subtract_message(struct circulation_observation posterior,
                                                       struct circulation_observation message)
{
    const double min_share = 0.01;
    return (struct circulation_observation){fmax(posterior.events - message.events, min_share * posterior.events),
                                            fmax(posterior.rate - message.rate, min_share * posterior.rate)};
}

static void add_caller_estimate(struct call_constraint *constraint, const struct program_inference *inference,
                                uint32_t call, double inclusive_samples)
{
    const struct inferred_call *site = &inference->calls.items[call];
    struct circulation_observation estimate = subtract_message(
        function_inference_get_posterior(&inference->functions.items[site->caller], site->arc), site->message);
    double mean = site->share * estimate.events / estimate.rate;
    constraint->mean += mean;
    constraint->variance += site->share * mean / estimate.rate;
    constraint->inferred_count += program_inference_get_call_count(inference, call);
    constraint->inclusive_samples += inclusive_samples;
}

/* Returns the share of the entries of `function` that come from the known calls. Without stacks the result is 1, or
 * 0 if the callers' estimate is below the function's own estimate `entry`, which implies unknown callers. */
static double get_known_caller_share(const struct call_constraint *constraint, const struct observed_function *function,
                                     struct circulation_observation entry)
{
    if (function->inclusive_samples)
        return 1 - function->unknown_caller_samples / function->inclusive_samples;
    return (!function->samples && !function->branch_samples) || constraint->mean >= entry.events / entry.rate;
}

/* Clears the messages of `callee`. If most of its callers are known, sends their estimate to its entry arc. */
static void send_callee_message(struct call_constraint *constraint, struct function_inference *callee,
                                const struct observed_function *function)
{
    uint32_t arc = function_inference_get_entry_arc(callee);
    struct circulation_observation entry =
        subtract_message(function_inference_get_posterior(callee, arc), callee->messages[arc]);
    memset(callee->messages, 0, callee->circulation.arc_count * sizeof(*callee->messages));
    double known_share = get_known_caller_share(constraint, function, entry);
    if (!constraint->mean || known_share < 0.5)
        return;
    constraint->entry = (struct circulation_observation){known_share * entry.events, entry.rate};
    double rate = constraint->mean / constraint->variance;
    callee->messages[arc] = (struct circulation_observation){constraint->mean * rate, known_share * rate};
}

/* Returns the message to the caller of `call`: its share of the callee's entries, which is its share of the inferred
 * calls, moved toward its share of the inclusive samples. */
static struct circulation_observation compute_caller_message(const struct call_constraint *constraint,
                                                             const struct program_inference *inference, uint32_t call,
                                                             double inclusive_samples, double callee_samples)
{
    double share = program_inference_get_call_count(inference, call) / constraint->inferred_count;
    share += INCLUSIVE_WEIGHT * (inclusive_samples - share * constraint->inclusive_samples) /
             (fmax(constraint->inclusive_samples, callee_samples) + INCLUSIVE_HALF_WEIGHT_SAMPLES);
    return (struct circulation_observation){share * constraint->entry.events,
                                            inference->calls.items[call].share * constraint->entry.rate};
}

void call_constraints_exchange(struct program_inference *inference)
{
    AUTO_FREE struct call_constraint *constraints = xcalloc(inference->functions.count, sizeof(*constraints));
    const struct observed_call *calls = inference->model.observed->calls.entries;
    const struct observed_function *functions = inference->model.observed->functions.items;
    for (uint32_t i = 0; i < inference->calls.count; i++)
        if (calls[i].callee != OBSERVED_NONE && inference->calls.items[i].share)
            add_caller_estimate(&constraints[calls[i].callee], inference, i, calls[i].inclusive_samples);
    for (uint32_t i = 0; i < inference->functions.count; i++)
        send_callee_message(&constraints[i], &inference->functions.items[i], &functions[i]);
    for (uint32_t i = 0; i < inference->calls.count; i++) {
        struct inferred_call *site = &inference->calls.items[i];
        uint32_t callee = calls[i].callee;
        if (callee != OBSERVED_NONE && site->share)
            site->message = compute_caller_message(&constraints[callee], inference, i, calls[i].inclusive_samples,
                                                   functions[callee].inclusive_samples);
        struct circulation_observation *message = &inference->functions.items[site->caller].messages[site->arc];
        message->events += site->message.events + ON_STACK_EVENTS * fmin(calls[i].inclusive_samples, 1);
        message->rate += site->message.rate;
    }
}
