/* Draws jumps between the rows of a listing, as arrows in a margin. */
#pragma once

#include "util/container/array.h"

struct jump_arrow {
    size_t from, to; /* Row indexes. */
};

struct jump_list {
    struct jump_arrow *items;
    size_t count, capacity;
};

struct jump_margin {
    struct jump_margin_row *rows;
    unsigned lane_count;
    bool unicode; /* Whether the locale has box-drawing characters. */
};

/* Sorts `jumps` and assigns them lanes, the shortest first; jumps to the same row share a lane. A jump without a free
 * lane is drawn as an up or down arrow. */
void jump_margin_init(struct jump_margin *margin, size_t row_count, struct jump_list *jumps);
void jump_margin_deinit(struct jump_margin *margin);

/* Returns the margin of row `index`; all rows have the same width. The caller frees it. */
char *jump_margin_format_row(const struct jump_margin *margin, size_t index);
