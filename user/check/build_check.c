#include "check/build_check.h"

#include "binary/dwarf/gcc_options.h"
#include "binary/elf/build_id.h"
#include "binary/toolchain.h"
#include "pgo/build_hints.h"
#include "pgo/coroutines.h"
#include "symbolize/display_name.h"

/* Less code than this may have no line with two basic blocks, and so no discriminator. */
#define MIN_BYTES_FOR_DISCRIMINATORS 4096

struct build_checker {
    const struct binary *binary;
    const struct elf_file *file;

    struct gcc_options gcc_options;
    struct debug_coverage coverage; /* Weighted by bytes of the program's own functions. */
    double declared_bytes;          /* Includes `probed_bytes`: probes need no declaration line. */
    double probed_bytes;
    const struct symbol *largest_undeclared;
    bool has_cold_parts, has_coroutines, has_copy_ids;
    enum dwarf_producer producer;
    unsigned gcc_release;
    char *flags;
};

/* The linker and the C library add these to every program. */
static bool is_startup_code(const struct symbol *symbol)
{
    static const char *const names[] = {"_start",
                                        "_init",
                                        "_fini",
                                        "__do_global_dtors_aux",
                                        "_dl_relocate_static_pie",
                                        "call_weak_fn",
                                        "frame_dummy",
                                        "deregister_tm_clones",
                                        "register_tm_clones"};
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        if (strcmp(symbol->name, names[i]) == 0)
            return true;
    return symbol_is_plt_stub(symbol);
}

/* Rust's standard library is prebuilt, so the user's flags do not affect it. Its parts without debug info are
 * indistinguishable from other crates without debug info. */
static bool may_be_rust_library(const struct inline_stack *stack)
{
    if (!stack->has_compile_unit)
        return true;
    const char *file = stack->items[stack->count - 1].declared_file;
    return strncmp(file, "/rustc/", strlen("/rustc/")) == 0 || strncmp(file, "/rust/deps/", strlen("/rust/deps/")) == 0;
}

static void measure_coverage(struct build_checker *checker)
{
    enum dwarf_producer detected = toolchain_detect(checker->file);
    AUTO_FREE struct inline_stack stack = {0};
    uint64_t largest_gcc_size = 0;
    ARRAY_FOR_EACH (symbol, checker->binary->symbols) {
        if (is_startup_code(symbol))
            continue;
        inline_index_lookup(checker->binary->index, symbol->address, &stack);
        if (detected == PRODUCER_RUSTC && may_be_rust_library(&stack))
            continue;
        if (stack.gcc_release && symbol->size > largest_gcc_size) {
            largest_gcc_size = symbol->size;
            checker->gcc_release = stack.gcc_release;
        }
        checker->has_copy_ids |= stack.has_copy_ids;
        checker->has_cold_parts |= symbol->hot != NULL;
        checker->has_coroutines |= coroutine_is_continuation(symbol->name);
        bool has_probes = probe_table_covers(&checker->binary->probes, symbol);
        checker->probed_bytes += has_probes ? symbol->size : 0;
        if (debug_coverage_add(&checker->coverage, &stack, symbol->size) || (has_probes && stack.has_compile_unit))
            checker->declared_bytes += symbol->size;
        else if (!checker->largest_undeclared || symbol->size > checker->largest_undeclared->size)
            checker->largest_undeclared = symbol;
    }
    checker->producer = debug_coverage_find_main_producer(checker->coverage.covered);
    if (checker->producer == PRODUCER_OTHER)
        checker->producer = detected;
}

static void check_build_id(const struct build_checker *checker, struct findings *findings)
{
    AUTO_FREE char *build_id = build_id_read_note(checker->file);
    if (build_id)
        findings_add(findings, SEVERITY_OK, TOPIC_BUILD_ID, "%s", build_id);
    else
        findings_add(findings, SEVERITY_NOTE, TOPIC_BUILD_ID,
                     "none, so build-id directories and debuginfod cannot find the debug file; link with %s",
                     checker->producer == PRODUCER_RUSTC ? "-Clink-arg=-Wl,--build-id" : "-Wl,--build-id");
}

