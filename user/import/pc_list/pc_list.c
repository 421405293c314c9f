#include "import/pc_list/pc_list.h"

#include <inttypes.h>

#include "binary/elf/symbols.h"
#include "binary/file_search.h"
#include "import/pc_list/columns.h"
#include "import/pc_list/debugger_log.h"
#include "import/pc_list/gmon_reader.h"
#include "util/clock.h"
#include "util/file.h"
#include "util/log.h"
#include "util/process/reply.h"

#define NO_CALLER UINT64_MAX
#define BATCH_SIZE 512

struct listed_sample {
    uint64_t pc, caller;

    uint64_t count;
};

struct pc_list {
    struct line_reader *lines;
    const struct pc_list_request *request;
    struct elf_summary image;
    struct columns columns;
    struct debugger_log *log;
    struct hash_table *samples;
    struct listed_sample batch[BATCH_SIZE];
    size_t batch_count;
    uint64_t frequency; /* 0 if unknown. */
    uint64_t max_sample_count;
    uint64_t sample_count, no_address_count, outside_count, callers_outside_count;
};

static struct error *create_cell_error(const struct pc_list *list, struct cell cell, const char *expected)
{
    return line_reader_create_error(list->lines, list->lines->number,
                                    "'%.*s' is not %s; correct the line, or put # before it", CELL_QUOTE(cell),
                                    expected);
}

/* Whether a CSV cell among the first `count` of `cells` was empty. */
static bool has_empty_cell(const struct cells *cells, size_t count)
{
    const char *start = cells->items->text;
    size_t length = cells->items[count - 1].text - start;
    return memmem(start, length, ",,", 2) || memmem(start, length, ";;", 2);
}

/* Skipped last columns may be empty, and any row may end in names. An empty cell before them, or a separator within a
 * count, would shift the columns. */
static struct error *check_width(const struct pc_list *list, const struct cells *cells)
{
    size_t required_count = list->columns.count;
    while (list->columns.items[required_count - 1] == COLUMN_SKIP)
        required_count--;
    if (cells->count > list->columns.count) {
        struct cell next = cells->items[required_count];
        bool may_be_thousands = next.length == strlen("000") && cell_parse_decimal(next, &(uint64_t){0}) &&
                                list->columns.items[required_count - 1] == COLUMN_COUNT;
        if (cell_is_name(next) || (required_count < list->columns.count && !may_be_thousands))
            return NULL;
    } else if (cells->count == list->columns.count ||
               (cells->count >= required_count && !has_empty_cell(cells, required_count))) {
        return NULL;
    }
    AUTO_FREE char *columns = columns_describe(&list->columns);
    return line_reader_create_error(
        list->lines, list->lines->number,
        "the line has %zu %s where the list has %zu (%s, from line %" PRIu64 "); correct the line, or put # before it",
        cells->count, cells->count == 1 ? "cell" : "cells", list->columns.count, columns, list->columns.first_line);
}

static struct error *parse_row(const struct pc_list *list, const struct cells *cells, struct listed_sample *sample)
{
    TRY(check_width(list, cells));
    for (size_t i = 0; i < list->columns.count && i < cells->count; i++) {
        struct cell cell = cells->items[i];
        enum columns_role column = list->columns.items[i];
        if ((column == COLUMN_PC && !cell_parse_address(cell, &sample->pc)) ||
            (column == COLUMN_CALLER && !cell_parse_address(cell, &sample->caller)))
            return create_cell_error(list, cell, "a hexadecimal address");
        if (column == COLUMN_COUNT && !cell_parse_count(cell, &sample->count))
            return create_cell_error(list, cell, "a count in plain decimal digits");
    }
    return NULL;
}

/* Hash table lookups miss the CPU cache. In a batch, the misses overlap. */
static void flush_batch(struct pc_list *list)
{
    for (const struct listed_sample *sample = list->batch; sample < list->batch + list->batch_count; sample++)
        ((struct listed_sample *)hash_table_upsert(list->samples, sample))->count += sample->count;
    list->batch_count = 0;
}

