#include "check/findings.h"

#include "util/text/text.h"

/* `label` is for the text output, and defaults to the JSON `key`. Scripts read both. */
struct finding_name {
    const char *key, *label;
};

static const struct finding_name severity_names[] = {[SEVERITY_OK] = {.key = "ok"},
                                                     [SEVERITY_NOTE] = {.key = "note"},
                                                     [SEVERITY_FIX] = {"fix", "FIX"},
                                                     [SEVERITY_DETAIL] = {.key = ""}};

static const struct finding_name topic_names[TOPIC_COUNT] = {
    [TOPIC_KERNEL] = {.key = "kernel"},
    [TOPIC_PRIVILEGES] = {.key = "privileges"},
    [TOPIC_SAMPLING] = {.key = "sampling"},
    [TOPIC_EVENT] = {.key = "event"},
    [TOPIC_STACKS] = {.key = "stacks"},
    [TOPIC_TRACES] = {.key = "traces"},
    [TOPIC_CGROUPS] = {.key = "cgroups"},
    [TOPIC_PROCESSOR] = {.key = "processor"},
    [TOPIC_OVERFLOW] = {.key = "overflow"},
    [TOPIC_TOTAL] = {.key = "total"},
    [TOPIC_RATIO] = {.key = "ratio"},
    [TOPIC_SKID] = {.key = "skid"},
    [TOPIC_BUILD] = {.key = "build"},
    [TOPIC_COMPILER] = {.key = "compiler"},
    [TOPIC_LINE_TABLES] = {"line_tables", "line tables"},
    [TOPIC_DISCRIMINATORS] = {.key = "discriminators"},
    [TOPIC_NAMES] = {.key = "names"},
    [TOPIC_STATEMENTS] = {.key = "statements"},
    [TOPIC_OPTIMIZATION] = {"optimization", "optimisation"},
    [TOPIC_COROUTINES] = {.key = "coroutines"},
    [TOPIC_RECIPE] = {.key = "recipe"},
    [TOPIC_BUILD_ID] = {"build_id", "build id"},
    [TOPIC_BOLT] = {"bolt", "BOLT"},
    [TOPIC_LINK_ORDER] = {"link_order", "link order"},
    [TOPIC_PROFILE] = {.key = "profile"},
    [TOPIC_PROFILE_USE] = {"profile_use", "profile use"},
};

void findings_add(struct findings *findings, enum finding_severity severity, enum finding_topic topic,
                  const char *format, ...)
{
    if (findings->faults_only && severity != SEVERITY_FIX)
        return;
    severity = findings->faults_only ? SEVERITY_NOTE : severity;
    AUTO_FREE char *message = STRING_FORMAT_VARARGS(format);
    ARRAY_PUSH(*findings, (struct finding){severity, topic, .message = text_make_printable(message)});
}

void findings_deinit(struct findings *findings)
{
    ARRAY_FOR_EACH (finding, *findings)
        free(finding->message);
    free(findings->items);
}

void findings_write_reply(const struct findings *findings, FILE *output)
{
    reply_write(output, &findings->count, sizeof(findings->count));
    ARRAY_FOR_EACH (finding, *findings) {
        reply_write(output, &finding->severity, sizeof(finding->severity));
        reply_write(output, &finding->topic, sizeof(finding->topic));
        reply_write_string(output, finding->message);
    }
}

struct error *findings_read_reply(struct findings *findings, struct reply *reply, const char *binary_path)
{
    size_t count;
    reply_read_value(reply, &count, sizeof(count));
    for (size_t i = 0; i < count; i++) {
        struct finding finding = {.binary_path = binary_path};
        reply_read_value(reply, &finding.severity, sizeof(finding.severity));
        reply_read_value(reply, &finding.topic, sizeof(finding.topic));
        const char *message = reply_read_string(reply);
        TRY(reply_check(reply, finding.severity <= SEVERITY_DETAIL && finding.topic < TOPIC_COUNT));
        finding.message = text_make_printable(message);
        ARRAY_PUSH(*findings, finding);
    }
    return NULL;
}

const struct finding *findings_find_failure(const struct findings *findings)
{
    ARRAY_FOR_EACH (finding, *findings)
        if (finding->severity == SEVERITY_FIX)
            return finding;
    return NULL;
}

static const char *get_label(struct finding_name name)
{
    return name.label ?: name.key;
}

void findings_print(const struct findings *findings, bool show_binary_paths)
{
    ARRAY_FOR_EACH (finding, *findings) {
        AUTO_FREE char *path =
            show_binary_paths && finding->binary_path ? text_make_printable(finding->binary_path) : NULL;
        printf("%-4s  %-14s  %s%s%s\n", get_label(severity_names[finding->severity]),
               finding->severity == SEVERITY_DETAIL ? "" : get_label(topic_names[finding->topic]), path ?: "",
               path ? ": " : "", finding->message);
    }
}

void findings_add_to_json(const struct findings *findings, json_object *object)
{
    json_add_flag(object, "passed", !findings_find_failure(findings));
    json_object *array = json_add_member(object, "findings", json_object_new_array());
    ARRAY_FOR_EACH (finding, *findings) {
        if (finding->severity == SEVERITY_DETAIL)
            continue;
        json_object *item = json_append_object(array);
        json_add_string(item, "severity", severity_names[finding->severity].key);
        json_add_string(item, "topic", topic_names[finding->topic].key);
        json_add_string(item, "binary", finding->binary_path);
        json_add_string(item, "message", finding->message);
    }
}
