#include "pipeline/profile_generator.h"

#include <math.h>

#include "binary/toolchain.h"
#include "pgo/build_hints.h"
#include "pgo/llvm/copy_counts.h"
#include "pgo/llvm/symbol_list.h"
#include "pgo/probes/probe_accumulator.h"
#include "pgo/retarget/feature_extractor.h"
#include "pipeline/profile_header.h"
#include "pipeline/source_output.h"

static struct error *check_inputs(const struct profile_generator *generator)
{
    const struct binary *binary = generator->binary;
    if (generator->request->format->write_source && binary->dwarf_error)
        return error_create("%s", binary->dwarf_error->message);
    const char *skipped_reason = binary->files.skipped_reason;
    if (generator->request->format->write_counts && !binary->symbols.symtab_file)
        return error_create("the binary has no symbol table%s%s; pass --debug-dir with a directory that contains the "
                            "unstripped binary or its debug file",
                            skipped_reason ? ", and " : "", skipped_reason ?: "");
    if (recording_get_event(generator->observed.recording, generator->observed.event)->kind == EVENT_OTHER)
        return error_create("the event gives no execution counts");
    if (!binary->files.code.path)
        return error_create("%s has its debug information but not its code; pass --debug-dir with a directory "
                            "that contains the binary too",
                            binary->files.debug.path);
    return NULL;
}

void profile_generator_infer_counts(struct profile_generator *generator)
{
    generator->inference_error = check_inputs(generator);
    if (!generator->inference_error)
        generator->inference_error = execution_counts_init(&generator->counts, &generator->observed);
}

static void report_coverage(const struct profile_generator *generator, struct profile_dialect dialect,
                            struct profile_result *result)
{
    struct sample_coverage coverage =
        sample_coverage_measure(&generator->observed, &generator->counts, generator->binary, &dialect);
    build_hints_report_coverage(&coverage, &generator->counts, result);
}

/* Collects the symbol list only if a format stores it, because that reads the debug info of every function. */
static void prepare_binary_format(struct profile_generator *generator, struct profile_result *result)
{
    struct source_counts *counts = &generator->source_counts;
    const struct export_format *format =
        source_output_get_binary_form(generator->request, &counts->dialect) ?: generator->request->format;
    if (format->has_symbol_list)
        symbol_list_collect(counts, &generator->observed, &generator->counts, generator->binary->index);
    if (counts->dialect.is_flow_sensitive && !copy_counts_are_numbered(counts))
        profile_result_add_warning(result, "the code generator added no flow-sensitive discriminators to the sampled "
                                           "code; " TOOLCHAIN_FLOW_SENSITIVE_LTO_HINT);
    else if (counts->dialect.is_flow_sensitive && !format->has_symbol_list)
        profile_result_add_warning(result, "the binary has flow-sensitive discriminators, which a text profile cannot "
                                           "carry; use --format llvm-binary");
}

/* One file cannot have both probes and lines, so it gets the kind that most of the executed code was built for. */
static struct error *choose_dialect(const struct profile_generator *generator, struct profile_dialect *dialect)
{
    const struct binary *binary = generator->binary;
    if (!generator->request->format->for_gcc) {
        bool has_probes = probe_accumulator_measure_share(&generator->counts, binary) >= 0.5;
        *dialect = has_probes ? profile_dialect_llvm_probes : profile_dialect_llvm;
        dialect->is_flow_sensitive =
            binary->symbols.flow_sensitive && !toolchain_get_rustc_release(binary_get_any_file(binary), binary->dwarf);
        return NULL;
    }
    unsigned release =
        generator->request->gcc_release ?: source_accumulator_find_gcc_release(&generator->counts, binary->index);
    if (!release)
        return error_create("no code that ran has GCC's debug information; build it with gcc -g, "
                            "or name the GCC that will read the profile with --gcc-version");
    *dialect = profile_dialect_create_gcc(release);
    return NULL;
}

static struct error *write_source_profile(struct profile_generator *generator, struct profile_result *result,
                                          FILE *output)
{
    const struct binary *binary = generator->binary;
    struct profile_dialect dialect = {0};
    TRY(choose_dialect(generator, &dialect));
    struct source_counts *counts = &generator->source_counts;
    *counts = source_counts_create(dialect);
    struct source_accumulator_findings findings =
        dialect.has_probes ? probe_accumulator_run(counts, &generator->counts, binary)
                           : source_accumulator_run(counts, &generator->counts, binary->index);
    build_hints_generate(binary, counts, &findings, result);
    if (result->error_message)
        return NULL;
    report_coverage(generator, dialect, result);
    prepare_binary_format(generator, result);
    const struct sum_options *options = &generator->request->sum;
    if (generator->is_summed && (options->is_single_file || sum_options_move_counts(options)))
        return NULL;
    const struct inference_input *observed = &generator->observed;
    AUTO_FREE char *header = profile_header_format(observed->recording, observed->event, &observed->binary, 1);
    generator->binary_form_size = source_output_write(generator->request, counts, header, output);
    return NULL;
}

