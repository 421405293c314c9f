#include "import/pc_list/debugger_log.h"

#include "import/cells.h"

enum {
    PREVIEW_LINES = 2000,
    MATCHED_LENGTH = 256, /* Of a line. It bounds the time of regexec(), which is quadratic. */
    GROUP_LIMIT = 5,
};

#define WORD_START "(^|[^[:alnum:]_])"
#define LINE_START "(^|\\(gdb\\) |\\] )" /* After gdb's prompt, or a timestamp in brackets. */
#define REGISTER_VALUE "[ \t:=)]+(\\([^)]*\\)[ :=]*)?((0x|[0-9a-f]{4})[[:alnum:]]*)"

/* In each `pattern`, the value is the subexpression `group`. Of two forms with equal counts, the first is chosen. */
static const struct debugger_log_form {
    const char *description, *pattern;
    unsigned group;
    bool is_from_gdb; /* Numbers without 0x are decimal, and line numbers and operands may follow. */
} forms[] = {
    /* "pc (/32): 0x08000412", "xPSR: 0x61000000 pc: 0x08000412", "PC = 08000412, CycleCnt = 0", "rip 0x401126" */
    {"values of the register pc", WORD_START "(pc|pcsr|[er]ip)" REGISTER_VALUE, 4, false},
    {"values of the register r15", WORD_START "(r15)" REGISTER_VALUE, 4, false},
    /* "0xe000101c: 08000412", "E000101C = 08000412", "Read 4 bytes @ address 0xE000101C (Data = 0x08000412)" */
    {"reads of DWT_PCSR", "e000101c *(\\(data *)?[:=][ \t]*(0x[[:alnum:]]*|[0-9a-f]{8}[[:alnum:]]*)", 2, false},
    /* "$1 = (void (*)()) 0x8000412 <filter+6>". Other registers have other types. */
    {"code addresses that gdb printed", "\\$[0-9]+ = \\(.*\\(\\*\\).*\\) (0x[[:alnum:]]+)", 1, true},
    /* "$1 = 0x8000412" */
    {"values that gdb printed", "\\$[0-9]+ = (\\([^()]*\\) )?([0-9][[:alnum:]]*)", 2, true},
    /* "=> 0x8000412 <filter+6>: adds r0, #1" */
    {"current instructions that gdb printed", LINE_START "=> (0x[[:alnum:]]+)", 2, true},
    /* "#0  0x08000412 in filter () at fw.c:12" */
    {"innermost frames that gdb printed", LINE_START "#0 +((0x[[:alnum:]]+)|[[:alpha:]_(].* \\()", 3, true},
    /* "0x08000412 in filter () at fw.c:12", or within the same function "0x08000412<tab>12<tab>sum++;" */
    {"locations at which gdb stopped",
     LINE_START "((0x[[:alnum:]]+)( in |\t[0-9]+\t.*([;{}]| \\())|[[:alpha:]_][^ ]* \\(.*\\) at [^ ]+:[0-9]+)", 3,
     true},
    /* "0x80030084: 08000412", from the PC sample register of another core */
    {"reads of one word of memory", "^(0x)?[0-9a-f]{8} *[:=][ \t]*((0x)?[0-9a-f]{8})[ \t]*($|\\|)", 2, false},
};

static void compile_form(struct debugger_log *log, const struct debugger_log_form *form)
{
    log->form = form;
    if (regcomp(&log->pattern, form->pattern, REG_EXTENDED | REG_ICASE))
        xmalloc_failed(sizeof(log->pattern));
}