static struct error *add_sample(struct pc_list *list, struct listed_sample sample)
{
    bool has_caller = sample.caller != NO_CALLER;
    if (__builtin_add_overflow(list->sample_count, sample.count, &list->sample_count) ||
        list->sample_count > list->max_sample_count)
        return line_reader_create_error(
            list->lines, list->lines->number,
            "the sum of the counts overflows; if this column holds none, skip it with --columns");
    uint64_t mask = list->image.machine == EM_ARM ? ~UINT64_C(1) : UINT64_MAX; /* The Thumb bit. */
    sample.pc &= mask;
    if (!elf_summary_contains_address(&list->image, sample.pc)) {
        list->outside_count += sample.count;
        return NULL;
    }
    /* A return address may lie just past the end of the code. */
    sample.caller &= mask;
    if (!has_caller || !(elf_summary_contains_address(&list->image, sample.caller) ||
                         elf_summary_contains_address(&list->image, sample.caller - 1))) {
        list->callers_outside_count += has_caller ? sample.count : 0;
        sample.caller = NO_CALLER;
    }
    if (sample.count)
        list->batch[list->batch_count++] = sample;
    if (list->batch_count == BATCH_SIZE)
        flush_batch(list);
    return NULL;
}

static struct error *add_row(struct pc_list *list, const char *line)
{
    struct cells cells;
    cells_split(line, SPACES_SEPARATE, &cells);
    if (!cells.count)
        return NULL;
    struct listed_sample sample = {.caller = NO_CALLER, .count = 1};
    bool is_title = list->lines->number < list->columns.first_line;
    AUTO_ERROR struct error *error = is_title ? NULL : parse_row(list, &cells, &sample);
    bool may_be_total = error || !elf_summary_contains_address(&list->image, sample.pc);
    if (!is_title && !(may_be_total && cells_is_total(&cells)))
        return error ? TAKE(error) : add_sample(list, sample);
    log_message("%s: line %" PRIu64 " is taken as a %s: %.60s", list->lines->name, list->lines->number,
                is_title ? "title" : "total", line);
    return NULL;
}

static struct error *add_log_line(struct pc_list *list, const char *line)
{
    struct listed_sample sample = {.caller = NO_CALLER, .count = 1};
    enum debugger_log_match match = debugger_log_match_line(list->log, line, &sample.pc);
    if (match == DEBUGGER_LOG_MALFORMED)
        return line_reader_create_error(list->lines, list->lines->number,
                                        "'%.60s' has a malformed address; correct or delete the line", line);
    list->no_address_count += match == DEBUGGER_LOG_NO_ADDRESS;
    return match == DEBUGGER_LOG_SAMPLE ? add_sample(list, sample) : NULL;
}

static struct error *add_lines(struct pc_list *list, struct error *(*add_line)(struct pc_list *, const char *))
{
    for (;;) {
        char *line;
        TRY(line_reader_read_line(list->lines, &line));
        if (!line)
            return NULL;
        TRY(add_line(list, line));
    }
}

static struct error *read_table(struct pc_list *list)
{
    TRY(columns_init(&list->columns, list->lines, list->request->columns, list->request->pairs, &list->image));
    AUTO_FREE char *columns = columns_describe(&list->columns);
    if (!list->request->columns && list->columns.count > 1)
        log_message("%s: read as --columns %s", list->lines->name, columns);
    return add_lines(list, add_row);
}

static struct error *read_log(struct pc_list *list)
{
    TRY(add_lines(list, add_log_line));
    log_message("%s: read as a debugger's log: %" PRIu64 " of its %" PRIu64 " lines are %s", list->lines->name,
                list->sample_count + list->no_address_count, list->lines->number, debugger_log_describe(list->log));
    if (list->no_address_count)
        log_message("%s: gdb prints no address at the start of a source line, which skews the profile; log `print/x "
                    "$pc` at each stop",
                    list->lines->name);
    return NULL;
}

