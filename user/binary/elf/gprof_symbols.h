/* Predicts which functions gprof shows. It gives each of its symbols the samples up to the next one, so the last gets
 * none, and it ignores most local symbols with a suffix, such as "parse.isra.0". */
#pragma once

#include "binary/elf/symbols.h"

/* Returns, for each of `symbols`, whether gprof lists its samples under its address. The caller frees the array. */
bool *gprof_symbols_find_listed(const struct symbols *symbols);
