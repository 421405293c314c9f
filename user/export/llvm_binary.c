/* Writes LLVM's extensible binary sample profile. docs/formats.md gives the layout. */
#include "export/formats.h"
#include "pgo/llvm/binary_format.h"

#define CUTOFF_SCALE 1000000

/* LLVM's percentiles of the total count, from which it derives the thresholds of hot and cold code. */
static const uint32_t cutoffs[] = {10000,  100000, 200000, 300000, 400000, 500000, 600000, 700000,
                                   800000, 900000, 950000, 990000, 999000, 999900, 999990, 999999};

struct section {
    enum llvm_section_type type;
    uint64_t flags;
    ARRAY(uint8_t) bytes;
};

struct binary_writer {
    const struct source_profile *profile;
    struct string_table names; /* In the order of their first use. */
    ARRAY(uint64_t) line_counts;
    uint32_t attributes; /* The union of those of all functions. */
    struct section summary, name_table, offsets, functions, symbol_list, metadata;
};

static void write_number(struct section *section, uint64_t number)
{
    for (; number > 0x7f; number >>= 7)
        ARRAY_PUSH(section->bytes, number | 0x80);
    ARRAY_PUSH(section->bytes, number);
}

static void write_word(struct section *section, uint64_t word)
{
    for (size_t i = 0; i < sizeof(word); i++)
        ARRAY_PUSH(section->bytes, word >> 8 * i);
}

static void write_bytes(struct section *section, const char *bytes, size_t size)
{
    ARRAY_RESERVE(section->bytes, section->bytes.count + size);
    memcpy(section->bytes.items + section->bytes.count, bytes, size);
    section->bytes.count += size;
}

static void write_strings(struct section *section, char *const *strings, size_t count)
{
    for (size_t i = 0; i < count; i++)
        write_bytes(section, strings[i], strlen(strings[i]) + 1);
}

static void write_name(struct binary_writer *writer, struct section *section, const char *name)
{
    write_number(section, string_table_intern(&writer->names, name));
}

static void write_location(struct section *section, struct source_location location)
{
    write_number(section, location.offset);
    write_number(section, location.discriminator);
}

/* Only the IR loader reads call targets, and it adds all copies, so the first copy has them all. */
static void write_line(struct binary_writer *writer, const struct source_profile_line *line)
{
    struct section *section = &writer->functions;
    for (size_t i = 0; i < (line->copy_count ?: 1); i++) {
        struct source_profile_copy copy = {line->location.discriminator, line->count};
        if (line->copy_count)
            copy = writer->profile->copies.items[line->first_copy + i];
        write_location(section, (struct source_location){line->location.offset, copy.discriminator});
        write_number(section, copy.count);
        size_t target_count = i == 0 ? line->targets.count : 0;
        write_number(section, target_count);
        for (size_t target = 0; target < target_count; target++) {
            write_name(writer, section, line->targets.items[target].name);
            write_number(section, line->targets.items[target].count);
        }
    }
    ARRAY_PUSH(writer->line_counts, line->count);
}

static void write_body(struct binary_writer *writer, const struct source_function *function)
{
    struct section *section = &writer->functions;
    writer->attributes |= function->attributes;
    write_name(writer, section, function->name);
    write_number(section, function->total);
    size_t record_count = 0;
    ARRAY_FOR_EACH (line, function->lines)
        record_count += line->copy_count ?: 1;
    write_number(section, record_count);
    ARRAY_FOR_EACH (line, function->lines)
        write_line(writer, line);
    write_number(section, function->inlined.count);
    ARRAY_FOR_EACH (call, function->inlined) {
        write_location(section, (*call)->call_site);
        write_body(writer, *call);
    }
}

static void write_metadata(struct binary_writer *writer, const struct source_function *function)
{
    struct section *section = &writer->metadata;
    write_name(writer, section, function->name);
    if (section->flags & LLVM_METADATA_HAS_CHECKSUMS)
        write_number(section, function->checksum);
    if (section->flags & LLVM_METADATA_HAS_ATTRIBUTES)
        write_number(section, function->attributes);
    write_number(section, function->inlined.count);
    ARRAY_FOR_EACH (call, function->inlined) {
        write_location(section, (*call)->call_site);
        write_metadata(writer, *call);
    }
}

static void write_functions(struct binary_writer *writer)
{
    const struct source_profile *profile = writer->profile;
    write_number(&writer->offsets, profile->functions.count);
    ARRAY_FOR_EACH (function, profile->functions) {
        write_name(writer, &writer->offsets, (*function)->name);
        write_number(&writer->offsets, writer->functions.bytes.count);
        write_number(&writer->functions, (*function)->head);
        write_body(writer, *function);
    }
    writer->metadata.flags = (profile->dialect.has_probes ? LLVM_METADATA_HAS_CHECKSUMS : 0) |
                             (writer->attributes ? LLVM_METADATA_HAS_ATTRIBUTES : 0);
    for (size_t i = 0; writer->metadata.flags && i < profile->functions.count; i++)
        write_metadata(writer, profile->functions.items[i]);
}

