/* Function ordering for the linker: packs hot code into few pages, with callees near their callers. */
#pragma once

#include "inference/execution_counts.h"

/* The executed functions and cold parts, by descending density of their cluster. */
struct function_order {
    const struct symbol **items;
    size_t count, capacity;
};

/* `AUTO_FREE struct function_order` frees the result. */
struct function_order function_order_compute(const struct execution_counts *counts, const struct symbols *symbols);

/* Whether every linker reads `name` in an order file as one symbol. */
bool function_order_accepts_name(const char *name);
