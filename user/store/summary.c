#include "store/summary.h"

#include "pgo/profile_quality.h"
#include "recording/cpu_time.h"
#include "recording/filter/decay.h"
#include "recording/labels.h"
#include "recording/overview.h"
#include "recording/selection.h"
#include "util/clock.h"
#include "util/file.h"
#include "util/json.h"
#include "util/text/text.h"

static void add_to_member(json_object *object, const char *key, uint64_t count)
{
    AUTO_FREE char *printable = text_make_printable(key);
    json_add_count(object, printable, json_object_get_uint64(json_object_object_get(object, printable)) + count);
}

/* An object of the counters whose names begin with `prefix`, keyed by the rest of their names. */
static json_object *format_counters(const struct recording *recording, const char *prefix)
{
    json_object *object = json_object_new_object();
    HASH_TABLE_FOR_EACH (struct recording_counter, counter, recording->counters) {
        const char *name = recording_get_string(recording, counter->name);
        if (strncmp(name, prefix, strlen(prefix)) == 0)
            add_to_member(object, name + strlen(prefix), counter->value);
    }
    return object;
}

static void add_samples(json_object *summary, const struct recording *recording, const struct overview *overview)
{
    json_object *samples = json_add_member(summary, "samples", json_object_new_object());
    json_add_count(samples, "taken", recording_get_counter(recording, "samples.taken"));
    json_add_count(samples, "counted", overview->counted);
    json_add_member(samples, "lost", format_counters(recording, "lost."));
    json_add_member(samples, "unnamed_kernel", format_counters(recording, "unnamed_kernel_samples."));

    json_object *stacks = json_add_member(summary, "stacks", json_object_new_object());
    json_object *events = json_add_member(summary, "events", json_object_new_object());
    json_object *commands = json_add_member(summary, "commands", json_object_new_object());
    json_object *cgroups = json_add_member(summary, "cgroups", json_object_new_object());
    add_to_member(stacks, "complete", 0);
    add_to_member(stacks, "depth", 0);
    HASH_TABLE_FOR_EACH (struct recording_event, event, recording->events)
        add_to_member(events, recording_get_string(recording, event->name), 0);
    CLEANUP(hash_table_deinit) struct hash_table groups = HASH_TABLE_OF(struct recording_sample, weight);
    HASH_TABLE_FOR_EACH (struct recording_sample, sample, recording->samples) {
        struct recording_sample key = *sample;
        key.stack = RECORDING_NONE;
        ((struct recording_sample *)hash_table_upsert(&groups, &key))->weight.count += sample->weight.count;
    }
    HASH_TABLE_FOR_EACH (struct recording_sample, group, groups) {
        add_to_member(stacks, recording_get_string(recording, group->end), group->weight.count);
        add_to_member(events, recording_get_event_name(recording, group->event), group->weight.count);
        if (group->event == overview->event) {
            add_to_member(commands, recording_get_string(recording, group->command), group->weight.count);
            add_to_member(cgroups, recording_get_string(recording, group->cgroup), group->weight.count);
        }
    }
}

static void add_traces(json_object *summary, const struct recording *recording)
{
    json_object *traces = json_add_member(summary, "traces", json_object_new_object());
    uint64_t count = recording_sum_counters(recording, "trace_ends.");
    json_add_count(traces, "count", count);
    json_add_real(traces, "mean_length",
                  count ? (double)recording_get_counter(recording, "traces.branches") / count : 0);
    json_add_member(traces, "ends", format_counters(recording, "trace_ends."));
    json_add_count(traces, "skipped", recording_get_counter(recording, "traces.skipped"));
    json_add_count(traces, "runs_lost", recording_get_counter(recording, "traces.runs_lost"));
}

static void add_branch_records(json_object *summary, const struct recording *recording)
{
    uint64_t count = recording_get_counter(recording, "branch_records.count");
    if (!count)
        return;
    json_object *records = json_add_member(summary, "branch_records", json_object_new_object());
    json_add_count(records, "count", count);
    json_add_count(records, "entries", recording_get_counter(recording, "branch_records.entries"));
    json_add_member(records, "dropped", format_counters(recording, "branch_records.dropped."));
}

static void add_sampling(json_object *summary, const struct recording *recording)
{
    json_object *sampling = json_add_member(summary, "sampling", format_counters(recording, "sampling."));
    double percent;
    if (cpu_time_compute_overhead_percent(recording, &percent))
        json_add_real(sampling, "overhead_percent", percent);
}

static void add_file_names(json_object *row, const struct profile_result *result)
{
    json_add_string(row, "profile", result->file_name);
    if (result->binary_form && result->binary_form->file_name)
        json_add_string(row, "binary_profile", result->binary_form->file_name);
}

