/* The --inlines view: each sampled binary's inline instance count, and its share of samples in inlined code. */
#include <sys/param.h>

#include "report/binary_reader.h"
#include "report/views.h"

struct binary_row {
    uint32_t binary;
    struct weight self; /* User-mode samples only. */
    struct weight inlined;
    bool has_inlined_share;
    struct subprogram_counts counts;
};

static struct error *write_counts(void *argument, const struct sample_selection *selection, const struct binary *binary,
                                  const struct error *load_error, FILE *output)
{
    (void)argument, (void)selection;
    if (load_error)
        return error_create("%s", load_error->message);
    struct subprogram_counts counts = inline_index_count_subprograms(binary->index);
    reply_write(output, &counts, sizeof(counts));
    return binary->dwarf_error ? error_create("%s", binary->dwarf_error->message) : binary_check_dwo_files(binary);
}

static struct error *read_counts(const struct report *report, struct binary_row *row)
{
    CLEANUP(reply_deinit) struct reply reply = {0};
    TRY(binary_reader_run((struct binary_reader){report, row->binary, .write_reply = write_counts}, &reply));
    reply_read_value(&reply, &row->counts, sizeof(row->counts));
    return reply_check(&reply, true);
}

static double get_inline_ratio(const struct binary_row *row)
{
    return (double)row->counts.inlined_calls / MAX(row->counts.functions, 1);
}

static int compare_rows(const void *left_row, const void *right_row)
{
    const struct binary_row *left = left_row, *right = right_row;
    return COMPARE(right->self.period, left->self.period) ?: COMPARE(left->binary, right->binary);
}

/* Returns a row, without `counts`, for each binary that reaches the threshold, hottest first. The caller frees them. */
static struct binary_row *collect_rows(const struct report *report, size_t *count)
{
    const struct recording *recording = report->selection->recording;
    struct binary_row *rows = xcalloc(recording->binaries.count, sizeof(*rows));
    HASH_TABLE_FOR_EACH (struct recording_sample, sample, recording->samples) {
        if (sample_is_in_kernel(sample) || !selection_has_sample(report->selection, sample))
            continue;
        const struct recording_location *leaf = recording_get_leaf(recording, sample);
        weight_add(&rows[leaf->binary].self, sample->weight);
        if (recording_get_frame_or_unknown(recording, leaf->frame).outer != RECORDING_NONE)
            weight_add(&rows[leaf->binary].inlined, sample->weight);
    }
    *count = 0;
    for (uint32_t i = 0; i < recording->binaries.count; i++) {
        rows[i].binary = i;
        rows[i].has_inlined_share =
            recording_get_binary(recording, i)->symbols == SYMBOLS_LINES || rows[i].inlined.count;
        if (recording_is_kernel_binary(recording, i) && !rows[i].has_inlined_share)
            continue;
        if (rows[i].self.count && rows[i].self.period >= report_get_min_period(report, 0))
            rows[(*count)++] = rows[i];
    }
    qsort(rows, *count, sizeof(*rows), compare_rows);
    return rows;
}

static struct error *add_json(const struct report *report, json_object *object)
{
    AUTO_ARRAY(struct binary_row, rows);
    rows.items = collect_rows(report, &rows.count);
    json_object *binaries = json_add_member(object, "binaries", json_object_new_array());
    ARRAY_FOR_EACH (row, rows) {
        json_object *item = json_append_object(binaries);
        json_add_string(item, "name", recording_get_binary_name(report->selection->recording, row->binary));
        json_add_count(item, "samples", row->self.count);
        json_add_real(item, "share", weight_get_share(row->self, report->total));
        if (row->has_inlined_share) {
            json_add_count(item, "inlined_samples", row->inlined.count);
            json_add_real(item, "inlined_share", weight_get_share(row->inlined, row->self));
        }
        AUTO_ERROR struct error *error = read_counts(report, row);
        if (error) {
            json_add_string(item, "problem", error->message);
            continue;
        }
        json_add_count(item, "functions", row->counts.functions);
        json_add_count(item, "inlined_instances", row->counts.inlined_calls);
        json_add_real(item, "ratio", get_inline_ratio(row));
    }
    return NULL;
}

static struct error *add_text(const struct report *report, struct listing *listing)
{
    AUTO_ARRAY(struct binary_row, rows);
    rows.items = collect_rows(report, &rows.count);
    listing_add(listing, "%8s  %9s  %17s  %6s  %15s  Binary", "Share", "Functions", "Inlined instances", "Ratio",
                "In inlined code");
    ARRAY_FOR_EACH (row, rows) {
        AUTO_ERROR struct error *error = read_counts(report, row);
        AUTO_FREE char *counts = error ? string_format("%9s  %17s  %6s", "-", "-", "-")
                                       : string_format("%9zu  %17zu  %6.2f", row->counts.functions,
                                                       row->counts.inlined_calls, get_inline_ratio(row));
        AUTO_FREE char *inlined = string_format("%.2f%%", weight_get_share(row->inlined, row->self));
        listing_add(listing, "%7.2f%%  %s  %15s  %s%s%s", weight_get_share(row->self, report->total), counts,
                    row->has_inlined_share ? inlined : "-",
                    recording_get_binary_name(report->selection->recording, row->binary), error ? ": " : "",
                    error ? error->message : "");
    }
    return NULL;
}

const struct report_view view_inlines = {add_text, add_json};
