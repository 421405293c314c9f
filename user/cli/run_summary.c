#include "cli/run_summary.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#include "cli/binary_role.h"
#include "cli/build_flags.h"
#include "pgo/profile_quality.h"
#include "recording/cpu_time.h"
#include "recording/overview.h"
#include "recording/selection.h"
#include "symbolize/jit_hint.h"
#include "util/log.h"
#include "util/text/name_list.h"

enum {
    MAX_USER_ROWS = 10,
    MAX_OTHER_ROWS = 4,
    MAX_LISTED_NAMES = 3,
    MAX_NAME_WIDTH = 32,
    MIN_ROW_PERCENT = 1,
};

/* The message for each counter that is not zero. */
static const struct counter_note {
    const char *counter, *text;
} counter_notes[] = {
    {"lost.map_full", "samples were lost to a full map; raise --map-entries or lower the rate"},
    {"lost.map_busy", "samples were lost to a busy map"},
    {"lost.no_mapping", "samples were lost because their process's mappings were changing"},
    {"lost.too_many_files", "samples were lost because too many files were running at once"},
    {"lost.write_backlog",
     "samples were lost because the output could not be written fast enough; lower the rate or --depth"},
    {"lost.outside_image", "samples lie outside the code of the ELF file, and are left out"},
    {"lost.no_address", "samples have no address, and are left out"},
    {"lost.by_perf", "samples were lost while perf was recording"},
    {"branch_records.dropped.filtered",
     "branch entries are left out, because perf recorded only some types of branch; record with -j any,u"},
    {"import.symbolic_branch_records",
     "branch records have no addresses and are not read; give `perf script` the field brstack instead of brstacksym"},
    {"import.callers_outside_image", "samples have a caller outside the code of the ELF file, and count without it"},
    {KERNEL_COUNTER_KPTR_RESTRICT, "samples in the kernel have no function, since kernel.kptr_restrict is 2"},
    {KERNEL_COUNTER_NO_CAP_SYSLOG, "samples in the kernel have no function, since its symbols require CAP_SYSLOG"},
    {KERNEL_COUNTER_NO_KALLSYMS, "samples in the kernel have no function, since it lacks CONFIG_KALLSYMS"},
    {"traces.runs_lost", "address ranges of traces were lost to a full map; raise --map-entries or lower the rate"},
    {"sampling.throttled", "times the kernel throttled sampling, which skews the shares; lower the rate"},
    {"sampling.rate_limit_decrease",
     "Hz were taken off kernel.perf_event_max_sample_rate during the run. The kernel does that for the whole host when "
     "PMU interrupts are slow; restore it with sysctl, and avoid it with -e cpu-clock"},
    {"sampling.cpu_changes", "times CPUs came or went; a new one is sampled within a second"},
};

static void print_counter_notes(const struct recording *recording)
{
    for (const struct counter_note *note = counter_notes; note < counter_notes + ARRAY_SIZE(counter_notes); note++)
        if (recording_get_counter(recording, note->counter))
            log_message("%" PRIu64 " %s", recording_get_counter(recording, note->counter), note->text);
    double enabled = recording_get_counter(recording, "sampling.nanoseconds_enabled");
    double running = recording_get_counter(recording, "sampling.nanoseconds_running");
    if (running < 0.99 * enabled)
        log_message("the hardware counters were shared, and sampled for only %.0f%% of the time",
                    100 * running / enabled);
    uint64_t truncated_count = 0;
    HASH_TABLE_FOR_EACH (struct recording_sample, sample, recording->samples)
        if (strcmp(recording_get_string(recording, sample->end), "table_memory_full") == 0)
            truncated_count += sample->weight.count;
    if (truncated_count)
        log_message("%" PRIu64 " stacks were truncated because unwind tables did not fit; raise --table-memory",
                    truncated_count);
}

struct summary_row {
    const char *name;
    struct weight weight;
    enum binary_role role;
    const struct profile_result *result; /* NULL for the samples without kernel frames. */
    uint32_t binary;
    bool is_kernel;
};

struct summary_rows {
    struct summary_row *items;
    size_t count, capacity;
};

/* Each list is sorted by weight, the largest first. */
struct summary_table {
    struct weight total;
    struct summary_rows user_rows, other_rows;
    struct summary_rows collapsed_rows; /* They share one line. */
    int name_width;
};