static void add_binary_row(json_object *binaries, const char *name, const char *path, const char *build_id,
                           uint64_t sample_count, const struct profile_result *result)
{
    json_object *row = json_append_object(binaries);
    json_add_string(row, "name", name);
    json_add_string(row, "path", path);
    json_add_string(row, "build_id", build_id);
    json_add_count(row, "samples", sample_count);
    add_file_names(row, result);
    json_add_string(row, "problem", result->error_message);
    json_add_string(row, "warning", result->warning);
    if (result->file_name) {
        unsigned duration_factor = profile_quality_get_duration_factor(result, sample_count);
        json_add_string(row, "flags", result->flags);
        json_add_real(row, "agreement", result->split_half_overlap);
        json_add_flag(row, "enough_samples", duration_factor == 1);
        json_add_count(row, "record_times_longer", duration_factor);
    }
}

/* In the order of `binaries`, whose first entry scripts take for the program, and whose last for the kernel. */
enum binary_group {
    BINARY_GROUP_USER,
    BINARY_GROUP_MODULE,
    BINARY_GROUP_KERNEL_IMAGE,
    BINARY_GROUP_COUNT,
};

static enum binary_group get_binary_group(const struct recording *recording, uint32_t binary)
{
    if (!recording_is_kernel_binary(recording, binary))
        return BINARY_GROUP_USER;
    return strcmp(recording_get_binary_name(recording, binary), KERNEL_BINARY_NAME) == 0 ? BINARY_GROUP_KERNEL_IMAGE
                                                                                         : BINARY_GROUP_MODULE;
}

static void add_binaries(json_object *summary, const struct recording *recording, const struct overview *overview,
                         const struct profile_results *results)
{
    AUTO_FREE const char **paths = xcalloc(recording->binaries.count, sizeof(*paths));
    HASH_TABLE_FOR_EACH (struct recording_path, path, recording->paths)
        paths[path->binary] = paths[path->binary] ?: recording_get_string(recording, path->path);
    json_object *binaries = json_add_member(summary, "binaries", json_object_new_array());
    for (enum binary_group group = 0; group < BINARY_GROUP_COUNT; group++)
        ARRAY_FOR_EACH (entry, overview->binaries)
            if (get_binary_group(recording, entry->binary) == group)
                add_binary_row(binaries, recording_get_binary_name(recording, entry->binary), paths[entry->binary],
                               recording_get_build_id(recording, entry->binary), entry->weight.count,
                               &results->items[entry->binary]);
    if (overview->kernel.count)
        add_binary_row(binaries, KERNEL_BINARY_NAME, NULL, NULL, overview->kernel.count,
                       &(struct profile_result){.error_message = "the kernel gets no profile"});
}

static void add_sums(json_object *summary, const struct recording *recording, const struct profile_results *results)
{
    json_object *sums = json_add_member(summary, "sums", json_object_new_array());
    ARRAY_FOR_EACH (sum, results->sums) {
        json_object *row = json_append_object(sums);
        json_add_string(row, "name", sum->name);
        add_file_names(row, &sum->result);
        json_add_string(row, "problem", sum->result.error_message);
        json_add_string(row, "warning", sum->result.warning);
        json_object *builds = json_add_member(row, "builds", json_object_new_array());
        ARRAY_FOR_EACH (binary, sum->binaries) {
            json_object *build = json_append_object(builds);
            json_add_string(build, "build_id",
                            recording_get_string(recording, recording_get_binary(recording, *binary)->build_id));
            json_add_flag(build, "included",
                          results->items[*binary].flags && profile_sum_includes(sum, &results->items[*binary]));
        }
    }
}

static void add_header(json_object *summary, const struct recording *recording, const struct overview *overview)
{
    json_add_string(summary, "event", recording_get_event_name(recording, overview->event));
    json_add_real(summary, "start_time", (double)recording->start_time / SECOND);
    json_add_real(summary, "end_time", (double)recording->end_time / SECOND);
    json_add_real(summary, "duration", (double)recording->duration / SECOND);
    json_add_flag(summary, "weighted_by_age", decay_is_applied(recording));
    struct cpu_time cpu_time = cpu_time_measure(recording);
    if (cpu_time.is_known)
        json_add_real(summary, "cpu_time", (double)cpu_time.nanoseconds / SECOND);
    else
        json_add_member(summary, "cpu_time", NULL);
    json_object *labels = json_add_member(summary, "labels", json_object_new_object());
    CLEANUP(hash_table_deinit) struct hash_table common_labels = labels_find_common(recording);
    HASH_TABLE_FOR_EACH (struct recording_label, label, common_labels) {
        AUTO_FREE char *key = text_make_printable(recording_get_string(recording, label->key));
        json_add_string(labels, key, recording_get_string(recording, label->value));
    }
}

struct error *summary_write(int directory, const struct recording *recording, const struct profile_results *results)
{
    CLEANUP(overview_deinit) struct overview overview;
    overview_init(&overview, recording);
    AUTO_JSON json_object *summary = json_object_new_object();
    add_header(summary, recording, &overview);
    add_samples(summary, recording, &overview);
    add_traces(summary, recording);
    add_branch_records(summary, recording);
    add_sampling(summary, recording);
    json_add_count(summary, "bytes_from_kernel", recording_get_counter(recording, "bytes_from_kernel"));
    add_binaries(summary, recording, &overview, results);
    add_sums(summary, recording, results);
    AUTO_FREE char *text = string_format("%s\n", json_format(summary));
    return file_write(directory, SUMMARY_FILE, text, strlen(text));
}
