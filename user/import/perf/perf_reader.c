#include "import/perf/perf_reader.h"

#include <sys/param.h>

#include "recording/limits.h"
#include "util/log.h"
#include "util/text/ascii.h"

#define TRUNCATED_FRAME "is truncated within its file name"

enum {
    RECOGNITION_LINES = 20
};

/* The frame of one distinct line of a call chain, in the address space in which it was seen last. */
struct perf_chain_line {
    uint32_t frame, address_space;
};

struct perf_reader {
    struct line_reader *lines;
    const struct perf_source *source;
    struct perf_text *text;
    struct recording *recording;
    /* Most lines of call chains recur, so each is parsed once. */
    struct string_table chain_line_texts;
    ARRAY(struct perf_chain_line) chain_lines;
    uint64_t first_time, last_time;
    uint64_t sample_count, no_address_count, symbolic_branches_count, lost;
    bool has_header_fields; /* All samples have some, or none has. */
    bool has_headerless_chains, has_named_frames;
    uint64_t end_line;       /* Number of the last empty line or trailer that ended a sample, or 0. */
    bool is_in_command_line; /* The last comment was the `cmdline` of --header, whose arguments may contain newlines. */
    bool follows_warning_title;

    /* The sample that is being read. */
    struct perf_text_sample sample;
    bool is_open;
    bool is_indented;     /* Its frames begin with a tab. */
    bool has_bare_number; /* Its header is one unpadded number: an ID, or a count in llvm-profgen's aggregated text. */
};

static void reader_deinit(struct perf_reader *reader)
{
    string_table_deinit(&reader->chain_line_texts);
    free(reader->chain_lines.items);
    free(reader->sample.frames.items);
    free(reader->sample.branches.items);
}

static bool is_blank_line(const char *line)
{
    return !line[strspn(line, " \t")];
}

static bool is_indented_frame(char *line)
{
    return *line == '\t' && perf_line_get_frame_width(line);
}

static bool is_perf_line(char *line, bool has_elf)
{
    struct perf_header header;
    struct perf_frame frame;
    perf_header_parse(line, false, &header);
    if (header.record || header.branches ||
        (header.has_time && header.event.start && (header.command.start || header.period)) ||
        (*line == '\t' && perf_line_get_frame_width(line) == PERF_ADDRESS_WIDTH && strchr(" f", line[1])))
        return true;
    /* A frame with a DSO identifies the format even in a line that is no sample. */
    while (*line && !perf_line_get_frame_width(line)) {
        line += strspn(line, " \t");
        line += strcspn(line, " \t");
    }
    return perf_frame_parse(header.frame.start ?: line, &frame) &&
           (frame.has_file || (header.frame.start && *frame.symbol && !has_elf) ||
            (frame.has_offset && (header.is_frame_padded || header.has_time)));
}

bool perf_reader_recognize(const struct line_reader *lines, bool has_elf)
{
    CLEANUP(line_reader_deinit) struct line_reader preview = line_reader_peek(lines);
    for (size_t line_count = 0; line_count < RECOGNITION_LINES;) {
        char *line;
        AUTO_ERROR struct error *error = line_reader_read_line(&preview, &line);
        if (error || !line)
            return !has_elf && (error || !line_count); /* perf_reader_read() then reports the error. */
        if (*line == '#' || !*line)
            continue;
        if (is_perf_line(line, has_elf))
            return true;
        line_count++;
    }
    return false;
}

/* Without header fields, a call chain ends in an empty line or a trailer, and the empty header of the next follows. */
static bool detect_headerless_chains(const struct line_reader *lines)
{
    CLEANUP(line_reader_deinit) struct line_reader preview = line_reader_peek(lines);
    size_t separator_count = 0;
    for (bool follows_frame = false;;) {
        char *line;
        AUTO_ERROR struct error *error = line_reader_read_line(&preview, &line);
        if (error || !line)
            return false;
        if (is_blank_line(line) || (!separator_count && perf_line_is_trailer(line, false))) {
            separator_count++;
            continue;
        }
        bool is_frame = perf_line_get_frame_width(line);
        if (follows_frame && is_frame && separator_count == 2)
            return true;
        follows_frame |= is_frame;
        separator_count = 0;
    }
}

