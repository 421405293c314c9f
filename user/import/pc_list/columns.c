#include "import/pc_list/columns.h"

#include "util/container/hash_table.h"
#include "util/text/ascii.h"

enum {
    PREVIEW_ROWS = 1000,
    /* Counts are unlikely to increase strictly for this many rows. Fewer suffice where times are printed: first. */
    MIN_ORDERED_ROWS = 10,
    MIN_ORDERED_ROWS_OF_FIRST_COLUMN = 4,
    UNIQ_COUNT_WIDTH = 7, /* `uniq -c` prints "%7d ". */
};

static const char *const column_names[COLUMN_UNKNOWN] = {"skip", "pc", "caller", "count"};

struct preview {
    ARRAY(struct cells) rows;
    struct cells header;
    const char *title, *first_line;
};

/* What holds for the cells of one column in the preview. */
struct column_traits {
    enum columns_role named_role;
    bool has_code_address, has_count, is_hexadecimal, is_text;
    bool is_increasing, is_consecutive;
};

char *columns_describe(const struct columns *columns)
{
    char *names = xstrdup("");
    for (size_t i = 0; i < columns->count; i++)
        names = reconcat(names, names, i ? "," : "", column_names[columns->items[i]], NULL);
    return names;
}

static struct error *parse_names(struct columns *columns, const char *names, bool pairs)
{
    AUTO_FREE char *buffer = xstrdup(names);
    unsigned uses[COLUMN_UNKNOWN] = {0};
    for (char *rest = buffer, *name; (name = strsep(&rest, ","));) {
        enum columns_role column = 0;
        while (column < COLUMN_UNKNOWN && strcmp(name, column_names[column]) != 0)
            column++;
        if (column == COLUMN_UNKNOWN || columns->count == CELL_LIMIT)
            return error_usage("--columns takes up to %d of pc, caller, count and skip, not '%s'", CELL_LIMIT, names);
        uses[columns->items[columns->count++] = column]++;
    }
    if (uses[COLUMN_PC] != 1 || uses[COLUMN_CALLER] > 1 || uses[COLUMN_COUNT] > 1)
        return error_usage("--columns takes one pc, and at most one caller and one count, not '%s'", names);
    return pairs && !uses[COLUMN_CALLER] ? error_usage("with --pairs, --columns must name a caller") : NULL;
}

/* Returns the role of the first match in `vocabulary`, so "program counter" and "sample index" are not counts. */
static enum columns_role classify_name(struct cell name)
{
    static const struct {
        enum columns_role role;
        const char *words;
    } vocabulary[] = {
        {COLUMN_CALLER, " caller from lr ra return "},
        {COLUMN_PC, " pc pcs ip addr address addresses program callee to "},
        {COLUMN_SKIP, " index idx id no nr row line seq time timestamp tick "},
        {COLUMN_COUNT, CELL_COUNT_WORDS},
    };
    for (size_t i = 0; i < ARRAY_SIZE(vocabulary); i++)
        if (cell_has_word(name, vocabulary[i].words))
            return vocabulary[i].role;
    return COLUMN_UNKNOWN;
}

/* A corrupt sample must not be skipped as a title, so a title has a word or no digit, and no address in the code. A
 * short decimal number is not taken as an address. */
static bool is_title(const char *line, const struct cells *cells, const struct elf_summary *image)
{
    bool has_word = false;
    for (const struct cell *cell = cells->items; cell < cells->items + cells->count; cell++) {
        uint64_t value;
        bool is_number = cell_parse_address(*cell, &value);
        bool may_be_address = cell == cells->items || cell_is_hexadecimal(*cell) || cell->length > strlen("2024");
        if ((cell == cells->items && cell_has_hexadecimal_prefix(*cell)) ||
            (is_number && may_be_address && elf_summary_contains_address(image, value)))
            return false;
        has_word |= !is_number && ascii_is_alpha(*cell->text);
    }
    return has_word || !strpbrk(line, "0123456789");
}

