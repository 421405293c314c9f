#include "check/profile_use_check.h"

#include <inttypes.h>
#include <math.h>

static const char *const unknown_hints[] = {
    [PRODUCER_OTHER] = "no debug information tells the options of some code",
    [PRODUCER_CLANG] = "clang records its options with -grecord-command-line",
    [PRODUCER_RUSTC] = "rustc does not record its options",
    [PRODUCER_GCC] = "GCC records its options unless it gets -gno-record-gcc-switches",
};

static double get_percent(const struct profile_use *use)
{
    return 100.0 * use->unit_counts[PROFILE_USE_YES] / (double)(profile_use_count_units(use) ?: 1);
}

static void list_plain_units(const struct check_result *result, struct findings *findings)
{
    ARRAY_FOR_EACH (binary, result->binaries) {
        uint32_t count = binary->facts.profile_use.unit_counts[PROFILE_USE_NO];
        if (count)
            findings_add(findings, SEVERITY_DETAIL, TOPIC_PROFILE_USE, "%s has %" PRIu32 " without one%s%s",
                         binary->path, count, *binary->plain_unit_name ? ", such as " : "", binary->plain_unit_name);
    }
}

static char *describe_use(const struct profile_use *use)
{
    uint64_t total = profile_use_count_units(use);
    uint32_t unknown_count = use->unit_counts[PROFILE_USE_UNKNOWN];
    char *message = unknown_count == total
                        ? xstrdup("unknown whether the build used a profile")
                        : string_format("%" PRIu32 " of %" PRIu64 " compile units (%.0f%%) were built with a profile",
                                        use->unit_counts[PROFILE_USE_YES], total, floor(get_percent(use)));
    if (unknown_count && unknown_count < total) {
        AUTO_FREE char *unknown = string_format(", and %" PRIu32 " are unknown", unknown_count);
        message = reconcat(message, message, unknown, NULL);
    }
    for (size_t producer = 0; producer < ARRAY_SIZE(unknown_hints); producer++)
        if (use->unknown_producers >> producer & 1)
            message = reconcat(message, message, "; ", unknown_hints[producer], NULL);
    return message;
}

void profile_use_check_add_findings(const struct check_request *request, const struct check_result *result,
                                    struct findings *findings)
{
    struct profile_use use = check_result_sum_profile_use(result);
    uint64_t total = profile_use_count_units(&use);
    bool is_plain = use.unit_counts[PROFILE_USE_NO] == total;
    enum finding_severity severity = SEVERITY_NOTE;
    if (get_percent(&use) < request->min_profile_use)
        severity = SEVERITY_FIX;
    else if (use.unit_counts[PROFILE_USE_YES] == total || (is_plain && !request->profile))
        severity = SEVERITY_OK;
    AUTO_FREE char *message = describe_use(&use);
    findings_add(findings, severity, TOPIC_PROFILE_USE, "%s%s", message,
                 is_plain && severity == SEVERITY_NOTE
                     ? "; if this is the optimized build, it lacks the option, which --min-profile-use makes an error"
                     : "");
    if (!is_plain)
        list_plain_units(result, findings);
}

void profile_use_check_add_to_json(const struct profile_use *use, json_object *object)
{
    json_object *member = json_add_member(object, "profile_use", json_object_new_object());
    json_add_count(member, "with_profile", use->unit_counts[PROFILE_USE_YES]);
    json_add_count(member, "without_profile", use->unit_counts[PROFILE_USE_NO]);
    json_add_count(member, "unknown", use->unit_counts[PROFILE_USE_UNKNOWN]);
    if (use->unit_counts[PROFILE_USE_UNKNOWN] < profile_use_count_units(use))
        json_add_real(member, "share", get_percent(use));
    else
        json_add_member(member, "share", NULL);
}
