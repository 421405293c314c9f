/* Tokenizer for lists of program counters: splits a CSV-like line into cells, and parses their numbers. */
#pragma once

#include "util/memory.h"

#define CELL_LIMIT 16
#define CELL_COUNT_WORDS " count counts cnt hits samples n weight freq frequency occurrences calls "
#define CELL_QUOTE(cell) (int)((cell).length < 60 ? (cell).length : 60), (cell).text /* For "%.*s". */

struct cell {
    const char *text; /* Points into the line. */
    uint32_t length;
    char suffix; /* The '.' or ')' after a row number, or the ':' or '=' after a label; else 0. */
};

/* Omits empty cells, comments, and cells beyond CELL_LIMIT. */
struct cells {
    struct cell items[CELL_LIMIT];
    size_t count;
};

enum cell_spaces {
    SPACES_SEPARATE,
    SPACES_JOIN, /* For a header such as "Program counter,Hit count". */
};

void cells_split(const char *line, enum cell_spaces spaces, struct cells *cells);

/* Each returns false unless the entire `cell` is a 64-bit number. An address may begin with 0x. */
bool cell_parse_address(struct cell cell, uint64_t *address);
bool cell_parse_decimal(struct cell cell, uint64_t *number);

/* Also accepts thousands separators, and an integer in spreadsheet notation: "311.0" or "3.11E+02". "1.000" is
 * ambiguous. */
bool cell_parse_count(struct cell cell, uint64_t *count);

bool cell_has_hexadecimal_prefix(struct cell cell);

/* Whether `cell` is a number that nobody would write in decimal: it has 0x, a letter or a leading zero. */
bool cell_is_hexadecimal(struct cell cell);

/* Whether `cell` is text, and no number of any notation. */
bool cell_is_name(struct cell cell);

/* Whether a run of letters in `cell` is one of `words`, which each have a space on both sides. Ignores case. */
bool cell_has_word(struct cell cell, const char *words);

/* Whether `cells` is the row of totals below a table. */
bool cells_is_total(const struct cells *cells);