static struct error *read_preview(struct preview *preview, struct columns *columns, struct line_reader *lines,
                                  const struct elf_summary *image)
{
    const char *title = "";
    for (char *line; preview->rows.count < PREVIEW_ROWS;) {
        TRY(line_reader_read_line(lines, &line));
        if (!line)
            break;
        struct cells cells;
        cells_split(line, SPACES_SEPARATE, &cells);
        if (!cells.count || (preview->rows.count && cells_is_total(&cells)))
            continue;
        if (!preview->rows.count && is_title(line, &cells, image)) {
            title = line[strspn(line, "-=+|: ")] ? line : title; /* A rule may lie below the header. */
            continue;
        }
        /* A title may mention an address, as in "Entry point: 0x8000000". */
        if (preview->rows.count == 1 && cell_is_name(preview->rows.items->items[0]) && !cell_is_name(cells.items[0]) &&
            preview->rows.items->count != cells.count)
            preview->rows.count = 0;
        if (!preview->rows.count) {
            preview->first_line = line;
            columns->first_line = lines->number;
        }
        ARRAY_PUSH(preview->rows, cells);
    }
    if (!preview->rows.count && *title)
        return line_reader_create_error(
            lines, lines->number, "'%.60s' holds no address in the code; write one hexadecimal address on each line",
            title);
    if (!preview->rows.count)
        return error_create("%s holds no samples", lines->name);
    preview->title = title;
    cells_split(title, SPACES_JOIN, &preview->header);
    if (preview->header.count != preview->rows.items->count)
        cells_split(title, SPACES_SEPARATE, &preview->header);
    if (preview->header.count != preview->rows.items->count)
        preview->header.count = 0;
    return NULL;
}

/* From the header, from a label as in "hits=3", or from punctuation: "17.", "17)", "12:00:01" and "fw.c:12". */
static enum columns_role get_named_role(const struct preview *preview, size_t column)
{
    const struct cells *row = preview->rows.items;
    const struct cell *cell = &row->items[column];
    if (cell->suffix == '.' || cell->suffix == ')')
        return COLUMN_SKIP;
    if (preview->header.count)
        return classify_name(preview->header.items[column]);
    for (size_t i = column > 1 ? column - 1 : 1; i <= column + 1 && i < row->count; i++)
        if (row->items[i].text[-1] == ':' && row->items[i].length == 2 && row->items[i].suffix == ':')
            return COLUMN_SKIP;
    if (!column || !cell[-1].suffix || !cell_is_name(cell[-1]))
        return COLUMN_UNKNOWN;
    return memchr(cell[-1].text, '.', cell[-1].length) ? COLUMN_SKIP : classify_name(cell[-1]);
}

/* Also skips an opening bracket. */
static const char *skip_sign(struct cell cell)
{
    return cell.text + (cell.length > 1 && strchr("+-.([", *cell.text));
}

static struct column_traits measure_column(const struct preview *preview, size_t column,
                                           const struct elf_summary *image)
{
    struct column_traits traits = {get_named_role(preview, column), .is_increasing = true,
                                   .is_consecutive = preview->rows.count > 1};
    size_t number_count = 0;
    double previous = 0;
    ARRAY_FOR_EACH (row, preview->rows) {
        if (column >= row->count)
            continue;
        struct cell cell = row->items[column];
        number_count +=
            ascii_is_digit(*skip_sign(cell)) || (uint8_t)*cell.text > SCHAR_MAX; /* As other scripts' digits. */
        uint64_t value;
        traits.has_code_address |= cell_parse_address(cell, &value) && elf_summary_contains_address(image, value);
        traits.is_hexadecimal |= cell_is_hexadecimal(cell);
        traits.has_count |= cell_parse_count(cell, &value);
        double number = cell_parse_decimal(cell, &value) ? value : strtod(skip_sign(cell), NULL);
        traits.is_increasing &= row == preview->rows.items || number > previous;
        traits.is_consecutive &= row == preview->rows.items || number == previous + 1;
        previous = number;
    }
    traits.is_text =
        !ascii_is_digit(*skip_sign(preview->rows.items->items[column])) && 2 * number_count < preview->rows.count;
    return traits;
}

/* Marks the `expected_count` columns whose values lie in the code. Decimal numbers lie in code at a low address too, so
 * they are considered only if no column is visibly hexadecimal or named as an address. */
