/* Writes GCC's AutoFDO (gcov) profile. docs/formats.md gives the layout of each version. */
#include "export/formats.h"
#include "pgo/match/gcov_format.h"

enum {
    WORKING_SET_ROWS = 128,
    INDIRECT_CALL_HISTOGRAM = 7,
    CUTOFF_SCALE = 1000000,
};

struct gcov_writer {
    FILE *output;
    unsigned version;
    struct string_table names;
    ARRAY(uint64_t) counts; /* The count of every body sample record. */
    uint64_t total, max_head_count;
};

/* Native byte order, which GCC detects from the magic number. */
static void write_word(const struct gcov_writer *writer, uint32_t word)
{
    fwrite_unlocked(&word, sizeof(word), 1, writer->output);
}

static void write_count(const struct gcov_writer *writer, uint64_t count)
{
    write_word(writer, count);
    write_word(writer, count >> 32);
}

/* GCC ignores the section length after the tag. */
static void write_tag(const struct gcov_writer *writer, uint32_t tag)
{
    write_word(writer, tag);
    write_word(writer, 0);
}

static void write_location(const struct gcov_writer *writer, struct source_location location)
{
    write_word(writer, location.offset << 16 | (location.discriminator & UINT16_MAX));
}

static void collect_names_and_counts(struct gcov_writer *writer, const struct source_function *function)
{
    string_table_intern(&writer->names, function->name);
    if (function->head > writer->max_head_count)
        writer->max_head_count = function->head;
    ARRAY_FOR_EACH (line, function->lines) {
        ARRAY_PUSH(writer->counts, line->count);
        writer->total += line->count;
        ARRAY_FOR_EACH (target, line->targets)
            string_table_intern(&writer->names, target->name);
    }
    ARRAY_FOR_EACH (call, function->inlined)
        collect_names_and_counts(writer, *call);
}

static int compare_counts(const void *left, const void *right)
{
    return COMPARE(*(const uint64_t *)right, *(const uint64_t *)left);
}

/* The detailed summary: for each cutoff, the minimum of the largest counts that sum to that fraction of the total. GCC
 * derives its hot threshold from it. */
static void write_summary(struct gcov_writer *writer, size_t function_count)
{
    static const uint32_t cutoffs[] = {10000,  100000, 200000, 300000, 400000, 500000, 600000, 700000,
                                       800000, 900000, 950000, 990000, 999000, 999900, 999990, 999999};
    ARRAY_SORT(writer->counts, compare_counts);
    const uint64_t *counts = writer->counts.items;
    write_word(writer, GCOV_TAG_SUMMARY);
    write_count(writer, writer->total);
    write_count(writer, counts[0]);
    write_count(writer, writer->max_head_count);
    write_count(writer, writer->counts.count);
    write_count(writer, function_count);
    write_count(writer, ARRAY_SIZE(cutoffs));
    uint64_t sum = counts[0];
    for (size_t row = 0, used_count = 1; row < ARRAY_SIZE(cutoffs); row++) {
        while (sum < writer->total / CUTOFF_SCALE * cutoffs[row])
            sum += counts[used_count++];
        write_word(writer, cutoffs[row]);
        write_count(writer, counts[used_count - 1]);
        write_count(writer, used_count);
    }
}

static void write_name(const struct gcov_writer *writer, const char *name)
{
    size_t length = strlen(name), words = length / 4 + 1;
    write_word(writer, writer->version == 1 ? words : length + 1);
    fputs(name, writer->output);
    fwrite((char[4]){0}, 1, writer->version == 1 ? 4 * words - length : 1, writer->output);
    if (writer->version >= 3)
        write_word(writer, UINT32_MAX); /* No source file index, so a function of any file matches. */
}

static void write_names(const struct gcov_writer *writer)
{
    write_tag(writer, GCOV_TAG_NAMES);
    if (writer->version >= 3)
        write_word(writer, 0); /* The number of source files. */
    write_word(writer, writer->names.count);
    ARRAY_FOR_EACH (name, writer->names)
        write_name(writer, *name);
}

static void write_instance(struct gcov_writer *writer, const struct source_function *function)
{
    write_word(writer, string_table_intern(&writer->names, function->name));
    write_word(writer, function->lines.count);
    write_word(writer, function->inlined.count);
    ARRAY_FOR_EACH (line, function->lines) {
        write_location(writer, line->location);
        write_word(writer, line->targets.count);
        write_count(writer, line->count);
        ARRAY_FOR_EACH (target, line->targets) {
            write_word(writer, INDIRECT_CALL_HISTOGRAM);
            write_count(writer, string_table_intern(&writer->names, target->name));
            write_count(writer, target->count);
        }
    }
    ARRAY_FOR_EACH (call, function->inlined) {
        write_location(writer, (*call)->call_site);
        write_instance(writer, *call);
    }
}

static void write_functions(struct gcov_writer *writer, const struct source_profile *profile)
{
    write_tag(writer, GCOV_TAG_FUNCTIONS);
    write_word(writer, profile->functions.count);
    ARRAY_FOR_EACH (function, profile->functions) {
        write_count(writer, (*function)->head ?: 1); /* GCC 12 scales all of a function's counts to its head. */
        if (writer->version >= 3)
            write_count(writer, 0); /* The first-execution timestamp is unknown. */
        write_instance(writer, *function);
    }
}

/* The module and working set tables are empty. Only old GCC releases read the working set. */
static void write_trailer(const struct gcov_writer *writer)
{
    write_tag(writer, GCOV_TAG_MODULES);
    write_word(writer, 0);
    write_tag(writer, GCOV_TAG_WORKING_SET);
    for (unsigned row = 0; row < WORKING_SET_ROWS; row++) {
        write_word(writer, 0);
        write_count(writer, 0);
    }
}

void gcc_write(const struct source_profile *profile, FILE *output)
{
    struct gcov_writer writer = {.output = output, .version = profile->dialect.gcov_version};
    string_table_intern(&writer.names, ""); /* GCC takes index 0 for "no name". */
    ARRAY_FOR_EACH (function, profile->functions)
        collect_names_and_counts(&writer, *function);
    string_table_intern(&writer.names, profile->header); /* The format has no comments, but a name may be unused. */
    write_word(&writer, GCOV_MAGIC);
    write_word(&writer, writer.version);
    write_word(&writer, 0);
    if (writer.version >= 3)
        write_summary(&writer, profile->functions.count);
    write_names(&writer);
    write_functions(&writer, profile);
    write_trailer(&writer);
    string_table_deinit(&writer.names);
    free(writer.counts.items);
}
