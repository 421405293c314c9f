/* Writes BOLT's fdata profile; docs/formats.md gives the grammar. BOLT skips a function if one of its records matches
 * no edge of BOLT's own CFG, so only known edges are written. */
#include "export/bolt.h"

#include <inttypes.h>
#include <math.h>

#include "binary/elf/local_symbols.h"
#include "inference/records/mispredictions.h"
#include "util/text/text.h"

#define UNKNOWN_LOCATION "0 [unknown] 0 "

struct bolt_writer {
    FILE *output;
    const struct symbols *symbols;
    uint32_t *local_numbers; /* For each symbol, the N of BOLT's "name/N", or 0. */
    const struct mispredictions *mispredictions;
    double scale;
    bool is_preaggregated;
};

static void write_location(const struct bolt_writer *writer, uint64_t address)
{
    const struct symbol *symbol = symbols_find(writer->symbols, address);
    if (symbol->is_from_dwarf) {
        fputs(UNKNOWN_LOCATION, writer->output);
        return;
    }
    AUTO_FREE char *name = text_make_printable(symbol->name);
    fputs("1 ", writer->output);
    for (const char *next = name; *next; next++) {
        if (*next == ' ' || *next == '\\')
            fputc('\\', writer->output);
        fputc(*next, writer->output);
    }
    uint32_t number = writer->local_numbers[symbol - writer->symbols->items];
    if (number)
        fprintf(writer->output, "/%u", number);
    fprintf(writer->output, " %" PRIx64 " ", address - symbol->address);
}

/* `from` is NULL for a branch from another binary. */
static void write_branch(const struct bolt_writer *writer, const uint64_t *from, uint64_t to, double count)
{
    if (count <= 0)
        return;
    uint64_t scaled_count = execution_count_apply_scale(count, writer->scale);
    uint64_t mispredicted_count =
        from ? llround(scaled_count * mispredictions_get_rate(writer->mispredictions, *from, to)) : 0;
    if (writer->is_preaggregated) {
        fprintf(writer->output, "B %" PRIx64 " %" PRIx64 " %" PRIu64 " %" PRIu64 "\n", from ? *from : 0, to,
                scaled_count, mispredicted_count);
        return;
    }
    if (from)
        write_location(writer, *from);
    else
        fputs(UNKNOWN_LOCATION, writer->output);
    write_location(writer, to);
    fprintf(writer->output, "%" PRIu64 " %" PRIu64 "\n", mispredicted_count, scaled_count);
}

static void write_edge(const struct bolt_writer *writer, const struct function_counts *function,
                       const struct execution_edge_count *edge)
{
    const struct execution_instruction_count *from = &function->instructions.items[edge->from];
    const struct execution_instruction_count *to = &function->instructions.items[edge->to];
    /* Inference leaves small residual counts on the edges of blocks whose count is 0. */
    if (from->count > 0 && to->count > 0)
        write_branch(writer, &from->address, to->address, edge->count);
}

static void write_branches(const struct bolt_writer *writer, const struct execution_counts *counts)
{
    AUTO_FREE double *call_counts = xcalloc(writer->symbols->count, sizeof(*call_counts));
    ARRAY_FOR_EACH (function, counts->functions) {
        ARRAY_FOR_EACH (edge, function->edges)
            write_edge(writer, function, edge);
        ARRAY_FOR_EACH (edge, function->table_jumps)
            write_edge(writer, function, edge);
        ARRAY_FOR_EACH (call, function->calls) {
            write_branch(writer, &call->site, call->callee->address, call->count);
            call_counts[call->callee - writer->symbols->items] += call->count;
        }
    }
    /* BOLT sums the records that enter a function, so calls from other binaries need a record too. */
    ARRAY_FOR_EACH (function, counts->functions) {
        double external_count = function->entry_count - call_counts[function->symbol - writer->symbols->items];
        write_branch(writer, NULL, function->symbol->address, external_count);
    }
}

/* For the event "instructions", BOLT gives a block the mean count of its instructions. */
static void write_samples(const struct bolt_writer *writer, const struct execution_counts *counts)
{
    fputs("no_lbr instructions:\n", writer->output);
    ARRAY_FOR_EACH (function, counts->functions)
        ARRAY_FOR_EACH (instruction, function->instructions)
            if (instruction->count > 0) {
                write_location(writer, instruction->address);
                fprintf(writer->output, "%" PRIu64 "\n",
                        execution_count_apply_scale(instruction->count, writer->scale));
            }
}

struct error *bolt_write(const struct export_code_profile *profile, FILE *output)
{
    const struct symbols *symbols = profile->observed->symbols;
    AUTO_FREE uint32_t *local_numbers = local_symbols_assign_numbers(symbols);
    CLEANUP(mispredictions_deinit) struct mispredictions mispredictions;
    mispredictions_init(&mispredictions, profile->observed);
    struct bolt_writer writer = {output, symbols, local_numbers, &mispredictions,
                                 .scale = execution_counts_choose_scale(profile->counts)};
    if (profile->counts->traced)
        write_branches(&writer, profile->counts);
    else
        write_samples(&writer, profile->counts);
    return NULL;
}

/* When it translates addresses, BOLT omits each block without outgoing records, such as one that returns, and stale
 * matching then loses the edges into it. A record from another binary gives a block a count, which keeps it. */
static void write_block_counts(const struct bolt_writer *writer, const struct execution_counts *counts)
{
    ARRAY_FOR_EACH (function, counts->functions)
        ARRAY_FOR_EACH (instruction, function->instructions)
            if (instruction->starts_block && instruction->address != function->symbol->address)
                write_branch(writer, NULL, instruction->address, instruction->count);
}

void bolt_write_preaggregated(const struct export_code_profile *profile, bool is_translated, FILE *output)
{
    CLEANUP(mispredictions_deinit) struct mispredictions mispredictions;
    mispredictions_init(&mispredictions, profile->observed);
    struct bolt_writer writer = {output, profile->observed->symbols, .mispredictions = &mispredictions,
                                 .scale = execution_counts_choose_scale(profile->counts), .is_preaggregated = true};
    write_branches(&writer, profile->counts);
    if (is_translated)
        write_block_counts(&writer, profile->counts);
}
