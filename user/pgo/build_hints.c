#include "pgo/build_hints.h"

#include "binary/arch/instructions.h"
#include "binary/toolchain.h"
#include "pgo/source_name.h"
#include "symbolize/display_name.h"

/* A smaller share of samples in PLT stubs is normal, and no flag would avoid it. */
static const double max_plt_share = 0.05;

/* These releases emit helpers named NAME.__await_suspend_wrapper__*, whose canonical name collides with that
 * of the coroutine NAME. Their walk of the profile's call graph then skips both. */
bool build_hints_needs_coroutine_flags(const struct binary *binary)
{
    unsigned release = toolchain_get_clang_release(binary_get_any_file(binary), binary->dwarf);
    return release >= 19 && release <= 21;
}

char *build_hints_get_flags(enum dwarf_producer producer, const struct binary *binary)
{
    return concat(toolchain_get_flags(producer, binary_get_rustc_release(binary, producer)),
                  binary->symbols.flow_sensitive && producer == PRODUCER_CLANG ? " " TOOLCHAIN_FLOW_SENSITIVE_FLAGS
                                                                               : "",
                  binary->symbols.unique_names ? " -funique-internal-linkage-names" : "", NULL);
}

/* The flag for probes implies -funique-internal-linkage-names. */
char *build_hints_get_probe_flags(const struct binary *binary)
{
    bool has_local_functions = false, has_unique_names = false;
    ARRAY_FOR_EACH (body, binary->probes.bodies)
        has_local_functions |= body->symbol->local && !body->symbol->hot;
    ARRAY_FOR_EACH (name, binary->probes.names)
        has_unique_names |= source_name_find_unique_suffix(*name) != NULL;
    return concat("-g " BUILD_HINTS_PROBE_FLAG,
                  has_local_functions && !has_unique_names ? " -fno-unique-internal-linkage-names" : "",
                  binary->symbols.flow_sensitive ? " " TOOLCHAIN_FLOW_SENSITIVE_FLAGS : "", NULL);
}

static char *describe_empty_profile(const struct binary *binary, const struct debug_coverage *coverage)
{
    enum dwarf_producer producer = toolchain_detect(binary_get_any_file(binary));
    const char *flags = toolchain_get_flags(producer, binary_get_rustc_release(binary, producer));
    if (coverage->line_tables_only > 0 && producer == PRODUCER_RUSTC)
        return string_format("the debug information has lines but no functions; rebuild with %s", flags);
    if (coverage->line_tables_only > 0)
        return xstrdup("the debug information has lines but no functions, as from -gline-tables-only alone; "
                       "add -fdebug-info-for-profiling");
    if (coverage->without_debug_info > 0)
        return string_format("no debug information covers the code that was sampled; rebuild with %s", flags);
    return xstrdup("no sample fell in a function that has debug information; record for longer");
}

static void warn_about_build(const struct binary *binary, const struct debug_coverage *coverage, bool is_for_gcc,
                             struct profile_result *result)
{
    double llvm_weight = coverage->declared[PRODUCER_CLANG] + coverage->declared[PRODUCER_RUSTC];
    if (binary->probes_error && !is_for_gcc)
        profile_result_add_warning(result, "the profile is keyed by line: %s", binary->probes_error->message);
    else if (binary->symbols.pseudo_probes && !is_for_gcc)
        profile_result_add_warning(result,
                                   "most of the sampled code has no pseudo-probes, so the profile is keyed by line; "
                                   "build all files with " BUILD_HINTS_PROBE_FLAG ", or none");
    else if (coverage->without_discriminators > llvm_weight / 2)
        profile_result_add_warning(
            result, "the binary has no discriminators, so branches on one line cannot be distinguished; build with %s",
            result->flags);
    result->built_by_gcc = debug_coverage_find_main_producer(coverage->declared) == PRODUCER_GCC;
    if (is_for_gcc && !result->built_by_gcc)
        profile_result_add_warning(
            result, "GCC did not build most of the sampled code; the profile fits better if the same GCC "
                    "builds the profiled binary too");
    if (!is_for_gcc && result->built_by_gcc)
        profile_result_add_warning(
            result, "GCC built the binary, and the profile is for clang; for GCC, use `bpfsampleprof export "
                    "--format gcc`");
}

static char *format_share(double share)
{
    return share < 0.001 ? xstrdup("under 0.1%") : string_format("%.1f%%", 100 * share);
}

static const char *const omission_descriptions[OMISSION_COUNT] = {
    [OMISSION_NO_SYMBOL] = "in code without a symbol (pass --debug-dir with a build that keeps its local symbols)",
    [OMISSION_PLT_STUB] = "in PLT stubs",
    [OMISSION_PADDING] = "in alignment padding",
    [OMISSION_NOT_DECODED] = "in functions whose code is not in the file",
    [OMISSION_NAME_NOT_ORDERABLE] = "in functions whose names a linker would misread",
    [OMISSION_NO_PROBES] = "in code without pseudo-probes",
    [OMISSION_NO_DEBUG_INFO] = "in code that has no debug information",
    [OMISSION_NO_DWO_FILE] = "in compile units whose .dwo file cannot be read",
    [OMISSION_LINE_TABLES_ONLY] = "in code with line tables only",
    [OMISSION_NO_DECLARATION] = "in assembly or compiler-generated functions without a source line",
    [OMISSION_NAME_NOT_FOUND] = ("in functions with a dot in their name, which LLVM does not look up (in Rust, give "
                                 "both builds -Csymbol-mangling-version=v0)"),
};