static void summary_table_deinit(struct summary_table *table)
{
    free(table->user_rows.items);
    free(table->other_rows.items);
    free(table->collapsed_rows.items);
}

static struct summary_rows *choose_row_list(struct summary_table *table, const struct summary_row *row)
{
    bool has_large_share = weight_get_share(row->weight, table->total) >= MIN_ROW_PERCENT;
    if (row->role != BINARY_ROLE_USER) {
        bool is_significant = has_large_share && row->weight.count >= PROFILE_MIN_SAMPLES;
        return is_significant && table->other_rows.count < MAX_OTHER_ROWS ? &table->other_rows : &table->collapsed_rows;
    }
    bool is_significant = has_large_share || row->result->file_name || row->result->filter == PROFILE_SELECTED;
    return is_significant && table->user_rows.count < MAX_USER_ROWS ? &table->user_rows : &table->collapsed_rows;
}

static void append_row(struct summary_table *table, struct summary_rows *rows, struct summary_row row)
{
    ARRAY_PUSH(*rows, row);
    if (rows != &table->collapsed_rows)
        table->name_width = MAX(table->name_width, (int)strnlen(row.name, MAX_NAME_WIDTH));
}

static int compare_rows(const void *left_row, const void *right_row)
{
    const struct summary_row *left = left_row, *right = right_row;
    return COMPARE(right->weight.period, left->weight.period) ?: strcmp(left->name, right->name);
}

static void summary_table_init(struct summary_table *table, const struct recording *recording,
                               const struct overview *overview, const struct profile_results *results)
{
    *table = (struct summary_table){.total = overview->total, .name_width = strlen("Binary")};
    if (overview->kernel.count)
        append_row(
            table, &table->other_rows,
            (struct summary_row){KERNEL_BINARY_NAME, overview->kernel, BINARY_ROLE_SYSTEM, NULL, RECORDING_NONE, true});
    AUTO_FREE enum binary_role *roles = binary_role_classify(recording, overview->event, results);
    ARRAY_FOR_EACH (entry, overview->binaries) {
        struct summary_row row = {recording_get_binary_name(recording, entry->binary),
                                  entry->weight,
                                  roles[entry->binary],
                                  &results->items[entry->binary],
                                  entry->binary,
                                  recording_is_kernel_binary(recording, entry->binary)};
        if (row.weight.count || (row.role == BINARY_ROLE_USER && row.result->file_name))
            append_row(table, choose_row_list(table, &row), row);
    }
    ARRAY_SORT(table->other_rows, compare_rows);
}

static char *describe_row(const struct summary_row *row)
{
    const struct profile_result *result = row->result;
    if (!result || (row->is_kernel && !result->file_name && row->role == BINARY_ROLE_SYSTEM))
        return xstrdup("none");
    if (row->role == BINARY_ROLE_SYSTEM)
        return string_format("%s (system binary)", result->file_name ?: "none");
    if (!result->file_name)
        return string_format("none: %s", result->error_message);
    AUTO_FREE char *quality = profile_quality_describe(result, row->weight.count);
    return string_format("%s (%s)", profile_result_get_preferred_file(result), quality);
}

static void print_row(const struct summary_table *table, const struct summary_row *row)
{
    AUTO_FREE char *description = describe_row(row);
    log_line("%6.1f%% %9" PRIu64 "  %-*s  %s", weight_get_share(row->weight, table->total), row->weight.count,
             table->name_width, row->name, description);
    if (row->role == BINARY_ROLE_USER && row->result->warning)
        log_line("%*swarning: %s", table->name_width + 21, "", row->result->warning);
}

static void print_collapsed_rows(const struct summary_table *table)
{
    struct weight sum = {0};
    AUTO_FREE struct string_list names = {0};
    ARRAY_FOR_EACH (row, table->collapsed_rows) {
        weight_add(&sum, row->weight);
        ARRAY_PUSH(names, row->name);
    }
    AUTO_FREE char *list = name_list_format(&names, MAX_LISTED_NAMES);
    log_line("%6.1f%% %9" PRIu64 "  in %s (see summary.json)", weight_get_share(sum, table->total), sum.count, list);
}

