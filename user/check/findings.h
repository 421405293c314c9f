/* The findings of `check`: each has a severity, a topic and a message. */
#pragma once

#include "util/json.h"
#include "util/process/reply.h"

enum finding_severity {
    SEVERITY_OK,
    SEVERITY_NOTE, /* Does not fail the check. */
    SEVERITY_FIX,
    SEVERITY_DETAIL, /* Continues the previous finding in the text output. JSON has its data in other members. */
};

enum finding_topic {
    TOPIC_KERNEL,
    TOPIC_PRIVILEGES,
    TOPIC_SAMPLING,
    TOPIC_EVENT,
    TOPIC_STACKS,
    TOPIC_TRACES,
    TOPIC_CGROUPS,
    TOPIC_PROCESSOR,
    TOPIC_OVERFLOW,
    TOPIC_TOTAL,
    TOPIC_RATIO,
    TOPIC_SKID,
    TOPIC_BUILD,
    TOPIC_COMPILER,
    TOPIC_LINE_TABLES,
    TOPIC_DISCRIMINATORS,
    TOPIC_NAMES,
    TOPIC_STATEMENTS,
    TOPIC_OPTIMIZATION,
    TOPIC_COROUTINES,
    TOPIC_RECIPE,
    TOPIC_BUILD_ID,
    TOPIC_BOLT,
    TOPIC_LINK_ORDER,
    TOPIC_PROFILE,
    TOPIC_PROFILE_USE,
    TOPIC_COUNT,
};

struct finding {
    enum finding_severity severity;
    enum finding_topic topic;
    char *message;           /* Without control characters. */
    const char *binary_path; /* The one binary that the finding is about, or NULL. */
};

/* A zeroed list is empty. */
struct findings {
    struct finding *items;
    size_t count, capacity;
    bool faults_only; /* While set, only SEVERITY_FIX findings are added, and as SEVERITY_NOTE. */
};

__attribute__((format(printf, 4, 5))) void findings_add(struct findings *findings, enum finding_severity severity,
                                                        enum finding_topic topic, const char *format, ...);
void findings_deinit(struct findings *findings);

/* Transfer the list from a worker to its parent, which appends it. `binary_path` must outlive `findings`. */
void findings_write_reply(const struct findings *findings, FILE *output);
struct error *findings_read_reply(struct findings *findings, struct reply *reply, const char *binary_path);

/* Returns the first finding with SEVERITY_FIX, or NULL. */
const struct finding *findings_find_failure(const struct findings *findings);

/* Prints one line for each finding to standard output. */
void findings_print(const struct findings *findings, bool show_binary_paths);

/* Adds the members "passed" and "findings" to `object`. */
void findings_add_to_json(const struct findings *findings, json_object *object);