static struct error *create_syntax_error(const struct perf_reader *reader, const char *string, const char *message)
{
    return line_reader_create_error(reader->lines, reader->lines->number,
                                    "'%.60s' %s; correct the text, or pass perf.data itself to `import`",
                                    string + strspn(string, " \t"), message);
}

static void finish_sample(struct perf_reader *reader)
{
    struct perf_text_sample *sample = &reader->sample;
    reader->no_address_count += reader->is_open && !perf_text_add_sample(reader->text, sample, reader->recording);
    reader->is_open = reader->is_indented = sample->has_chain = false;
    sample->frames.count = sample->branches.count = 0;
}

static bool has_header_fields(const struct perf_header *header)
{
    return perf_header_has_label(header) || header->command.start || header->tid || header->period;
}

static void open_sample(struct perf_reader *reader, const struct perf_header *header)
{
    struct perf_text *text = reader->text;
    struct perf_text_sample *sample = &reader->sample;
    const char *event = perf_field_terminate(header->event);
    reader->sample_count++;
    reader->is_open = true;
    reader->has_header_fields = has_header_fields(header);
    sample->row =
        (struct recording_sample){.event = perf_event_table_add(&text->events, event),
                                  .command = recording_intern(reader->recording, perf_field_terminate(header->command)),
                                  .pid = header->pid,
                                  .tid = header->tid,
                                  .weight = {1, header->period ?: 1}};
    text->events.rows.items[sample->row.event].has_period |= header->period > 0;
    sample->address_space = perf_mappings_find_address_space(&text->mappings, &sample->row.pid, header->tid);
    sample->has_filtered_branches = string_table_find(&reader->source->filtered_events, event) != HASH_TABLE_NONE;
    if (header->has_time) {
        reader->first_time = MIN(reader->first_time, header->time);
        reader->last_time = MAX(reader->last_time, header->time);
    }
}

static bool follows_sample_end(const struct perf_reader *reader)
{
    return reader->end_line && reader->lines->number == reader->end_line + 1;
}

static struct error *add_chain_line(struct perf_reader *reader, char *line)
{
    struct perf_text_sample *sample = &reader->sample;
    if (!reader->is_open) {
        if (reader->has_header_fields || (reader->has_headerless_chains && follows_sample_end(reader)))
            return create_syntax_error(reader, line, "is a frame outside of any call chain");
        open_sample(reader, &(struct perf_header){0});
    }
    reader->is_indented = *line == '\t';
    uint32_t index = string_table_intern(&reader->chain_line_texts, line);
    if (index == reader->chain_lines.count) {
        struct perf_frame frame;
        perf_frame_parse(line, &frame);
        if (frame.is_truncated)
            return create_syntax_error(reader, line, TRUNCATED_FRAME);
        reader->has_named_frames |= *frame.symbol || frame.has_file;
        uint32_t added = perf_text_add_frame(reader->text, &frame, sample->address_space, true);
        ARRAY_PUSH(reader->chain_lines, (struct perf_chain_line){added, sample->address_space});
    }
    struct perf_chain_line *cached = &reader->chain_lines.items[index];
    if (cached->address_space != sample->address_space)
        *cached = (struct perf_chain_line){perf_text_relocate_frame(reader->text, cached->frame, sample->address_space),
                                           sample->address_space};
    /* If a call chain follows, the address in the header is a data address. */
    if (!sample->has_chain)
        sample->frames.count = 0;
    sample->has_chain = true;
    ARRAY_PUSH(sample->frames, cached->frame);
    return NULL;
}

static struct error *add_branches(struct perf_reader *reader, const struct perf_header *header)
{
    if (header->branches && reader->has_bare_number && reader->sample.address_space == PERF_ANY_ADDRESS_SPACE)
        return create_syntax_error(reader, header->branches, "follows a number that is no known thread's ID");
    reader->symbolic_branches_count += header->has_symbolic_branches;
    const char *malformed =
        header->branches ? perf_text_read_branches(reader->text, &reader->sample, header->branches) : NULL;
    return malformed ? create_syntax_error(reader, malformed, "is not a complete branch entry") : NULL;
}

static void add_record(struct perf_reader *reader, char *record)
{
    for (char *end = record + strlen(record); end > record && ascii_is_blank(end[-1]);)
        *--end = '\0';
    const char *lost = strncmp(record, "LOST", strlen("LOST")) == 0 ? strstr(record, "lost") : NULL;
    if (lost)
        reader->lost = saturating_add(reader->lost, strtoull(lost + strcspn(lost, "0123456789"), NULL, 10));
    perf_mappings_add_record(&reader->text->mappings, record);
}