static void select_symbol(struct profile_generator *generator, uint64_t address, struct code_symbols *selected)
{
    const struct symbols *symbols = &generator->binary->symbols;
    const struct symbol *symbol = symbols_find(symbols, address);
    if (!generator->is_indexed) {
        generator->features = feature_index_create();
        generator->is_indexed = xcalloc(symbols->count, sizeof(bool));
    }
    symbol = symbol && symbol->hot ? symbol->hot : symbol;
    if (symbol && !symbol_is_plt_stub(symbol) && !generator->is_indexed[symbol - symbols->items]) {
        generator->is_indexed[symbol - symbols->items] = true;
        ARRAY_PUSH(*selected, symbol);
    }
}

static int compare_symbols(const void *left, const void *right)
{
    return COMPARE(*(const struct symbol *const *)left, *(const struct symbol *const *)right);
}

/* GCC's dialect may depend on the counts, so its functions are all indexed afterwards. */
void profile_generator_index_traced_code(struct profile_generator *generator)
{
    const struct inference_input *observed = &generator->observed;
    if (!generator->is_summed || generator->request->format->for_gcc)
        return;
    AUTO_FREE struct code_symbols symbols = {0};
    HASH_TABLE_FOR_EACH (struct recording_range, range, observed->recording->ranges)
        if (range->binary == observed->binary && range->event == observed->event)
            select_symbol(generator, range->first, &symbols);
    ARRAY_SORT(symbols, compare_symbols);
    if (symbols.count)
        feature_extractor_add_symbols(&generator->features, generator->binary, &profile_dialect_llvm, &symbols);
}

static void write_probe_reply(const struct profile_generator *generator, FILE *output)
{
    AUTO_FREE struct code_symbols symbols = {0};
    ARRAY_FOR_EACH (function, generator->counts.functions)
        ARRAY_PUSH(symbols, function->symbol);
    CLEANUP(feature_index_deinit) struct feature_index features = feature_index_create();
    feature_extractor_add_symbols(&features, generator->binary, &generator->source_counts.dialect, &symbols);
    source_counts_write_reply(&generator->source_counts, output);
    feature_index_write_reply(&features, output);
}

static void write_line_reply(struct profile_generator *generator, const struct source_counts *counts, FILE *output)
{
    AUTO_FREE struct code_symbols symbols = {0};
    ARRAY_FOR_EACH (function, generator->counts.functions)
        select_symbol(generator, function->symbol->address, &symbols);
    feature_extractor_add_symbols(&generator->features, generator->binary, &counts->dialect, &symbols);
    source_counts_write_reply(counts, output);
    feature_index_write_reply(&generator->features, output);
}

void profile_generator_write_source_reply(struct profile_generator *generator, FILE *output)
{
    if (!generator->source_counts.dialect.has_probes) {
        write_line_reply(generator, &generator->source_counts, output);
        return;
    }
    write_probe_reply(generator, output);
    CLEANUP(source_counts_deinit) struct source_counts line_counts = source_counts_create(profile_dialect_llvm);
    source_accumulator_run(&line_counts, &generator->counts, generator->binary->index);
    write_line_reply(generator, &line_counts, output);
}

struct error *profile_generator_write(struct profile_generator *generator, struct profile_result *result, FILE *output)
{
    const struct export_format *format = generator->request->format;
    struct export_code_profile profile = {&generator->observed, &generator->counts};
    result->split_half_overlap = generator->counts.overlap;
    if (format->write_samples && generator->inference_error)
        result->warning = concat("the profile has samples but no calls: ", generator->inference_error->message, NULL);
    if (format->write_samples)
        return format->write_samples(&profile, result, output);
    TRY(TAKE(generator->inference_error));
    if (format->write_source)
        return write_source_profile(generator, result, output);
    if (isinf(execution_counts_choose_scale(&generator->counts)))
        return error_create("no sample of the binary is inside a function; record for longer");
    enum profile_consumer consumer = format->for_bolt ? CONSUMER_BOLT : CONSUMER_LINKER;
    report_coverage(generator, (struct profile_dialect){.consumer = consumer}, result);
    return format->write_counts(&profile, output);
}

void profile_generator_deinit(struct profile_generator *generator)
{
    error_destroy(generator->inference_error);
    execution_counts_deinit(&generator->counts);
    source_counts_deinit(&generator->source_counts);
    feature_index_deinit(&generator->features);
    free(generator->is_indexed);
}