static void warn_about_omissions(const struct sample_coverage *coverage, struct profile_result *result)
{
    double total = 0;
    AUTO_FREE char *causes = xstrdup("");
    for (enum sample_coverage_omission omission = OMISSION_NONE + 1; omission < OMISSION_COUNT; omission++) {
        if (coverage->by_omission[omission] <= 0)
            continue;
        AUTO_FREE char *share = format_share(coverage->by_omission[omission]);
        causes = reconcat(causes, causes, total > 0 ? "; " : "", share, " ", omission_descriptions[omission], NULL);
        if (omission == OMISSION_NO_PROBES || omission == OMISSION_NO_DEBUG_INFO ||
            omission == OMISSION_LINE_TABLES_ONLY)
            causes = reconcat(causes, causes, " (build every file with ", result->flags, ")", NULL);
        total += coverage->by_omission[omission];
    }
    /* Stubs and padding have no source, so omitting only them costs the profile nothing. */
    double without_source = coverage->by_omission[OMISSION_PLT_STUB] + coverage->by_omission[OMISSION_PADDING];
    if (total <= without_source && coverage->by_omission[OMISSION_PLT_STUB] <= max_plt_share)
        return;
    AUTO_FREE char *share = format_share(total);
    profile_result_add_warning(result, "%s of its samples are left out of the profile: %s", share, causes);
}

static void warn_about_unconserved_flow(const struct sample_coverage *coverage, const struct execution_counts *counts,
                                        struct profile_result *result)
{
    const struct function_counts *hottest = NULL;
    size_t function_count = 0;
    ARRAY_FOR_EACH (function, counts->functions) {
        if (!function->is_unconserved)
            continue;
        function_count++;
        if (!hottest || function_counts_get_max(function) > function_counts_get_max(hottest))
            hottest = function;
    }
    if (!hottest)
        return;
    AUTO_FREE char *name = display_name_format_function(hottest->symbol->name);
    AUTO_FREE char *others = function_count > 1 ? string_format(" and %zu more", function_count - 1) : xstrdup("");
    AUTO_FREE char *share = format_share(coverage->unconserved);
    profile_result_add_warning(
        result,
        "the control flow of %s%s (%s of its samples) could not be solved, so each block there has "
        "an independent estimate and flow is not conserved",
        name, others, share);
}

void build_hints_report_coverage(const struct sample_coverage *coverage, const struct execution_counts *counts,
                                 struct profile_result *result)
{
    warn_about_omissions(coverage, result);
    warn_about_unconserved_flow(coverage, counts, result);
    if (counts->has_rejected_records)
        profile_result_add_warning(
            result,
            "the branch records do not follow the code, and only their samples count: they "
            "omit some types of branch, are call stacks, or are of another build; record with `perf record -j any,u`");
    if (counts->branch_samples == BRANCH_SAMPLES_CONTRADICTORY)
        profile_result_add_warning(
            result, "the samples of the branch counter contradict the others beyond what skid explains, and are "
                    "left out; `bpfsampleprof check --branch-counter` tests the counter");
}

void build_hints_generate(const struct binary *binary, const struct source_counts *counts,
                          const struct source_accumulator_findings *findings, struct profile_result *result)
{
    AUTO_ERROR struct error *dwo_error = binary_check_dwo_files(binary);
    enum dwarf_producer producer = debug_coverage_find_main_producer(findings->coverage.declared);
    /* The C parts of a Go program can still have a profile. */
    if (producer == PRODUCER_OTHER && toolchain_is_go(binary_get_any_file(binary))) {
        result->error_message = xstrdup(BUILD_HINTS_FOR_GO);
        return;
    }
    if (source_counts_get_max(counts) <= 0) {
        result->error_message =
            dwo_error ? xstrdup(dwo_error->message) : describe_empty_profile(binary, &findings->coverage);
        return;
    }
    enum dwarf_producer consumer = producer == PRODUCER_RUSTC ? PRODUCER_RUSTC : PRODUCER_CLANG;
    if (counts->dialect.consumer == CONSUMER_GCC)
        consumer = PRODUCER_GCC;
    bool has_probes = result->has_probes = counts->dialect.has_probes;
    result->flags = has_probes ? build_hints_get_probe_flags(binary) : build_hints_get_flags(consumer, binary);
    if (consumer == PRODUCER_CLANG && findings->has_coroutines && build_hints_needs_coroutine_flags(binary)) {
        result->flags = reconcat(result->flags, result->flags, " " BUILD_HINTS_COROUTINE_FLAGS, NULL);
        profile_result_add_warning(
            result, "clang 19 to 21 apply the counts of coroutines only with " BUILD_HINTS_COROUTINE_FLAGS);
    }
    result->profile_option =
        xstrdup(toolchain_get_profile_option(consumer, binary_get_rustc_release(binary, consumer)));
    if (dwo_error && !has_probes)
        profile_result_add_warning(result, "%s", dwo_error->message);
    const struct instruction_set *set;
    AUTO_ERROR struct error *decoder_error = instruction_set_find(&binary->files.code.elf, &set);
    if (decoder_error)
        profile_result_add_warning(result, "the counts are raw samples by address, without calls, because %s",
                                   decoder_error->message);
    if (!has_probes)
        warn_about_build(binary, &findings->coverage, consumer == PRODUCER_GCC, result);
}
