#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "inference/circulation.h"

#define SEED_COUNT 100

/* A random graph with a known circulation. */
struct circulation_fixture {
    unsigned short random[3];
    uint32_t node_count;
    ARRAY(struct circulation_arc) arcs;
    ARRAY(double) flows;
    struct circulation circulation;
};

static double draw_log_uniform(struct circulation_fixture *fixture, double decades)
{
    return pow(10, decades * (erand48(fixture->random) - 0.5));
}

/* Adds a cycle whose consecutive nodes are at most `max_distance` apart. In CFGs, most edges are short. */
static void add_cycle(struct circulation_fixture *fixture, uint32_t first, uint32_t length, uint32_t max_distance)
{
    double flow = draw_log_uniform(fixture, 6);
    uint32_t from = first;
    for (uint32_t i = 1; i <= length; i++) {
        uint32_t to = i == length ? first : (from + 1 + nrand48(fixture->random) % max_distance) % fixture->node_count;
        if (to != from) {
            ARRAY_PUSH(fixture->arcs, (struct circulation_arc){.from = from, .to = to});
            ARRAY_PUSH(fixture->flows, flow);
        }
        from = to;
    }
}

static void fixture_init(struct circulation_fixture *fixture, unsigned seed, uint32_t node_count, uint32_t max_distance)
{
    *fixture = (struct circulation_fixture){.random = {1, seed, 3}, .node_count = node_count};
    add_cycle(fixture, 0, node_count, 1);
    for (uint32_t i = 0; i < node_count / 2; i++)
        add_cycle(fixture, nrand48(fixture->random) % node_count, 2 + nrand48(fixture->random) % 4, max_distance);
    circulation_init(&fixture->circulation, node_count, fixture->arcs.items, fixture->arcs.count);
}

static void fixture_deinit(struct circulation_fixture *fixture)
{
    circulation_deinit(&fixture->circulation);
    free(fixture->flows.items);
}

static void observe_exactly(struct circulation_fixture *fixture)
{
    for (size_t i = 0; i < fixture->arcs.count; i++) {
        double rate = draw_log_uniform(fixture, 2);
        fixture->arcs.items[i].observation = (struct circulation_observation){fixture->flows.items[i] * rate, rate};
    }
}

/* Gives most arcs almost no events, as most basic blocks have no samples. */
static void observe_noise(struct circulation_fixture *fixture)
{
    ARRAY_FOR_EACH (arc, fixture->arcs) {
        double scale = nrand48(fixture->random) % 4 ? 1e-6 : 30;
        arc->observation =
            (struct circulation_observation){scale * draw_log_uniform(fixture, 4), draw_log_uniform(fixture, 4)};
    }
}

static void assert_conserved(const struct circulation_fixture *fixture)
{
    AUTO_FREE double *in = xcalloc(fixture->node_count, sizeof(double));
    AUTO_FREE double *out = xcalloc(fixture->node_count, sizeof(double));
    ARRAY_FOR_EACH (arc, fixture->arcs) {
        assert_true(arc->flow > 0 && arc->variance > 0);
        out[arc->from] += arc->flow;
        in[arc->to] += arc->flow;
    }
    for (uint32_t node = 0; node < fixture->node_count; node++)
        assert_true(fabs(in[node] / out[node] - 1) < 1e-3);
}

static void exact_observations_give_exact_flows(void **state __attribute__((unused)))
{
    for (unsigned seed = 0; seed < SEED_COUNT; seed++) {
        CLEANUP(fixture_deinit) struct circulation_fixture fixture;
        fixture_init(&fixture, seed, 2 + 3 * seed, 6);
        observe_exactly(&fixture);
        circulation_solve(&fixture.circulation);
        for (size_t i = 0; i < fixture.arcs.count; i++)
            assert_true(fabs(fixture.arcs.items[i].flow / fixture.flows.items[i] - 1) < 0.03);
    }
}

static void flow_is_conserved_for_noisy_observations(void **state __attribute__((unused)))
{
    for (unsigned seed = 0; seed < SEED_COUNT; seed++) {
        CLEANUP(fixture_deinit) struct circulation_fixture fixture;
        fixture_init(&fixture, seed, seed ? 3 * seed : 20000, 6);
        assert_true(fixture.circulation.is_solvable);
        for (int round = 0; round < 2; round++) {
            observe_noise(&fixture);
            circulation_solve(&fixture.circulation);
            assert_conserved(&fixture);
        }
    }
}

/* An almost unobserved arc has the variance of the arc in series with it. */
static void variance_propagates_along_a_cycle(void **state __attribute__((unused)))
{
    struct circulation_arc arcs[] = {{.from = 0, .to = 1, .observation = {400, 10}},
                                     {.from = 1, .to = 0, .observation = {1e-4, 0}}};
    CLEANUP(circulation_deinit) struct circulation circulation;
    circulation_init(&circulation, 2, xmemdup(arcs, sizeof(arcs), sizeof(arcs)), 2);
    circulation_solve(&circulation);
    assert_true(fabs(circulation.arcs[1].flow / 40 - 1) < 0.03);
    assert_true(fabs(circulation.arcs[1].variance / 4 - 1) < 0.3);
}

/* The variance of a flow equals -d(flow) / d(rate). */
static void variances_match_finite_differences(void **state __attribute__((unused)))
{
    for (unsigned seed = 0; seed < SEED_COUNT; seed++) {
        CLEANUP(fixture_deinit) struct circulation_fixture fixture;
        fixture_init(&fixture, seed, 30, 29);
        observe_exactly(&fixture);
        for (int round = 0; round < 4; round++)
            circulation_solve(&fixture.circulation);
        struct circulation_arc *arc = &fixture.arcs.items[seed % fixture.arcs.count], before = *arc;
        double rate_change = 1e-3 * arc->observation.rate;
        arc->observation.rate += rate_change;
        circulation_solve(&fixture.circulation);
        assert_true(fabs((before.flow - arc->flow) / rate_change / before.variance - 1) < 0.01);
    }
}

static void excessive_fill_in_gives_unconstrained_flows(void **state __attribute__((unused)))
{
    CLEANUP(fixture_deinit) struct circulation_fixture fixture;
    fixture_init(&fixture, 1, 3000, 2999);
    assert_false(fixture.circulation.is_solvable);
    observe_exactly(&fixture);
    circulation_solve(&fixture.circulation);
    for (size_t i = 0; i < fixture.arcs.count; i++)
        if (fixture.flows.items[i] > 100 && fixture.arcs.items[i].observation.rate > 1)
            assert_true(fabs(fixture.arcs.items[i].flow / fixture.flows.items[i] - 1) < 0.03);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(exact_observations_give_exact_flows),
        cmocka_unit_test(flow_is_conserved_for_noisy_observations),
        cmocka_unit_test(variance_propagates_along_a_cycle),
        cmocka_unit_test(variances_match_finite_differences),
        cmocka_unit_test(excessive_fill_in_gives_unconstrained_flows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
