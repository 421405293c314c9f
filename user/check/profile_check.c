#include "check/profile_check.h"

#include <math.h>

#include "binary/toolchain.h"
#include "pgo/build_hints.h"

#define UNIQUE_FLAG "-funique-internal-linkage-names"

enum {
    MAX_LISTED_FUNCTIONS = 10,
    MIN_OK_PERCENT = 90,
    MIN_STALE_PERCENT = 1, /* Less is not worth a refresh, and may be noise. */
};

static const double min_reported_percent = 0.05;

static const struct explanation {
    const char *key; /* For JSON. */
    const char *label, *description, *hint;
    bool is_staleness; /* The cause can be a change of the sources or of how names are made. */
} explanations[MATCH_CAUSE_END] = {
    [MATCH_MOVED] = {"moved_lines", "moved lines", "on lines that have moved", "the profile is stale", true},
    [MATCH_LINE_MISSING] = {"lines_without_code", "lines without code", "on lines that have no code here",
                            "the profile is stale, or this build optimized them away", true},
    [MATCH_CALL_MISSING] = {"missing_calls", "missing calls", "on lines that do not make that call here",
                            "the profile is stale", true},
    [MATCH_FUNCTION_MISSING] = {"missing_function", "missing function", "in functions that the binary lacks",
                                "the profile is stale, or also of a program or library that is not named here", true},
    [MATCH_NO_DEBUG_INFO] = {"no_debug_info", "no debug information", "in functions without debug information",
                             "these functions cannot be compared", false},
    [MATCH_NO_PROBES] = {"no_pseudo_probes", "no pseudo-probes", "in functions without pseudo-probes",
                         "clang ignores this profile unless the build has " BUILD_HINTS_PROBE_FLAG, false},
    [MATCH_CHECKSUM_CHANGED] = {"checksum_changed", "changed control flow", "in functions with another CFG checksum",
                                "the profile is stale, or is from another release of clang or other options", true},
    [MATCH_NOT_LOOKED_UP] = {"name_with_dot", "name with a dot",
                             "under names with a dot, which the compiler does not look up",
                             "export the profile again or, in Rust, build with -Csymbol-mangling-version=v0", false},
    [MATCH_UNIQUE_IN_PROFILE] = {"unique_name_in_profile", "unique name only in the profile",
                                 "in static functions that have unique names only in the profile",
                                 "add " UNIQUE_FLAG " to this build", true},
    [MATCH_UNIQUE_IN_BINARY] = {"unique_name_in_binary", "unique name only in the binary",
                                "in static functions that have unique names only in the binary",
                                "drop " UNIQUE_FLAG " from this build", true},
    [MATCH_OTHER_PATH] = {"unique_suffix_changed", "another unique suffix",
                          "in static functions with another unique suffix",
                          UNIQUE_FLAG " hashes the source's path: give the compiler the same path in both builds",
                          true},
    [MATCH_RENAMED] = {"linkage_name_changed", "changed linkage name", "in functions whose linkage name has changed",
                       "their parameters differ or, in Rust, the compiler's version, the mangling scheme, the crate's "
                       "version or -Cmetadata",
                       true},
};

static const char *get_format_key(const struct parsed_header *header)
{
    static const char *const keys[] = {[PARSED_LLVM] = "llvm", [PARSED_GCC] = "gcc", [PARSED_PPROF] = "pprof"};
    return header->is_binary ? "llvm-binary" : keys[header->format];
}

static double get_percent(const struct profile_match *match, double weight)
{
    return 100 * weight / match->total_weight;
}

static double get_optimized_away_percent(const struct profile_match *match)
{
    return 100 * match->optimized_away_weight / (match->total_weight + match->optimized_away_weight);
}

bool profile_check_is_below_minimum(const struct check_request *request, const struct check_result *result)
{
    const struct profile_match *match = &result->match;
    return match->matched_weight < match->total_weight &&
           get_percent(match, match->matched_weight) < request->min_match;
}