static void print_table(const struct summary_table *table)
{
    log_line("%7s %9s  %-*s  %s", "Share", "Samples", table->name_width, "Binary", "Profile");
    ARRAY_FOR_EACH (row, table->user_rows)
        print_row(table, row);
    ARRAY_FOR_EACH (row, table->other_rows)
        print_row(table, row);
    if (table->collapsed_rows.count)
        print_collapsed_rows(table);
}

/* Returns the sum that `row` is a part of, or NULL. Sets `is_repeated` if an earlier row is a part of it too. */
static const struct profile_sum *find_sum(const struct summary_table *table, const struct profile_results *results,
                                          const struct summary_row *row, bool *is_repeated)
{
    const struct profile_sum *sum = profile_results_find_sum(results, row->binary);
    *is_repeated = false;
    for (const struct summary_row *earlier = table->user_rows.items; sum && earlier < row; earlier++)
        *is_repeated |= profile_results_find_sum(results, earlier->binary) == sum;
    return sum;
}

static void print_sums(const struct summary_table *table, const struct profile_results *results)
{
    ARRAY_FOR_EACH (row, table->user_rows) {
        bool is_repeated;
        const struct profile_sum *sum = find_sum(table, results, row, &is_repeated);
        if (!sum || is_repeated)
            continue;
        AUTO_FREE char *matched = retarget_weights_describe(sum->weights);
        if (sum->result.file_name)
            log_line("%s is the sum of the builds of %s%s%s", profile_result_get_preferred_file(&sum->result),
                     sum->name, matched ? ". Of the older, matched to the newest: " : "", matched ?: "");
        if (sum->result.error_message)
            log_line("The builds of %s have no sum: %s", sum->name, sum->result.error_message);
        else if (sum->result.file_name && sum->result.warning)
            log_line("  warning: %s", sum->result.warning);
    }
}

static void print_build_flags(const char *directory, const struct summary_table *table,
                              const struct profile_results *results)
{
    bool is_first = true;
    ARRAY_FOR_EACH (row, table->user_rows) {
        bool is_repeated;
        const struct profile_sum *sum = find_sum(table, results, row, &is_repeated);
        const struct profile_result *result = sum && sum->result.file_name ? &sum->result : row->result;
        if (!result->file_name || row->weight.count < PROFILE_MIN_SAMPLES || (is_repeated && result != row->result))
            continue;
        if (is_first)
            build_flags_print_heading(result);
        is_first = false;
        build_flags_print(directory, result == row->result ? row->name : sum->name, result);
    }
}

/* Suggests what to do when no binary of the user's has a row. */
static void print_hint(const struct summary_table *table)
{
    ARRAY_FOR_EACH (row, table->collapsed_rows) {
        if (row->role == BINARY_ROLE_FEW_SAMPLES) {
            log_line("%s has too few samples for a useful profile; record it for longer, or while it is busy.",
                     row->name);
            return;
        }
    }
    ARRAY_FOR_EACH (row, table->other_rows) {
        if (!row->is_kernel && row->role == BINARY_ROLE_SYSTEM) {
            log_line("If you build one of these system binaries yourself, select it with --binary.");
            return;
        }
    }
}

void run_summary_print(const char *directory, const struct recording *recording, const struct profile_results *results)
{
    CLEANUP(overview_deinit) struct overview overview;
    overview_init(&overview, recording);
    AUTO_FREE char *time = cpu_time_format(recording, cpu_time_measure(recording));
    log_message("%s: %" PRIu64 " samples of %s%s, %" PRIu64 " lost", directory, overview.total.count,
                recording_get_event_name(recording, overview.event), time, overview.lost);
    double overhead_percent;
    if (cpu_time_compute_overhead_percent(recording, &overhead_percent))
        log_message("measured overhead: sampling slowed the target by %.2f%%", overhead_percent);
    print_counter_notes(recording);
    if (!results)
        return;
    CLEANUP(summary_table_deinit) struct summary_table table;
    summary_table_init(&table, recording, &overview, results);
    if (overview.total.count)
        print_table(&table);
    jit_hint_log(&(struct sample_selection){recording, .event = overview.event});
    print_sums(&table, results);
    if (table.user_rows.count)
        print_build_flags(directory, &table, results);
    else
        print_hint(&table);
}
