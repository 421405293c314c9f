/* Numbers local functions that share a name, as in BOLT's "NAME/1". */
#pragma once

#include "binary/elf/symbols.h"

/* Returns, for each item of `symbols`, its 1-based rank by address among all local symbols of its name, variables
 * included, or 0 if it is not local. The caller frees the array. */
uint32_t *local_symbols_assign_numbers(const struct symbols *symbols);