enum debugger_log_match debugger_log_match_line(const struct debugger_log *log, const char *line, uint64_t *pc)
{
    char text[MATCHED_LENGTH + 1] = {0};
    memcpy(text, line, strnlen(line, MATCHED_LENGTH));
    regmatch_t groups[GROUP_LIMIT];
    char *comment = strstr(text, "# ") ?: strstr(text, "// ");
    if (comment)
        *comment = '\0';
    if (regexec(&log->pattern, text, ARRAY_SIZE(groups), groups, 0))
        return DEBUGGER_LOG_OTHER_LINE;
    regmatch_t group = groups[log->form->group];
    if (group.rm_so < 0)
        return DEBUGGER_LOG_NO_ADDRESS;
    struct cell value = {text + group.rm_so, group.rm_eo - group.rm_so, 0};
    bool is_decimal = log->form->is_from_gdb && !cell_has_hexadecimal_prefix(value);
    return (is_decimal ? cell_parse_decimal : cell_parse_address)(value, pc) ? DEBUGGER_LOG_SAMPLE
                                                                             : DEBUGGER_LOG_MALFORMED;
}

/* Whether the number `cell` is labeled as a count, or follows the address without a label and is no 32-bit word. */
static bool may_be_count(const struct cell *cell, bool follows_address)
{
    bool has_label = cell[-1].suffix && cell_is_name(cell[-1]);
    return cell_has_word(cell[-1], CELL_COUNT_WORDS) ||
           (follows_address && !has_label && cell->length < strlen("40000001"));
}

/* Whether `line` has an address in the code, and either a number that may be its count, or no label and no match. */
static bool is_table_row(const struct debugger_log *log, const char *line, bool is_matched,
                         const struct elf_summary *image)
{
    struct cells cells;
    cells_split(line, SPACES_SEPARATE, &cells);
    bool has_address = false, has_count = false;
    uint64_t value;
    for (const struct cell *cell = cells.items; cell < cells.items + cells.count; cell++) {
        if (cell->length >= strlen("0x10") && cell_parse_address(*cell, &value) &&
            elf_summary_contains_address(image, value))
            has_address = true;
        else if (!cell->suffix && !cell_is_hexadecimal(*cell) && cell_parse_count(*cell, &value))
            has_count |= cell == cells.items || (!log->form->is_from_gdb && may_be_count(cell, has_address));
    }
    return has_address && (has_count || (!is_matched && !cell_is_name(cells.items[0])));
}

/* Returns the lines of the preview that give an address in the code by the form of `log`, or 0 if it has more rows of a
 * table than lines of that form. */
static size_t count_samples(const struct debugger_log *log, const struct line_reader *lines,
                            const struct elf_summary *image)
{
    CLEANUP(line_reader_deinit) struct line_reader preview = line_reader_peek(lines);
    size_t sample_count = 0, match_count = 0, row_count = 0;
    for (size_t i = 0; i < PREVIEW_LINES; i++) {
        char *line;
        AUTO_ERROR struct error *error = line_reader_read_line(&preview, &line);
        if (error || !line)
            break;
        uint64_t pc;
        enum debugger_log_match match = debugger_log_match_line(log, line, &pc);
        bool is_row = is_table_row(log, line, match != DEBUGGER_LOG_OTHER_LINE, image);
        row_count += is_row;
        match_count += !is_row && match != DEBUGGER_LOG_OTHER_LINE;
        sample_count += match == DEBUGGER_LOG_SAMPLE && elf_summary_contains_address(image, pc);
    }
    return match_count >= row_count ? sample_count : 0;
}

void debugger_log_init(struct debugger_log *log, const struct line_reader *lines, const struct elf_summary *image)
{
    *log = (struct debugger_log){0};
    size_t best_count = 0;
    for (const struct debugger_log_form *form = forms; form < forms + ARRAY_SIZE(forms); form++) {
        CLEANUP(debugger_log_deinit) struct debugger_log candidate;
        compile_form(&candidate, form);
        size_t sample_count = count_samples(&candidate, lines, image);
        if (sample_count > best_count) {
            best_count = sample_count;
            log->form = form;
        }
    }
    if (log->form)
        compile_form(log, log->form);
}

void debugger_log_deinit(struct debugger_log *log)
{
    if (log->form)
        regfree(&log->pattern);
}

const char *debugger_log_describe(const struct debugger_log *log)
{
    return log->form->description;
}