/* For each cutoff: the smallest count among the hottest lines that make up that share of `total`, and their number. */
static void write_cutoffs(struct binary_writer *writer, uint64_t total)
{
    const uint64_t *counts = writer->line_counts.items;
    size_t remaining = writer->line_counts.count;
    uint64_t sum = 0, min_count = 0;
    write_number(&writer->summary, ARRAY_SIZE(cutoffs));
    for (size_t i = 0; i < ARRAY_SIZE(cutoffs); i++) {
        uint64_t required = total / CUTOFF_SCALE * cutoffs[i] + total % CUTOFF_SCALE * cutoffs[i] / CUTOFF_SCALE;
        while (remaining && (sum < required || counts[remaining - 1] == min_count))
            sum += min_count = counts[--remaining];
        write_number(&writer->summary, cutoffs[i]);
        write_number(&writer->summary, min_count);
        write_number(&writer->summary, writer->line_counts.count - remaining);
    }
}

/* A line counts once, however many copies it has, so the thresholds are those that clang computes from the text. */
static void write_summary(struct binary_writer *writer)
{
    struct section *section = &writer->summary;
    section->flags = (writer->profile->copies.count ? LLVM_SUMMARY_IS_FLOW_SENSITIVE : 0) |
                     (writer->attributes & SOURCE_ATTRIBUTE_SHOULD_BE_INLINED ? LLVM_SUMMARY_IS_PREINLINED : 0);
    ARRAY_SORT(writer->line_counts, compare_uint64);
    uint64_t total = 0, max_count = 0, max_head = 0;
    ARRAY_FOR_EACH (count, writer->line_counts)
        total += max_count = *count;
    ARRAY_FOR_EACH (function, writer->profile->functions)
        max_head = (*function)->head > max_head ? (*function)->head : max_head;
    const uint64_t fields[] = {total, max_count, max_head, writer->line_counts.count, writer->profile->functions.count};
    for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
        write_number(section, fields[i]);
    write_cutoffs(writer, total);
}

static void write_symbol_list(struct binary_writer *writer)
{
    AUTO_ARRAY(char *, names);
    ARRAY_FOR_EACH (name, *writer->profile->symbols)
        ARRAY_PUSH(names, *name);
    ARRAY_SORT(names, compare_strings);
    write_strings(&writer->symbol_list, names.items, names.count);
}

/* Frees the bytes of `section`. */
static void flush_section(struct section *section, FILE *output)
{
    if (section->bytes.count)
        fwrite(section->bytes.items, 1, section->bytes.count, output);
    free(section->bytes.items);
}

/* LLVM reads the sections in the order of the table, and each needs those before it. */
static void write_file(struct binary_writer *writer, FILE *output)
{
    struct section header = {0}, *sections[] = {&writer->summary,   &writer->name_table,  &writer->offsets,
                                                &writer->functions, &writer->symbol_list, &writer->metadata};
    write_bytes(&header, LLVM_BINARY_MAGIC, strlen(LLVM_BINARY_MAGIC));
    write_number(&header, LLVM_BINARY_VERSION);
    write_word(&header, ARRAY_SIZE(sections));
    uint64_t offset = header.bytes.count + ARRAY_SIZE(sections) * LLVM_SECTION_HEADER_SIZE;
    for (size_t i = 0; i < ARRAY_SIZE(sections); offset += sections[i++]->bytes.count) {
        write_word(&header, sections[i]->type);
        write_word(&header, sections[i]->flags);
        write_word(&header, offset);
        write_word(&header, sections[i]->bytes.count);
    }
    flush_section(&header, output);
    for (size_t i = 0; i < ARRAY_SIZE(sections); i++)
        flush_section(sections[i], output);
}

void llvm_binary_write(const struct source_profile *profile, FILE *output)
{
    struct binary_writer writer = {
        profile,
        .summary.type = LLVM_SECTION_SUMMARY,
        /* clang keeps the suffixes of -funique-internal-linkage-names for every text profile, too. */
        .name_table = {LLVM_SECTION_NAMES, .flags = LLVM_NAMES_HAVE_UNIQUE_SUFFIXES},
        .offsets.type = LLVM_SECTION_OFFSETS,
        .functions.type = LLVM_SECTION_FUNCTIONS,
        .symbol_list.type = LLVM_SECTION_SYMBOL_LIST,
        .metadata.type = LLVM_SECTION_METADATA,
    };
    write_functions(&writer);
    write_summary(&writer);
    write_symbol_list(&writer);
    write_number(&writer.name_table, writer.names.count);
    write_strings(&writer.name_table, writer.names.items, writer.names.count);
    write_file(&writer, output);
    string_table_deinit(&writer.names);
    free(writer.line_counts.items);
}