static void add_refresh_hint(const struct check_result *result, struct findings *findings)
{
    enum parsed_format format = result->profile.header.format;
    if (format == PARSED_PPROF) {
        findings_add(findings, SEVERITY_DETAIL, TOPIC_PROFILE,
                     "Go still uses the calls that match; replace the profile once this release has run");
        return;
    }
    AUTO_FREE char *targets = xstrdup("");
    ARRAY_FOR_EACH (binary, result->binaries)
        if (binary->facts.has_dwarf)
            targets = reconcat(targets, targets, " --target ", binary->path, NULL);
    findings_add(findings, SEVERITY_DETAIL, TOPIC_PROFILE,
                 "to move the profile to these sources, run `export DIR --format %s%s` on its recording%s",
                 get_format_key(&result->profile.header), targets,
                 result->profile.header.has_probes
                     ? ""
                     : ", with --old-source and --new-source if both source trees are at hand");
}

static void explain_mismatches(const struct check_result *result, struct findings *findings)
{
    const struct profile_match *match = &result->match;
    double stale_percent = 0;
    for (size_t i = 0; i < match->cause_count; i++) {
        const struct explanation *explanation = &explanations[match->causes[i].cause];
        double percent = get_percent(match, match->causes[i].weight);
        if (percent < min_reported_percent)
            break;
        stale_percent += explanation->is_staleness ? percent : 0;
        findings_add(findings, SEVERITY_DETAIL, TOPIC_PROFILE, "%.1f%% is %s, most of all in %s; %s", percent,
                     explanation->description, result->cause_function_names[i], explanation->hint);
    }
    if (get_optimized_away_percent(match) >= min_reported_percent)
        findings_add(findings, SEVERITY_DETAIL, TOPIC_PROFILE,
                     "not counted: %.1f%% of the profile, which this build seems to have merged or optimized away",
                     get_optimized_away_percent(match));
    if (stale_percent >= MIN_STALE_PERCENT)
        add_refresh_hint(result, findings);
}

static void list_worst_functions(const struct check_result *result, struct findings *findings)
{
    const struct profile_match *match = &result->match;
    for (size_t i = 0; i < match->function_count && i < MAX_LISTED_FUNCTIONS; i++) {
        double percent = get_percent(match, match->functions[i].weight);
        if (percent < min_reported_percent)
            break;
        if (!i)
            findings_add(findings, SEVERITY_DETAIL, TOPIC_PROFILE, "the functions that lose most weight:");
        findings_add(findings, SEVERITY_DETAIL, TOPIC_PROFILE, "%6.1f%%  %s (%s)", percent, result->function_names[i],
                     explanations[match->functions[i].cause].label);
    }
}

static void check_gcov_version(const struct check_result *result, struct findings *findings)
{
    ARRAY_FOR_EACH (binary, result->binaries) {
        struct build_toolchain toolchain = binary->facts.toolchain;
        unsigned version = result->profile.header.gcov_version;
        unsigned expected_version = profile_dialect_create_gcc(toolchain.gcc_release).gcov_version;
        if (toolchain.compiler != COMPILER_GCC || !toolchain.gcc_release || version == expected_version)
            continue;
        findings_add(findings, SEVERITY_NOTE, TOPIC_PROFILE,
                     "the file has version %u, but GCC %u, which built %s, reads only version %u; for that compiler, "
                     "export with --gcc-version %u",
                     version, toolchain.gcc_release, binary->path, expected_version, toolchain.gcc_release);
        return;
    }
}

/* Either mismatch is harmless, but leaves clang's machine-level profile loaders idle. */
static void check_flow_sensitivity(const struct check_result *result, struct findings *findings)
{
    bool is_flow_sensitive = result->profile.header.is_flow_sensitive;
    ARRAY_FOR_EACH (binary, result->binaries) {
        if (binary->facts.toolchain.compiler != COMPILER_CLANG ||
            (binary->facts.is_flow_sensitive != 0) == is_flow_sensitive)
            continue;
        if (is_flow_sensitive)
            findings_add(findings, SEVERITY_NOTE, TOPIC_DISCRIMINATORS,
                         "the profile is flow-sensitive, but %s is not, so only the total of each line applies; "
                         "add " TOOLCHAIN_FLOW_SENSITIVE_FLAGS "; " TOOLCHAIN_FLOW_SENSITIVE_LTO_HINT,
                         binary->path);
        else
            findings_add(findings, SEVERITY_NOTE, TOPIC_DISCRIMINATORS,
                         "%s is flow-sensitive, but the profile is not, so the code generator does not load it; use "
                         "the NAME.profdata of a recording of such a build, exported without --target",
                         binary->path);
        return;
    }
}

