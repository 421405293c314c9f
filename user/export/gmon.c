/* Writes gprof's gmon.out: sample histograms and call arcs with estimated counts. Addresses are link-time addresses,
 * and integers have the width and byte order of the profiled binary. */
#include <inttypes.h>
#include <math.h>

#include "binary/elf/gprof_symbols.h"
#include "export/formats.h"
#include "recording/kernel/kernel_frames.h"
#include "util/clock.h"
#include "util/gmon_format.h"

enum {
    BIN_BYTES = 2,          /* gprof counts narrower bins twice. */
    MAX_GAP_BINS = 1 << 14, /* Within one record. gprof's run time is quadratic in the record count. */
    MAX_NAMED_FUNCTIONS = 5,
};

/* Only the ratios of call counts are estimated. These nominal speeds of stall-free code scale them. */
#define INSTRUCTIONS_PER_CYCLE 3.0
#define INSTRUCTIONS_PER_NANOSECOND 9.0
#define NOMINAL_PERIOD 1e5 /* For imported address lists, which have no period. */
#define MAX_CALLS 1e13     /* Hours of nothing but calls. */

struct histogram_bin {
    uint64_t index; /* The address divided by BIN_BYTES. */
    struct weight weight;
};

struct gmon_histogram {
    ARRAY(struct histogram_bin) bins;
    struct weight total;
};

struct gmon_writer {
    FILE *output;
    bool big_endian;
    unsigned address_bytes;
    uint32_t rate; /* Samples per second; 0 if the event does not measure time. */
};

static void write_integer(const struct gmon_writer *writer, uint64_t value, unsigned bytes)
{
    for (unsigned i = 0; i < bytes; i++)
        putc_unlocked((uint8_t)(value >> 8 * (writer->big_endian ? bytes - 1 - i : i)), writer->output);
}

DEFINE_COMPARATOR(compare_bins, struct histogram_bin, index)

static void build_histogram(struct gmon_histogram *histogram, const struct inference_input *observed)
{
    const struct recording *recording = observed->recording;
    CLEANUP(hash_table_deinit) struct hash_table bins = HASH_TABLE_OF(struct histogram_bin, weight);
    HASH_TABLE_FOR_EACH (struct recording_sample, sample, recording->samples) {
        const struct recording_location *location = kernel_frames_get_leaf_for(recording, sample, observed->binary);
        if (sample->event != observed->event || !location || location->binary != observed->binary)
            continue;
        struct histogram_bin *bin = hash_table_upsert(&bins, &(uint64_t){location->address / BIN_BYTES});
        weight_add(&bin->weight, sample->weight);
        weight_add(&histogram->total, sample->weight);
    }
    HASH_TABLE_FOR_EACH (struct histogram_bin, bin, bins)
        ARRAY_PUSH(histogram->bins, *bin);
    ARRAY_SORT(histogram->bins, compare_bins);
}

/* A file has one sampling rate, so the counts are redistributed in proportion to periods, preserving their sum. */
static void normalize_counts(struct gmon_histogram *histogram)
{
    unsigned __int128 period = 0;
    uint64_t assigned_count = 0;
    ARRAY_FOR_EACH (bin, histogram->bins) {
        period += bin->weight.period;
        uint64_t cumulative_count = period * histogram->total.count / histogram->total.period;
        bin->weight.count = cumulative_count - assigned_count;
        assigned_count = cumulative_count;
    }
}

/* Writes one histogram record, and subtracts the written counts from the bins `first` to `last`. */
static void write_record(const struct gmon_writer *writer, struct histogram_bin *first,
                         const struct histogram_bin *last)
{
    char dimension[GMON_DIMENSION_BYTES] = "samples";
    if (writer->rate)
        strcpy(dimension, "seconds");
    write_integer(writer, GMON_TAG_TIME_HIST, 1);
    write_integer(writer, first->index * BIN_BYTES, writer->address_bytes);
    write_integer(writer, (last->index + 1) * BIN_BYTES, writer->address_bytes);
    write_integer(writer, last->index + 1 - first->index, 4);
    write_integer(writer, writer->rate ?: 1, 4);
    fwrite(dimension, 1, sizeof(dimension), writer->output);
    write_integer(writer, writer->rate ? 's' : '1', 1);
    for (uint64_t index = first->index; first <= last; index++) {
        uint64_t count = 0;
        if (index == first->index) {
            count = first->weight.count < UINT16_MAX ? first->weight.count : UINT16_MAX;
            first++->weight.count -= count;
        }
        write_integer(writer, count, 2);
    }
}

/* A bin that overflows gets records of its own, which gprof adds up. */
static bool can_share_record(const struct histogram_bin *bin, const struct histogram_bin *next)
{
    return next->index - bin->index <= MAX_GAP_BINS && bin->weight.count <= UINT16_MAX &&
           next->weight.count <= UINT16_MAX;
}