static void check_line_tables(const struct build_checker *checker, struct findings *findings)
{
    const struct binary *binary = checker->binary;
    double declared_share = checker->declared_bytes / (checker->coverage.total ?: 1);
    AUTO_ERROR struct error *dwo_error = binary_check_dwo_files(binary);
    const struct error *error = dwo_error ?: binary->dwarf_error;
    AUTO_FREE char *example =
        checker->largest_undeclared ? display_name_format_function(checker->largest_undeclared->name) : NULL;
    if (error)
        findings_add(findings, SEVERITY_FIX, TOPIC_LINE_TABLES, "%s", error->message);
    else if (checker->coverage.line_tables_only > checker->declared_bytes + checker->probed_bytes)
        findings_add(findings, SEVERITY_FIX, TOPIC_LINE_TABLES,
                     "most functions have no declaration line, as with line tables only; build with %s",
                     checker->flags);
    else if (checker->declared_bytes <= 0)
        findings_add(findings, SEVERITY_FIX, TOPIC_LINE_TABLES,
                     "no debug information covers the program's own code; build with %s", checker->flags);
    else if (declared_share < 0.9)
        findings_add(findings, SEVERITY_NOTE, TOPIC_LINE_TABLES,
                     "for only %.0f%% of the code; the rest, such as %s, gets no profile unless it is built with %s",
                     100 * declared_share, example, checker->flags);
    else
        findings_add(findings, SEVERITY_OK, TOPIC_LINE_TABLES, "for %.0f%% of the code, in %s", 100 * declared_share,
                     binary->files.debug.path ?: binary->files.code.path);
}

static void check_probes(const struct build_checker *checker, struct findings *findings)
{
    double share = checker->probed_bytes / (checker->coverage.covered[checker->producer] ?: checker->coverage.total);
    if (checker->binary->probes_error)
        findings_add(findings, SEVERITY_FIX, TOPIC_DISCRIMINATORS, "the pseudo-probes are unusable: %s",
                     checker->binary->probes_error->message);
    else if (share < 0.9)
        findings_add(findings, SEVERITY_NOTE, TOPIC_DISCRIMINATORS,
                     "replaced by pseudo-probes in only %.0f%% of the code, and a profile has either probes or lines; "
                     "build all files with " BUILD_HINTS_PROBE_FLAG ", or none",
                     100 * share);
    else
        findings_add(findings, SEVERITY_OK, TOPIC_DISCRIMINATORS, "replaced by pseudo-probes");
}

static void check_discriminators(const struct build_checker *checker, struct findings *findings)
{
    const struct symbols *symbols = &checker->binary->symbols;
    double missing_share = checker->coverage.without_discriminators / checker->declared_bytes;
    bool is_significant = missing_share >= 1 || checker->coverage.without_discriminators > MIN_BYTES_FOR_DISCRIMINATORS;
    if (symbols->pseudo_probes)
        check_probes(checker, findings);
    else if (is_significant && missing_share > 0.1)
        findings_add(findings, missing_share > 0.5 ? SEVERITY_FIX : SEVERITY_NOTE, TOPIC_DISCRIMINATORS,
                     "none in %.0f%% of the code, so branches on one line share one count; build with %s",
                     100 * missing_share, checker->flags);
    else if (symbols->flow_sensitive && checker->producer == PRODUCER_CLANG && !checker->has_copy_ids)
        findings_add(findings, SEVERITY_NOTE, TOPIC_DISCRIMINATORS,
                     "flow-sensitive, but the code generator added none; " TOOLCHAIN_FLOW_SENSITIVE_LTO_HINT);
    else if (checker->producer != PRODUCER_GCC)
        findings_add(findings, SEVERITY_OK, TOPIC_DISCRIMINATORS, "%s",
                     symbols->flow_sensitive ? "flow-sensitive" : "present");
    if (symbols->unique_names && symbols->pseudo_probes)
        findings_add(findings, SEVERITY_NOTE, TOPIC_NAMES,
                     "static functions have unique names, so the next build needs the same source paths");
    else if (symbols->unique_names)
        findings_add(findings, SEVERITY_NOTE, TOPIC_NAMES,
                     "static functions have unique names, so the next build needs -funique-internal-linkage-names too, "
                     "and the same source paths");
}

static void check_gcc_options(const struct build_checker *checker, struct findings *findings)
{
    if (checker->gcc_options.has_minimal_debug_info)
        findings_add(findings, SEVERITY_NOTE, TOPIC_STATEMENTS,
                     "-g1 does not mark where statements begin; -g gives a better profile");
    if (checker->gcc_options.is_unoptimized)
        findings_add(findings, SEVERITY_NOTE, TOPIC_OPTIMIZATION,
                     "some code is not optimized; profile a build with the final build's options, such as -O2");
}

