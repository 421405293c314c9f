/* The model of --by: the selected samples, grouped by thread, process, command, cgroup, binary or build. */
#pragma once

#include "report/report.h"

/* The members above the blank line are the key. Those that the table's key does not use are 0. */
struct group_row {
    uint32_t pid, tid;
    uint32_t labels; /* The label set of a process: equal IDs of differently labeled recordings are unrelated. */
    uint32_t string; /* A command, a cgroup or a binary's name. RECORDING_NONE if the recording lacks "[kernel]". */
    uint32_t build;  /* A binary with a build ID, or RECORDING_NONE. */
    uint32_t padding;

    struct weight weight;
    const char *name;                     /* Printable. Of a process or thread, the command with the largest share. */
    const struct call_function *function; /* The one with the largest self share. */
};

struct group_table {
    const struct report *report;
    enum group_key key;
    struct function_table functions;
    ARRAY(struct group_row) rows; /* Those that reach the threshold, the largest share first. */
};

/* The argument of --by that selects `key`. */
const char *group_key_get_name(enum group_key key);
bool group_key_uses_ids(enum group_key key);

/* Fails if `key` needs IDs that the recording lacks. Deinitialize `table` even after a failure. */
struct error *group_table_init(struct group_table *table, const struct report *report, enum group_key key);
void group_table_deinit(struct group_table *table);

/* The samples of one row. Points into itself, so it must not be moved. */
struct group_selection {
    struct sample_selection selection;
    bool *mask; /* For each string or binary. */
    struct hash_table pids, tids;
};

void group_selection_init(struct group_selection *subset, const struct group_table *table, const struct group_row *row);
/* Accepts a zeroed struct. */
void group_selection_deinit(struct group_selection *subset);