static struct error *write_histogram(const struct gmon_writer *writer, struct gmon_histogram *histogram)
{
    struct histogram_bin *end = histogram->bins.items + histogram->bins.count;
    for (struct histogram_bin *first = histogram->bins.items, *last; first < end; first = last + 1) {
        if (first->weight.count > INT32_MAX)
            return error_create("gprof cannot hold the %" PRIu64 " samples at 0x%" PRIx64
                                "; export the recording as pprof or callgrind",
                                first->weight.count, first->index * BIN_BYTES);
        for (last = first; last + 1 < end && can_share_record(last, last + 1);)
            last++;
        do
            write_record(writer, first, last);
        while (first->weight.count);
    }
    return NULL;
}

static void write_arc(const struct gmon_writer *writer, const struct execution_call_count *call, double scale)
{
    /* gprof ignores PLT stubs, and would attribute the call to the preceding function. */
    const struct symbol *callee = call->callee->forwards_to ?: call->callee;
    if (symbol_is_plt_stub(callee))
        return;
    for (uint64_t remaining = ceil(fmin(call->count * scale, MAX_CALLS)), part; remaining; remaining -= part) {
        part = remaining < UINT32_MAX ? remaining : UINT32_MAX;
        write_integer(writer, GMON_TAG_CG_ARC, 1);
        write_integer(writer, call->site, writer->address_bytes);
        write_integer(writer, callee->address, writer->address_bytes);
        write_integer(writer, part, 4);
    }
}

/* An execution count of 1 stands for the executions that give an average instruction one sample. */
static double get_calls_per_count(enum event_kind event, double period)
{
    if (period <= 1)
        return NOMINAL_PERIOD;
    if (event == EVENT_TIME)
        return period * INSTRUCTIONS_PER_NANOSECOND;
    return event == EVENT_CYCLES ? period * INSTRUCTIONS_PER_CYCLE : period;
}

struct function_samples {
    uint64_t count;
    const char *name;
};

DEFINE_COMPARATOR(compare_sample_counts, struct function_samples, count)

static void warn_about_unlisted_functions(const struct gmon_histogram *histogram, const struct symbols *symbols,
                                          struct profile_result *result)
{
    AUTO_FREE bool *is_listed = gprof_symbols_find_listed(symbols);
    AUTO_ARRAY(struct function_samples, unlisted);
    uint64_t total = 0;
    ARRAY_FOR_EACH (bin, histogram->bins) {
        const struct symbol *symbol =
            symbols_find(symbols, bin->index * BIN_BYTES + 1) ?: symbols_find(symbols, bin->index * BIN_BYTES);
        if (!symbol || symbol_is_plt_stub(symbol) || is_listed[symbol - symbols->items] || !bin->weight.count)
            continue;
        if (!unlisted.count || unlisted.items[unlisted.count - 1].name != symbol->name)
            ARRAY_PUSH(unlisted, (struct function_samples){0, symbol->name});
        unlisted.items[unlisted.count - 1].count += bin->weight.count;
        total += bin->weight.count;
    }
    if (!total)
        return;
    ARRAY_SORT(unlisted, compare_sample_counts);
    AUTO_FREE char *names = xstrdup("");
    for (size_t i = 0; i < unlisted.count && i < MAX_NAMED_FUNCTIONS; i++)
        names = reconcat(names, names, i ? ", " : "", unlisted.items[unlisted.count - 1 - i].name, NULL);
    profile_result_add_warning(
        result,
        "gprof may omit %s%s, with %" PRIu64 " of %" PRIu64 " samples: it drops the last "
        "code symbol, and adds a local one with a suffix such as .isra.0 to the function before it; use `bpfsampleprof "
        "report`, or export as callgrind",
        names, unlisted.count > MAX_NAMED_FUNCTIONS ? " and others" : "", total, histogram->total.count);
}

struct error *gmon_write(const struct export_code_profile *profile, struct profile_result *result, FILE *output)
{
    const struct inference_input *observed = profile->observed;
    AUTO_FREE struct gmon_histogram histogram = {0};
    build_histogram(&histogram, observed);
    if (!histogram.total.count)
        return error_create("the binary has no samples; record for longer, or while it is busy");
    if (histogram.total.period)
        normalize_counts(&histogram);
    warn_about_unlisted_functions(&histogram, observed->symbols, result);

    enum event_kind event = recording_get_event(observed->recording, observed->event)->kind;
    double period = fmax(1, (double)histogram.total.period / histogram.total.count);
    const unsigned char *identification = observed->file->header.e_ident;
    struct gmon_writer writer = {output, identification[EI_DATA] == ELFDATA2MSB,
                                 identification[EI_CLASS] == ELFCLASS64 ? 8 : 4,
                                 event == EVENT_TIME && period > 1 ? lround(SECOND / period) : 0};
    fputs(GMON_MAGIC, output);
    write_integer(&writer, GMON_VERSION, 4);
    fwrite((char[12]){0}, 1, 12, output);
    TRY(write_histogram(&writer, &histogram));
    ARRAY_FOR_EACH (function, profile->counts->functions)
        ARRAY_FOR_EACH (call, function->calls)
            write_arc(&writer, call, get_calls_per_count(event, period));
    return NULL;
}
