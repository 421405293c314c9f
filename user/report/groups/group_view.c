#include "report/groups/group_view.h"

#include <inttypes.h>
#include <sys/param.h>

#include "recording/labels.h"
#include "report/views.h"
#include "util/clock.h"

enum {
    MAX_COLUMN_WIDTH = 64
};

enum group_column {
    COLUMN_SHARE,
    COLUMN_SAMPLES,
    COLUMN_CPU_TIME,
    COLUMN_PID,
    COLUMN_TID,
    COLUMN_NAME, /* The first that is aligned to the left. */
    COLUMN_BUILD_ID,
    COLUMN_LABELS,
    COLUMN_COUNT
};

/* A cell is NULL if the row has no such value. Columns without any value are left out. */
struct group_cells {
    char *cells[COLUMN_COUNT];
};

/* Samples that were imported without a rate have a period of 1. */
static bool has_cpu_time(const struct report *report)
{
    return report_get_event(report)->kind == EVENT_TIME && report->total.period > report->total.count;
}

/* Formats the labels of `set` that are not in `common`, or returns NULL if there are none. */
static char *format_labels(const struct label_index *index, const struct hash_table *common, uint32_t set)
{
    char *text = NULL;
    for (const struct recording_label *label = NULL; (label = label_index_get_next(index, set, label));)
        if (hash_table_find(common, &(struct recording_label){label->key, .value = label->value}) == HASH_TABLE_NONE)
            text = reconcat(text, text ?: "", text ? "," : "", recording_get_string(index->recording, label->key), "=",
                            recording_get_string(index->recording, label->value), NULL);
    return text;
}

static struct group_cells format_cells(const struct report *report, const struct group_row *row, char *labels)
{
    const char *build_id = report_get_build_id(report, row->build);
    return (struct group_cells){{
        [COLUMN_SHARE] = string_format("%6.2f%%", weight_get_share(row->weight, report->total)),
        [COLUMN_SAMPLES] = string_format("%" PRIu64, row->weight.count),
        [COLUMN_CPU_TIME] = has_cpu_time(report) ? string_format("%.2f s", (double)row->weight.period / SECOND) : NULL,
        [COLUMN_PID] = row->pid ? string_format("%u", row->pid) : NULL,
        [COLUMN_TID] = row->tid ? string_format("%u", row->tid) : NULL,
        [COLUMN_NAME] = xstrdup(*row->name ? row->name : "-"),
        [COLUMN_BUILD_ID] = build_id ? xstrdup(build_id) : NULL,
        [COLUMN_LABELS] = labels,
    }};
}

static char *join_cells(const char *const *cells, const int *widths, const char *last)
{
    char *line = xstrdup("");
    for (enum group_column column = 0; column < COLUMN_COUNT; column++) {
        if (!widths[column])
            continue;
        AUTO_FREE char *cell =
            string_format("%*s  ", column < COLUMN_NAME ? widths[column] : -widths[column], cells[column] ?: "-");
        line = reconcat(line, line, cell, NULL);
    }
    return reconcat(line, line, last, NULL);
}

char *group_view_add_rows(const struct group_table *table, struct listing *listing)
{
    static const char *const name_titles[] = {"Command", "Command", "Command", "Cgroup", "Binary", "Binary"};
    const char *titles[] = {"Share",    "Samples", "CPU time", "PID", "TID", name_titles[table->key],
                            "Build ID", "Labels"};
    const struct report *report = table->report;
    CLEANUP(label_index_deinit) struct label_index labels;
    label_index_init(&labels, report->selection->recording);
    CLEANUP(hash_table_deinit) struct hash_table common = labels_find_common(report->selection->recording);
    AUTO_FREE struct group_cells *lines = xcalloc(table->rows.count, sizeof(*lines));
    int widths[COLUMN_COUNT] = {0};
    for (size_t i = 0; i < table->rows.count; i++) {
        const struct group_row *row = &table->rows.items[i];
        lines[i] = format_cells(report, row, format_labels(&labels, &common, row->labels));
        for (enum group_column column = 0; column < COLUMN_COUNT; column++) {
            const char *cell = lines[i].cells[column];
            if (cell)
                widths[column] = MAX(widths[column], (int)MAX(strlen(titles[column]), strnlen(cell, MAX_COLUMN_WIDTH)));
        }
    }
    for (size_t i = 0; i < table->rows.count; i++) {
        const struct group_row *row = &table->rows.items[i];
        AUTO_FREE char *line = join_cells((const char *const *)lines[i].cells, widths, row->function->name);
        listing_add(listing, "%s", line)->share = weight_get_share(row->weight, report->total);
        for (enum group_column column = 0; column < COLUMN_COUNT; column++)
            free(lines[i].cells[column]);
    }
    return table->rows.count ? join_cells(titles, widths, "Hottest function") : xstrdup(REPORT_EMPTY_MESSAGE);
}

static struct error *add_text(const struct report *report, struct listing *listing)
{
    CLEANUP(group_table_deinit) struct group_table table;
    TRY(group_table_init(&table, report, report->options.group_key));
    CLEANUP(listing_deinit) struct listing rows = {0};
    AUTO_FREE char *header = group_view_add_rows(&table, &rows);
    listing_add(listing, "%s", header);
    ARRAY_FOR_EACH (row, rows)
        listing_add(listing, "%s", row->text);
    return NULL;
}

static void add_id(json_object *item, const char *key, uint32_t id)
{
    json_add_member(item, key, id ? json_object_new_uint64(id) : NULL);
}

static void describe_task(const struct group_table *table, const struct label_index *index, const struct group_row *row,
                          json_object *item)
{
    add_id(item, "pid", row->pid);
    if (table->key == GROUP_BY_THREAD)
        add_id(item, "tid", row->tid);
    json_object *labels = json_add_member(item, "labels", json_object_new_array());
    for (const struct recording_label *label = NULL; (label = label_index_get_next(index, row->labels, label));) {
        json_object *pair = json_append_object(labels);
        json_add_string(pair, "key", recording_get_string(index->recording, label->key));
        json_add_string(pair, "value", recording_get_string(index->recording, label->value));
    }
}

static struct error *add_json(const struct report *report, json_object *object)
{
    CLEANUP(group_table_deinit) struct group_table table;
    TRY(group_table_init(&table, report, report->options.group_key));
    CLEANUP(label_index_deinit) struct label_index labels;
    label_index_init(&labels, report->selection->recording);
    json_add_string(object, "by", group_key_get_name(table.key));
    json_object *groups = json_add_member(object, "groups", json_object_new_array());
    ARRAY_FOR_EACH (row, table.rows) {
        json_object *item = json_append_object(groups);
        json_add_string(item, "name", row->name);
        if (group_key_uses_ids(table.key))
            describe_task(&table, &labels, row, item);
        if (table.key == GROUP_BY_BUILD)
            json_add_string(item, "build_id", report_get_build_id(report, row->build));
        json_add_count(item, "samples", row->weight.count);
        json_add_real(item, "share", weight_get_share(row->weight, report->total));
        if (has_cpu_time(report))
            json_add_real(item, "cpu_time", (double)row->weight.period / SECOND);
        json_add_string(item, "hottest_function", row->function->name);
    }
    return NULL;
}

const struct report_view view_groups = {add_text, add_json};