/* A line without a time or a frame may be arbitrary text. Unless indented frames follow, it must have nothing but
 * header fields, and either an ID or a call chain, which may be empty. Such a header cannot
 * interrupt a call chain, or follow a sample with a time. */
static bool is_sample(const struct perf_reader *reader, const struct perf_header *header, bool has_indented_chain)
{
    if (reader->sample_count && has_header_fields(header) != reader->has_header_fields)
        return false;
    if (header->has_time || header->frame.start || has_indented_chain)
        return true;
    if (!header->has_only_fields || header->branches)
        return header->has_only_fields;
    if (header->tid && (header->event.start || !header->command.start))
        return true;
    char *next = reader->lines->next;
    size_t width = perf_line_get_frame_width(next);
    bool has_empty_chain = (*next == '\n' || *next == '\r') && (reader->chain_lines.count || header->event.start);
    return (width ? width != PERF_ADDRESS_WIDTH : has_empty_chain) && !reader->sample.has_chain && !reader->last_time;
}

static struct error *add_sample(struct perf_reader *reader, char *line, const struct perf_header *header,
                                bool has_indented_chain)
{
    if (!is_sample(reader, header, has_indented_chain))
        return reader->is_in_command_line && !reader->sample_count
                   ? NULL
                   : create_syntax_error(reader, line,
                                         "is not a sample of `perf script` with the field ip and perf's padding");
    if (!header->event.start && !header->branches && strstr(line, "DEFERRED CALLCHAIN ["))
        return create_syntax_error(reader, line, "is a part of an earlier sample, from --no-merge-callchains");
    if (header->frame.start && !header->is_frame_padded && header->tid && !header->pid && !header->period &&
        !header->has_time)
        return create_syntax_error(reader, line, "lacks perf's padding, so its number may be a thread ID or a period");
    finish_sample(reader);
    reader->has_bare_number = !line[strspn(line, "0123456789")];
    open_sample(reader, header);
    if (follows_sample_end(reader) && !reader->has_header_fields && !header->is_frame_padded && !header->branches)
        return create_syntax_error(reader, line, "has no indentation, so it may be a sample or a frame");
    TRY(add_branches(reader, header));
    struct perf_frame frame;
    if (header->frame.start) {
        *header->frame.end = '\0';
        perf_frame_parse(header->frame.start, &frame);
        if (frame.is_truncated)
            return create_syntax_error(reader, header->frame.start, TRUNCATED_FRAME);
        ARRAY_PUSH(reader->sample.frames,
                   perf_text_add_frame(reader->text, &frame, reader->sample.address_space, false));
    }
    return NULL;
}

/* Whether `line` is a frame of a call chain that has lost its tab, as pasted text does. A sample would have the header
 * fields of the previous one. */
static bool is_unindented_frame(const struct perf_reader *reader, char *line, const struct perf_header *header)
{
    size_t width = perf_header_has_label(header) || header->branches ? 0 : perf_line_get_frame_width(line);
    if (!width || header->frame.start > line + width || strcmp(line + width, " ") == 0)
        return false;
    if (!reader->is_open)
        return reader->has_headerless_chains;
    return !reader->is_indented && !reader->sample.branches.count &&
           (reader->has_header_fields || reader->sample.has_chain);
}

/* Lines without data: a comment, a Markdown fence, a message, and the fields `srccode`, `metric` and `brstackinsn`. A
 * command may begin with the same characters. In perf.data it may contain a newline, which leaves a part of it on a
 * line of its own. */
static bool is_ignored(const struct perf_reader *reader, char *line, const struct perf_header *header, bool has_chain)
{
    if (*line == '|' && ascii_is_digit(line[1]))
        return !(header->has_time && header->tid);
    if (*line == '#' || *line == '`')
        return !(header->has_time || header->is_frame_padded || has_chain || (header->tid && line[1] != ' ')) ||
               header->command.end - header->command.start > PERF_MAX_COMMAND_LENGTH;
    if (header->has_time)
        return header->event.start && strncmp(header->event.start, "metric: ", strlen("metric: ")) == 0;
    if (reader->source->is_perf_data)
        return !header->event.start && !header->branches;
    if (!has_chain && !header->branches && !header->is_frame_padded && perf_line_is_message(line))
        return true;
    return perf_line_is_instruction(line[strlen(line) - 1] == ':' ? reader->lines->next : line);
}

