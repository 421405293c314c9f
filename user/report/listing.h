/* The text lines of one view, for standard output or the terminal UI. Unprintable characters are replaced. */
#pragma once

#include <stdio.h>

#include "util/container/array.h"

struct listing_row {
    char *text;
    double share; /* In percent; the UI colours the row by it. */
    size_t link;  /* The index of the row that this row jumps to, or 0. */
};

struct listing {
    struct listing_row *items;
    size_t count, capacity;
};

/* Appends a row and returns it. The pointer is valid until the next call. */
__attribute__((format(printf, 2, 3))) struct listing_row *listing_add(struct listing *listing, const char *format, ...);
void listing_add_blank(struct listing *listing);

void listing_print(const struct listing *listing, FILE *output);
void listing_deinit(struct listing *listing);
