/* The column layout of a list of program counters: parsed from --columns, or inferred from the first lines. */
#pragma once

#include "binary/elf/elf_summary.h"
#include "import/cells.h"
#include "util/line_reader.h"

enum columns_role {
    COLUMN_SKIP,
    COLUMN_PC,
    COLUMN_CALLER,
    COLUMN_COUNT,
    COLUMN_UNKNOWN /* Also the number of roles. */
};

struct columns {
    enum columns_role items[CELL_LIMIT];
    size_t count;
    uint64_t first_line; /* Number of the first line that is not a title. */
};

/* `names` is the value of --columns, or NULL. Fails if the layout is ambiguous. */
struct error *columns_init(struct columns *columns, const struct line_reader *lines, const char *names, bool pairs,
                           const struct elf_summary *image);

/* Formats `columns` as a value of --columns. The caller frees the result. */
char *columns_describe(const struct columns *columns);
