#include "check/branch_counter_check.h"

#include <inttypes.h>
#include <math.h>

#include "check/branch_counter_test.h"
#include "check/machine_check.h"

#define MIN_SAMPLES 200
#define TOTAL_TOLERANCE_PERCENT 3
#define RATIO_TOLERANCE_PERCENT 6
#define MAX_MODELED_SKID 31 /* See inference/skid_graph.h. */
#define DISABLING_HINT "; record with --branch-event none"

/* Reports the fields of the first processor in /proc/cpuinfo that identify its model. */
static void report_processor(struct findings *findings)
{
    static const char *const keys[] = {"model name\t", "cpu family\t", "model\t", "CPU implementer\t", "CPU part\t"};
    AUTO_FREE char *description = xstrdup(""), *line = NULL;
    FILE *file = fopen("/proc/cpuinfo", "re");
    for (size_t capacity = 0; file && getline(&line, &capacity, file) > 1;) {
        line[strcspn(line, "\n")] = '\0';
        const char *value = strstr(line, ": "), *separator = *description ? ", " : "";
        if (strstr(line, " hypervisor"))
            description = reconcat(description, description, separator, "virtual machine", NULL);
        for (size_t i = 0; value && i < ARRAY_SIZE(keys); i++) {
            if (strncmp(line, keys[i], strlen(keys[i])) != 0)
                continue;
            line[strlen(keys[i]) - 1] = '\0';
            description = reconcat(description, description, separator, line, value + 1, NULL);
        }
    }
    if (file)
        fclose(file);
    findings_add(findings, SEVERITY_OK, TOPIC_PROCESSOR, "%s", *description ? description : "unknown");
}

static unsigned find_skid_percentile(const struct branch_test_result *result, unsigned percent)
{
    unsigned skid = 0;
    for (uint64_t count = result->samples_by_skid[0]; 100 * count < percent * result->sample_count;)
        count += result->samples_by_skid[++skid];
    return skid;
}

static void report_overflows(const char *name, const struct branch_test_result *result, struct findings *findings,
                             json_object *measurements)
{
    bool has_enough = result->sample_count >= MIN_SAMPLES;
    findings_add(findings, has_enough ? SEVERITY_OK : SEVERITY_FIX, TOPIC_OVERFLOW,
                 "%s gave %" PRIu64 " samples at period %" PRIu64 "; %" PRIu64 " lost, throttled %" PRIu64 " times%s",
                 name, result->sample_count, result->period, result->lost_count, result->throttle_count,
                 has_enough ? "" : "; that is too few to test it");
    if (result->rate_limit_decrease)
        findings_add(findings, SEVERITY_NOTE, TOPIC_OVERFLOW,
                     "the kernel lowered kernel.perf_event_max_sample_rate by %" PRIu64 " Hz; restore it with sysctl",
                     result->rate_limit_decrease);
    json_add_count(measurements, "period", result->period);
    json_add_count(measurements, "samples", result->sample_count);
    json_add_count(measurements, "executed", result->executed_branches);
    json_add_count(measurements, "counted", result->counted_branches);
}

static void report_accuracy(const struct branch_test_result *result, struct findings *findings,
                            json_object *measurements)
{
    double total = 100.0 * result->counted_branches / result->executed_branches;
    bool is_correct = fabs(total - 100) <= TOTAL_TOLERANCE_PERCENT;
    findings_add(findings, is_correct ? SEVERITY_OK : SEVERITY_FIX, TOPIC_TOTAL,
                 "the samples stand for %.1f%% of the %" PRIu64 " branches that ran%s", total,
                 result->executed_branches, is_correct ? "" : DISABLING_HINT);

    double not_taken = 100.0 * result->not_taken_samples / result->sample_count;
    is_correct = fabs(not_taken - BRANCH_TEST_NOT_TAKEN_PERCENT) <= RATIO_TOLERANCE_PERCENT;
    findings_add(findings, is_correct ? SEVERITY_OK : SEVERITY_FIX, TOPIC_RATIO,
                 "%.1f%% of the samples are of branches that were not taken; %d%% is right%s", not_taken,
                 BRANCH_TEST_NOT_TAKEN_PERCENT, is_correct ? "" : DISABLING_HINT);
    json_add_real(measurements, "not_taken_percent", not_taken);

    unsigned median = find_skid_percentile(result, 50), high = find_skid_percentile(result, 90);
    findings_add(findings, median <= MAX_MODELED_SKID ? SEVERITY_OK : SEVERITY_NOTE, TOPIC_SKID,
                 "median %u instructions, 90th percentile %u%s", median, high,
                 median <= MAX_MODELED_SKID ? "" : "; profiles will probably leave such samples out");
    json_add_count(measurements, "median_skid", median);
    json_add_count(measurements, "p90_skid", high);
}

void branch_counter_check(const struct session_options *defaults, const struct event *event, struct findings *findings,
                          json_object *document)
{
    json_object *measurements = json_add_member(document, "branch_counter", json_object_new_object());
    json_add_string(measurements, "event", event->name);
    if (!machine_check_preconditions(findings))
        return;
    report_processor(findings);
    struct branch_test_result result;
    AUTO_ERROR struct error *error = branch_counter_test_run(defaults, *event, &result);
    if (error) {
        findings_add(findings, SEVERITY_FIX, TOPIC_OVERFLOW, "%s", error->message);
        return;
    }
    report_overflows(event->name, &result, findings, measurements);
    if (result.sample_count >= MIN_SAMPLES)
        report_accuracy(&result, findings, measurements);
}