static struct error *add_bin(void *list, uint64_t pc, uint64_t count)
{
    return add_sample(list, (struct listed_sample){pc, NO_CALLER, count});
}

static struct error *read_gmon(struct pc_list *list)
{
    if (list->request->columns || list->request->pairs)
        return error_usage("%s is a gmon file; --pairs and --columns are for lists", list->lines->name);
    bool is_x86 = list->image.machine == EM_X86_64 || list->image.machine == EM_386;
    uint64_t frequency;
    TRY(gmon_reader_read(list->lines, &(struct gmon_visitor){add_bin, list, is_x86 ? 1 : 2}, &frequency));
    list->frequency = list->frequency ?: frequency;
    return NULL;
}

static struct error *read_samples(struct pc_list *list)
{
    if (gmon_reader_recognize(list->lines))
        return read_gmon(list);
    if (!list->request->columns && !list->request->pairs)
        debugger_log_init(list->log, list->lines, &list->image);
    return list->log->form ? read_log(list) : read_table(list);
}

/* A worker's job. Replies whether any caller is not the start address of a function. */
static struct error *find_return_address(void *argument, FILE *output)
{
    const struct pc_list *list = argument;
    CLEANUP(elf_file_deinit) struct elf_file file = {0};
    TRY(elf_file_init(&file, list->request->descriptor));
    CLEANUP(symbols_deinit) struct symbols symbols;
    symbols_init(&symbols, &file, NULL, NULL);
    uint8_t found = false;
    HASH_TABLE_FOR_EACH (struct listed_sample, sample, *list->samples) {
        const struct symbol *symbol = symbols_find(&symbols, sample->caller);
        found |= sample->caller != NO_CALLER && (!symbol || symbol->address != sample->caller);
    }
    reply_write(output, &found, sizeof(found));
    return NULL;
}

/* Some tracers list the start address of the caller, where subtracting 1 would give another function. */
static struct error *detect_return_addresses(struct pc_list *list, bool *has_return_addresses)
{
    *has_return_addresses = false;
    HASH_TABLE_FOR_EACH (struct listed_sample, sample, *list->samples)
        *has_return_addresses |= sample->caller != NO_CALLER;
    if (!*has_return_addresses)
        return NULL;
    CLEANUP(reply_deinit) struct reply reply = {0};
    TRY(reply_run_job(
        &reply, &(struct worker_job){find_return_address, list, list->request->descriptor, .sandbox = SANDBOX_PARSER}));
    uint8_t found;
    reply_read_value(&reply, &found, sizeof(found));
    *has_return_addresses = found;
    return reply_check(&reply, true);
}

/* A worker's job. Fails unless the image or its debug file lies under --debug-dir. */
static struct error *find_debug_file(void *argument, FILE *output __attribute__((unused)))
{
    const struct pc_list *list = argument;
    struct file_search search = {list->image.build_id,
                                 lbasename(list->request->elf),
                                 list->request->descriptor,
                                 .debug_directories = list->request->debug_directories,
                                 .code_hash = list->image.code_hash,
                                 .skips_debuginfod = true};
    CLEANUP(file_search_result_deinit) struct file_search_result files;
    file_search_run(&search, &files);
    if (file_search_uses_directories(&files, search.debug_directories))
        return NULL;
    return error_create("--debug-dir had no effect on the search: no debug file of %s was taken from there",
                        list->request->elf);
}

static void report_unused_debug_directories(struct pc_list *list)
{
    if (!list->request->debug_directories.count)
        return;
    CLEANUP(reply_deinit) struct reply reply = {0};
    AUTO_ERROR struct error *error = reply_run_job(
        &reply, &(struct worker_job){find_debug_file, list, list->request->descriptor, .sandbox = SANDBOX_PARSER});
    if (error)
        log_message("%s", error->message);
}