static bool choose_addresses(struct columns *columns, const struct column_traits *traits, size_t expected_count)
{
    uint32_t in_code = 0, evident = 0;
    for (size_t i = 0; i < columns->count; i++) {
        enum columns_role role = traits[i].named_role;
        in_code |= (traits[i].has_code_address && (traits[i].is_hexadecimal || role != COLUMN_SKIP)) << i;
        evident |= (traits[i].is_hexadecimal || role == COLUMN_PC || role == COLUMN_CALLER) << i;
    }
    size_t evident_count = __builtin_popcount(evident);
    uint32_t chosen = evident_count < expected_count ? in_code : evident & in_code;
    if (evident_count == expected_count || columns->count == 1)
        chosen = evident ?: 1;
    if ((size_t)__builtin_popcount(chosen) != expected_count)
        return false;
    size_t first = __builtin_ctz(chosen), last = 31 - __builtin_clz(chosen);
    if (traits[first].named_role == COLUMN_PC && traits[last].named_role == COLUMN_UNKNOWN)
        return false; /* "pc,link" and "address,target" have opposite orders. */
    bool is_caller_last = traits[last].named_role == COLUMN_CALLER;
    columns->items[is_caller_last ? last : first] = COLUMN_CALLER;
    columns->items[is_caller_last ? first : last] = COLUMN_PC; /* A single column is both `first` and `last`. */
    return true;
}

/* A histogram lists each address, or pair of addresses, once. */
static bool has_repeated_address(const struct preview *preview, const struct columns *columns)
{
    CLEANUP(hash_table_deinit) struct hash_table seen = HASH_TABLE_OF_KEYS(uint64_t[COLUMN_UNKNOWN]);
    ARRAY_FOR_EACH (row, preview->rows) {
        uint64_t key[COLUMN_UNKNOWN] = {0};
        for (size_t i = 0; i < columns->count && i < row->count; i++)
            if (columns->items[i] == COLUMN_PC || columns->items[i] == COLUMN_CALLER)
                cell_parse_address(row->items[i], &key[columns->items[i]]);
        size_t seen_count = seen.count;
        if (row->count >= columns->count && hash_table_intern(&seen, key) < seen_count)
            return true;
    }
    return false;
}

/* Classifies a column of numbers that are no addresses, or returns COLUMN_UNKNOWN. A list that repeats an address has a
 * row for each sample, so its counts must be declared. Any other list is a histogram. */
static enum columns_role classify_numbers(const struct preview *preview, size_t column,
                                          const struct column_traits *traits, bool is_repeated)
{
    const struct cells *row = preview->rows.items;
    const struct cell *cell = &row->items[column];
    bool is_long = preview->rows.count >= MIN_ORDERED_ROWS;
    bool is_ordered =
        traits->is_increasing && (is_long || (!column && preview->rows.count >= MIN_ORDERED_ROWS_OF_FIRST_COLUMN));
    bool is_from_uniq = !column && !preview->header.count && traits->has_count && *preview->first_line == ' ' &&
                        cell->text + cell->length == preview->first_line + UNIQ_COUNT_WIDTH;
    if (traits->named_role == COLUMN_COUNT || is_from_uniq)
        return is_ordered && (is_repeated || (is_long && !column && traits->is_consecutive)) ? COLUMN_UNKNOWN
                                                                                             : COLUMN_COUNT;
    if (is_repeated)
        return !traits->has_count || traits->is_consecutive || (is_ordered && is_long) ? COLUMN_SKIP : COLUMN_UNKNOWN;
    if (!column && traits->is_consecutive)
        return is_long || cell->suffix ? COLUMN_SKIP : COLUMN_UNKNOWN;
    /* A debugger prints a line number after a name, or before a line of source code. */
    bool follows_name = column && traits[-1].is_text && !traits[-1].has_code_address;
    bool stands_alone = !cell->suffix && !follows_name && (!column || row->count <= column + 2);
    bool may_be_seconds = cell->length > strlen(".234") && cell->text[cell->length - strlen(".234")] == '.';
    return stands_alone && !is_ordered && !may_be_seconds && !traits->is_hexadecimal &&
                   cell_parse_count(*cell, &(uint64_t){0})
               ? COLUMN_COUNT
               : COLUMN_UNKNOWN;
}

