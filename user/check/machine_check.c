#include "check/machine_check.h"

#include <inttypes.h>

#include "check/test_session.h"
#include "record/preflight.h"
#include "record/target/cgroup.h"
#include "recording/kernel/kernel_frames.h"

enum {
    SELF_TEST_FREQUENCY = 999,
    SELF_TEST_MAX_CHUNKS = 20, /* On a busy machine the child may not be scheduled at once. */
};

struct self_test {
    uint64_t samples, samples_with_callers, traced_branches;
    bool has_branch_counter;
};

static bool add_statistics(void *context, const struct recording *recording)
{
    struct self_test *self_test = context;
    HASH_TABLE_FOR_EACH (struct recording_sample, sample, recording->samples) {
        if (sample->event != 0)
            continue;
        self_test->samples += sample->weight.count;
        uint32_t stack = kernel_frames_get_user_stack(recording, sample->stack);
        if (stack != RECORDING_NONE && recording_get_stack(recording, stack)->caller != RECORDING_NONE)
            self_test->samples_with_callers += sample->weight.count;
    }
    self_test->traced_branches += recording_get_counter(recording, "traces.branches");
    self_test->has_branch_counter = recording_find_paired_event(recording, 0) != RECORDING_NONE;
    return self_test->samples_with_callers && self_test->traced_branches;
}

static void spin_forever(void *context)
{
    (void)context;
    for (volatile unsigned round = 0;; round++)
        continue;
}

static void report_self_test(const struct self_test *self_test, struct findings *findings)
{
    findings_add(findings, SEVERITY_OK, TOPIC_EVENT, "cpu-clock gave %" PRIu64 " samples of a test process; %s",
                 self_test->samples,
                 self_test->has_branch_counter ? "branches is sampled beside it, and --branch-counter tests that"
                                               : "profiles need no hardware counters");
    if (self_test->samples_with_callers)
        findings_add(findings, SEVERITY_OK, TOPIC_STACKS, "callers are found");
    else
        findings_add(findings, SEVERITY_NOTE, TOPIC_STACKS,
                     "no callers were found, so reports show only the sampled function");
    if (self_test->traced_branches)
        findings_add(findings, SEVERITY_OK, TOPIC_TRACES, "branches are followed ahead of samples");
    else
        findings_add(findings, SEVERITY_NOTE, TOPIC_TRACES, "none were recorded, so profiles use samples alone");
}

static void check_sampling(const struct session_options *defaults, struct findings *findings)
{
    struct self_test self_test = {0};
    struct session_options options = *defaults;
    options.rate.frequency = SELF_TEST_FREQUENCY;
    AUTO_ERROR struct error *error = test_session_run(
        &(struct test_session){spin_forever, add_statistics, &self_test, SELF_TEST_MAX_CHUNKS}, options);
    if (error)
        findings_add(findings, SEVERITY_FIX, TOPIC_SAMPLING, "%s", error->message);
    else if (!self_test.samples)
        findings_add(findings, SEVERITY_FIX, TOPIC_SAMPLING,
                     "cpu-clock opens, but gives no samples; `record --verbose` shows the kernel's messages");
    else
        report_self_test(&self_test, findings);
}

/* Destroys `error`, and returns whether it was NULL. */
static bool report_result(struct findings *findings, enum finding_topic topic, struct error *error,
                          const char *success_message)
{
    findings_add(findings, error ? SEVERITY_FIX : SEVERITY_OK, topic, "%s", error ? error->message : success_message);
    bool passed = !error;
    error_destroy(error);
    return passed;
}

bool machine_check_preconditions(struct findings *findings)
{
    struct utsname system;
    uname(&system);
    AUTO_FREE char *kernel = string_format("Linux %s on %s", system.release, system.machine);
    CLEANUP(kernel_btf_release) struct btf *btf = NULL;
    bool is_ready = report_result(findings, TOPIC_KERNEL, preflight_check_running_kernel(&btf), kernel);
    is_ready &= report_result(findings, TOPIC_PRIVILEGES, preflight_check_process(),
                              "this process may load BPF and open events");
    return is_ready;
}

void machine_check(const struct session_options *defaults, struct findings *findings)
{
    if (machine_check_preconditions(findings))
        check_sampling(defaults, findings);
    AUTO_FREE char *cgroup = cgroup_find_own();
    if (cgroup)
        findings_add(findings, SEVERITY_OK, TOPIC_CGROUPS, "version 2 is mounted");
    else
        findings_add(findings, SEVERITY_NOTE, TOPIC_CGROUPS,
                     "--cgroup, --container and --unit need version 2; mount it with `mount -t cgroup2 none DIR`");
#ifdef STATIC_BUILD
    findings_add(findings, SEVERITY_NOTE, TOPIC_BUILD,
                 "static: no --push, no s3://, no debuginfod, and users and groups come only from /etc");
#endif
}