static uint32_t add_image(const struct pc_list *list, struct recording *recording)
{
    const char *path = list->request->elf;
    uint32_t binary = recording_add_elf(recording, list->image.build_id, list->image.code_hash, lbasename(path));
    recording_add_file_metadata(recording, binary, list->image.machine, list->image.soname,
                                file_get_mtime(list->request->descriptor));
    AUTO_FREE char *full_path = lrealpath(path);
    recording_add_path(recording, binary, full_path);
    return binary;
}

static uint64_t get_period(uint64_t frequency)
{
    return frequency ? SECOND / frequency : 1;
}

static void fill_recording(const struct pc_list *list, bool has_return_addresses, struct recording *recording)
{
    uint32_t binary = add_image(list, recording);
    uint64_t period = get_period(list->frequency);
    struct recording_sample sample = {
        .end = recording_intern(recording, "list"),
        .event = list->frequency ? recording_add_event(recording, "cpu-clock", EVENT_TIME, 0)
                                 : recording_add_event(recording, "pc", EVENT_CYCLES, 0),
    };
    HASH_TABLE_FOR_EACH (struct listed_sample, listed, *list->samples) {
        uint32_t caller = RECORDING_NONE;
        if (listed->caller != NO_CALLER) {
            uint64_t call = listed->caller - (has_return_addresses && listed->caller);
            caller = recording_add_stack(recording, caller, recording_add_location(recording, binary, call));
        }
        sample.stack = recording_add_stack(recording, caller, recording_add_location(recording, binary, listed->pc));
        sample.weight = (struct weight){listed->count, listed->count * period};
        recording_add_sample(recording, &sample);
    }
    recording->duration = list->frequency ? list->sample_count * period : 0;
    recording_add_counter(recording, "samples.taken", list->sample_count + list->no_address_count);
    if (list->no_address_count)
        recording_add_counter(recording, "lost.no_address", list->no_address_count);
    recording_add_counter(recording, "lost.outside_image", list->outside_count);
    recording_add_counter(recording, "import.callers_outside_image", list->callers_outside_count);
}

static struct error *create_no_samples_error(const struct pc_list *list)
{
    if (!list->sample_count)
        return error_create("%s holds no samples", list->lines->name);
    const struct elf_segment *first = list->image.segments, *last = first + list->image.segment_count - 1;
    return error_create("%s: all %" PRIu64 " samples lie outside the code of %s (0x%" PRIx64 " to 0x%" PRIx64
                        "); addresses must be hexadecimal, and as linked, without a load offset",
                        list->lines->name, list->sample_count, list->request->elf, first->address,
                        last->address + last->size);
}

struct error *pc_list_read(struct line_reader *lines, const struct pc_list_request *request,
                           struct recording *recording)
{
    if (!request->elf && gmon_reader_recognize(lines))
        return error_usage("%s is a gmon file, which needs --elf", lines->name);
    if (!request->elf)
        return error_usage("%s is not `perf script` text with symbols; a list of program counters needs --elf",
                           lines->name);
    CLEANUP(hash_table_deinit) struct hash_table samples = HASH_TABLE_OF(struct listed_sample, count);
    CLEANUP(debugger_log_deinit) struct debugger_log log = {0};
    struct pc_list list = {lines,
                           request,
                           .log = &log,
                           .samples = &samples,
                           .frequency = request->frequency,
                           .max_sample_count = INT64_MAX / get_period(request->frequency)};
    TRY(error_context(elf_summary_read(request->descriptor, &list.image), request->elf));
    if (!list.image.segment_count)
        return error_create("%s has no executable segment; pass the linked program", request->elf);
    TRY(read_samples(&list));
    flush_batch(&list);
    if (!samples.count)
        return create_no_samples_error(&list);
    bool has_return_addresses;
    TRY(error_context(detect_return_addresses(&list, &has_return_addresses), request->elf));
    fill_recording(&list, has_return_addresses, recording);
    report_unused_debug_directories(&list);
    return NULL;
}