static void check_bolt(const struct build_checker *checker, struct findings *findings)
{
    bool has_relocations = elf_file_find_section(checker->file, ".rela.text");
    bool has_split_functions = checker->producer == PRODUCER_GCC && checker->has_cold_parts;
    const char *link_prefix = checker->producer == PRODUCER_RUSTC ? "-Clink-arg=" : "";
    if (!elf_file_find_section(checker->file, ".symtab"))
        findings_add(findings, SEVERITY_NOTE, TOPIC_BOLT,
                     "the binary is stripped; give BOLT the unstripped binary, linked with %s-Wl,--emit-relocs",
                     link_prefix);
    else if (!has_relocations)
        findings_add(findings, SEVERITY_NOTE, TOPIC_BOLT, "to let BOLT move functions, link with %s-Wl,--emit-relocs%s",
                     link_prefix, has_split_functions ? ", and compile with -fno-reorder-blocks-and-partition" : "");
    else if (has_split_functions)
        findings_add(findings, SEVERITY_NOTE, TOPIC_BOLT,
                     "GCC has split functions; compile with -fno-reorder-blocks-and-partition");
    else
        findings_add(findings, SEVERITY_OK, TOPIC_BOLT, "the binary has relocations and symbols");
}

static void check_link_order(const struct build_checker *checker, struct findings *findings)
{
    const struct binary *binary = checker->binary;
    if (!elf_file_find_section(checker->file, ".symtab") && !binary->files.debug.path)
        findings_add(findings, SEVERITY_NOTE, TOPIC_LINK_ORDER,
                     "the binary has no symbol table; keep the unstripped binary for --debug-dir");
    else if (checker->producer == PRODUCER_RUSTC || checker->gcc_options.has_function_sections)
        findings_add(findings, SEVERITY_OK, TOPIC_LINK_ORDER, "each function has a section of its own");
    else
        findings_add(findings, SEVERITY_NOTE, TOPIC_LINK_ORDER,
                     "the build that uses a link order needs -ffunction-sections");
}

static void check_compiler(const struct build_checker *checker, struct findings *findings)
{
    const char *option =
        toolchain_get_profile_option(checker->producer, binary_get_rustc_release(checker->binary, checker->producer));
    switch (checker->producer) {
    case PRODUCER_CLANG:
        findings_add(findings, SEVERITY_OK, TOPIC_COMPILER, "clang, which takes the profile with %sNAME.%s", option,
                     checker->binary->symbols.flow_sensitive ? "profdata" : "prof");
        break;
    case PRODUCER_RUSTC:
        findings_add(findings, SEVERITY_OK, TOPIC_COMPILER,
                     "rustc, %s takes the profile with -Cdebuginfo=1 %sNAME.prof",
                     strncmp(option, "-Z", 2) == 0 ? "whose nightly" : "which", option);
        break;
    case PRODUCER_GCC:
        findings_add(findings, SEVERITY_OK, TOPIC_COMPILER,
                     "GCC, which takes the file of `export --format gcc` with -g %sFILE", option);
        break;
    case PRODUCER_OTHER:
        findings_add(findings, SEVERITY_NOTE, TOPIC_COMPILER, "unknown; profiles serve clang, GCC and rustc");
    }
}

struct build_toolchain build_check(const struct binary *binary, struct findings *findings)
{
    struct build_checker checker = {binary, binary_get_any_file(binary),
                                    .gcc_options = gcc_options_read(binary->dwarf)};
    if (toolchain_is_go(checker.file)) {
        findings_add(findings, SEVERITY_NOTE, TOPIC_COMPILER, "%s", BUILD_HINTS_FOR_GO);
        return (struct build_toolchain){.compiler = COMPILER_GO};
    }
    measure_coverage(&checker);
    checker.flags = checker.probed_bytes > checker.declared_bytes / 2 ? build_hints_get_probe_flags(binary)
                                                                      : build_hints_get_flags(checker.producer, binary);
    check_compiler(&checker, findings);
    check_line_tables(&checker, findings);
    if (checker.declared_bytes > 0)
        check_discriminators(&checker, findings);
    if (checker.declared_bytes > 0 && checker.producer == PRODUCER_GCC)
        check_gcc_options(&checker, findings);
    if (checker.producer == PRODUCER_CLANG && checker.has_coroutines && build_hints_needs_coroutine_flags(binary))
        findings_add(findings, SEVERITY_NOTE, TOPIC_COROUTINES,
                     "this clang applies their counts only with " BUILD_HINTS_COROUTINE_FLAGS);
    if (checker.producer == PRODUCER_CLANG && !binary->symbols.pseudo_probes)
        findings_add(findings, SEVERITY_NOTE, TOPIC_RECIPE, BUILD_HINTS_RECIPE);
    check_build_id(&checker, findings);
    check_bolt(&checker, findings);
    check_link_order(&checker, findings);
    free(checker.flags);
    return (struct build_toolchain){(enum build_compiler)checker.producer, checker.gcc_release};
}