/* The trailer of a call chain is an empty line unless -F has a field for it. */
static struct error *add_trailer(struct perf_reader *reader, const struct perf_header *header)
{
    TRY(add_branches(reader, header));
    reader->end_line = reader->is_open ? reader->lines->number : reader->end_line;
    finish_sample(reader);
    return NULL;
}

/* Reports `line` if it is the text of a warning of perf. One that interrupts another line is not recognized, since that
 * line is corrupt. Returns whether `line` belongs to a warning. */
static bool report_warning(struct perf_reader *reader, const char *line, const struct perf_header *header,
                           bool has_chain)
{
    bool is_text = reader->follows_warning_title && !header->has_time && !header->frame.start && !header->branches;
    if (is_text)
        log_message("perf: %s", line);
    reader->follows_warning_title = strcmp(line, "Warning:") == 0;
    return !has_chain && (is_text || reader->follows_warning_title);
}

static struct error *add_line(struct perf_reader *reader, char *line)
{
    if (is_indented_frame(line))
        return add_chain_line(reader, line);
    struct perf_header header = {0};
    if (is_blank_line(line))
        return add_trailer(reader, &header);
    bool has_chain = !reader->sample.has_chain && is_indented_frame(reader->lines->next);
    perf_header_parse(line, has_chain, &header);
    if (header.record) {
        finish_sample(reader);
        add_record(reader, header.record);
        return NULL;
    }
    if (*line == '#' && line[1] == ' ')
        reader->is_in_command_line = strncmp(line, "# cmdline :", strlen("# cmdline :")) == 0;
    if (report_warning(reader, line, &header, has_chain) || is_ignored(reader, line, &header, has_chain))
        return NULL;
    bool follows_frame = reader->sample.frames.count && !perf_header_has_label(&header);
    if (follows_frame && reader->sample.has_chain &&
        perf_line_is_trailer(line, reader->is_indented || reader->has_named_frames))
        return add_trailer(reader, &header);
    if (is_unindented_frame(reader, line, &header))
        return add_chain_line(reader, line);
    if (follows_frame && !header.frame.start && perf_line_is_source_location(line))
        return add_branches(reader, &header);
    return add_sample(reader, line, &header, has_chain);
}

static struct error *check_limits(const struct perf_reader *reader)
{
    const struct line_reader *lines = reader->lines;
    if (reader->sample.frames.count > RECORDING_DEPTH_LIMIT)
        return line_reader_create_error(lines, lines->number,
                                        "the call chain is longer than the limit of %d frames; pass perf --max-stack",
                                        RECORDING_DEPTH_LIMIT);
    if (reader->lost > RECORDING_TOTAL_LIMIT || reader->sample.row.weight.period > RECORDING_TOTAL_LIMIT)
        return line_reader_create_error(lines, lines->number,
                                        "the count exceeds the limit of 2^63 - 1; correct or remove the line");
    return NULL;
}

struct error *perf_reader_read(struct line_reader *lines, const struct perf_source *source, struct perf_text *text,
                               struct recording *recording)
{
    CLEANUP(reader_deinit)
    struct perf_reader reader = {lines,
                                 source,
                                 text,
                                 recording,
                                 .first_time = UINT64_MAX,
                                 .has_headerless_chains = detect_headerless_chains(lines)};
    for (;;) {
        char *line;
        TRY(line_reader_read_line(lines, &line));
        if (!line)
            break;
        TRY(add_line(&reader, line));
        TRY(check_limits(&reader));
    }
    finish_sample(&reader);
    recording->duration = reader.last_time - MIN(reader.first_time, reader.last_time);
    recording_add_counter(recording, "samples.taken", reader.sample_count + reader.lost);
    recording_add_counter(recording, "lost.no_address", reader.no_address_count);
    recording_add_counter(recording, "lost.by_perf", reader.lost);
    if (reader.symbolic_branches_count)
        recording_add_counter(recording, "import.symbolic_branch_records", reader.symbolic_branches_count);
    return NULL;
}