static struct error *create_ambiguity_error(const struct line_reader *lines, struct columns columns, size_t column,
                                            struct cell cell, bool is_hexadecimal)
{
    for (size_t i = 0; i < columns.count; i++)
        columns.items[i] = columns.items[i] == COLUMN_COUNT ? COLUMN_SKIP : columns.items[i];
    AUTO_FREE char *skipped = columns_describe(&columns);
    columns.items[column] = is_hexadecimal ? COLUMN_CALLER : COLUMN_COUNT;
    AUTO_FREE char *used = columns_describe(&columns);
    return line_reader_create_error(
        lines, columns.first_line,
        "cannot tell whether '%.*s' is a %s; pass --columns %s if so, and --columns %s if not", CELL_QUOTE(cell),
        is_hexadecimal ? "caller" : "count", used, skipped);
}

/* Whether the delimited `header` names a count whose field in `row` is empty. cells_split() omits such a field. */
static bool has_empty_count(const char *header, const char *row)
{
    static const char delimiters[] = ",;|\t";
    for (bool is_delimited = strpbrk(header, delimiters); is_delimited;) {
        size_t name_length = strcspn(header, delimiters), length = strcspn(row, delimiters);
        if (classify_name((struct cell){header, name_length, 0}) == COLUMN_COUNT)
            return strspn(row, " \"") >= length && header[name_length] == row[length];
        is_delimited = header[name_length] && header[name_length] == row[length];
        header += name_length + 1;
        row += length + 1;
    }
    return false;
}

static struct error *infer_columns(struct columns *columns, const struct line_reader *lines,
                                   const struct preview *preview, bool pairs, const struct elf_summary *image)
{
    if (!preview->header.count && has_empty_count(preview->title, preview->first_line))
        return line_reader_create_error(lines, columns->first_line,
                                        "the count that the header names is empty; fill it in, or remove its column");
    struct column_traits traits[CELL_LIMIT];
    columns->count = preview->rows.items->count;
    bool has_named_count = false, has_named_address = false, has_count = false;
    for (size_t i = 0; i < columns->count; i++) {
        traits[i] = measure_column(preview, i, image);
        has_named_count |= traits[i].named_role == COLUMN_COUNT;
        has_named_address |= traits[i].named_role == COLUMN_PC && preview->header.count;
    }
    if (!choose_addresses(columns, traits, pairs ? 2 : 1))
        return line_reader_create_error(
            lines, columns->first_line, "%s",
            pairs ? "cannot tell which two columns hold addresses; name each column, as in --columns caller,pc,count"
                  : "cannot tell which column holds the program counter; name each column, as in "
                    "--columns pc,count or count,pc or skip,pc, or pass --pairs for callers and callees");
    bool is_repeated = has_repeated_address(preview, columns);
    for (size_t i = 0; i < columns->count; i++) {
        bool is_skipped = has_named_count ? traits[i].named_role != COLUMN_COUNT
                                          : traits[i].named_role == COLUMN_SKIP || traits[i].is_text ||
                                                (has_count && !traits[i].has_count);
        if (columns->items[i] != COLUMN_SKIP || is_skipped)
            continue;
        enum columns_role role = classify_numbers(preview, i, &traits[i], is_repeated);
        if (role == COLUMN_UNKNOWN || (role == COLUMN_COUNT && (has_count || (has_named_address && !has_named_count))))
            return create_ambiguity_error(lines, *columns, i, preview->rows.items->items[i], traits[i].is_hexadecimal);
        has_count |= role == COLUMN_COUNT;
        columns->items[i] = role;
    }
    return NULL;
}

struct error *columns_init(struct columns *columns, const struct line_reader *lines, const char *names, bool pairs,
                           const struct elf_summary *image)
{
    *columns = (struct columns){0};
    if (names)
        TRY(parse_names(columns, names, pairs));
    CLEANUP(line_reader_deinit) struct line_reader reader = line_reader_peek(lines);
    AUTO_FREE struct preview preview = {0};
    TRY(read_preview(&preview, columns, &reader, image));
    return names || !preview.rows.count ? NULL : infer_columns(columns, lines, &preview, pairs, image);
}