/* With probes, clang adds discriminators only if -fdebug-info-for-profiling asks for them. */
static void check_line_profile_for_probes(const struct check_result *result, struct findings *findings)
{
    ARRAY_FOR_EACH (binary, result->binaries) {
        if (!binary->facts.has_probes)
            continue;
        findings_add(findings, SEVERITY_NOTE, TOPIC_PROFILE,
                     "it is keyed by line, but %s has pseudo-probes, which it does not use; record that build for a "
                     "probe profile, or replace " BUILD_HINTS_PROBE_FLAG " with -fdebug-info-for-profiling",
                     binary->path);
        return;
    }
}

static void check_byte_order_mark(enum parsed_byte_order_mark mark, struct findings *findings)
{
    if (mark == BYTE_ORDER_MARK_BEFORE_FUNCTION)
        findings_add(findings, SEVERITY_NOTE, TOPIC_PROFILE,
                     "the file begins with a byte order mark, which clang takes for part of the first function's "
                     "name, and so drops that function; save the file without one");
    else if (mark == BYTE_ORDER_MARK_BEFORE_COMMENT)
        findings_add(findings, SEVERITY_FIX, TOPIC_PROFILE,
                     "the file begins with a byte order mark, so clang refuses it; save the file without one");
}

void profile_check_add_findings(const struct check_request *request, const struct check_result *result,
                                struct findings *findings)
{
    const struct profile_match *match = &result->match;
    if (match->total_weight <= 0) {
        findings_add(findings, SEVERITY_FIX, TOPIC_PROFILE, "cannot be compared with a binary that has no line tables");
        return;
    }
    double percent = get_percent(match, match->matched_weight);
    enum finding_severity severity = percent < MIN_OK_PERCENT ? SEVERITY_NOTE : SEVERITY_OK;
    if (profile_check_is_below_minimum(request, result)) {
        severity = SEVERITY_FIX;
        /* 49.96% must not be rounded up to the minimum. */
        percent = fmin(percent, (ceil(10 * request->min_match) - 1) / 10);
    }
    findings_add(findings, severity, TOPIC_PROFILE, "%.1f%% of its weight matches the %s functions and %s", percent,
                 result->binaries.count > 1 ? "binaries'" : "binary's",
                 result->profile.header.format == PARSED_PPROF ? "call sites"
                 : result->profile.header.has_probes           ? "CFG checksums"
                                                               : "lines");
    explain_mismatches(result, findings);
    list_worst_functions(result, findings);
    if (result->profile.header.format == PARSED_GCC)
        check_gcov_version(result, findings);
    if (result->profile.header.format == PARSED_LLVM)
        check_flow_sensitivity(result, findings);
    if (result->profile.header.format == PARSED_LLVM && !result->profile.header.has_probes)
        check_line_profile_for_probes(result, findings);
    check_byte_order_mark(result->profile.header.byte_order_mark, findings);
}

static void add_losses(const struct check_result *result, const struct match_loss *losses, size_t count,
                       char *const *function_names, json_object *array)
{
    for (size_t i = 0; i < count; i++) {
        json_object *item = json_append_object(array);
        json_add_real(item, "share", get_percent(&result->match, losses[i].weight));
        json_add_string(item, "cause", explanations[losses[i].cause].key);
        json_add_string(item, "function", function_names[i]);
        json_add_string(item, "linkage_name", result->profile.names.items[losses[i].function]);
    }
}

void profile_check_add_to_json(const struct check_request *request, const struct check_result *result,
                               json_object *object)
{
    const struct profile_match *match = &result->match;
    json_object *profile = json_add_member(object, "profile", json_object_new_object());
    json_add_string(profile, "path", request->profile);
    json_add_string(profile, "format", get_format_key(&result->profile.header));
    json_add_flag(profile, "pseudo_probes", result->profile.header.has_probes);
    json_add_real(profile, "min_match", request->min_match);
    bool is_compared = match->total_weight > 0;
    json_add_real(profile, "match_share", is_compared ? get_percent(match, match->matched_weight) : 0);
    json_add_real(profile, "optimized_away_share", is_compared ? get_optimized_away_percent(match) : 0);
    add_losses(result, match->causes, match->cause_count, result->cause_function_names,
               json_add_member(profile, "causes", json_object_new_array()));
    add_losses(result, match->functions, match->function_count, result->function_names,
               json_add_member(profile, "functions", json_object_new_array()));
}
