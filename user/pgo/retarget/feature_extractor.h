/* Fills a feature index from a binary's code and debug info. */
#pragma once

#include "pgo/match/code_walker.h"
#include "pgo/retarget/feature_index.h"
#include "pgo/source_name.h"

/* Returns the name that `site` calls, FEATURE_INDIRECT_CALLEE, or SOURCE_NONE. */
uint32_t feature_extractor_get_callee(struct source_names *names, const struct code_site *site);

/* Adds `symbols` of a profiled build, and at the first call the names of all its symbols. Does not finish `index`. */
void feature_extractor_add_symbols(struct feature_index *index, const struct binary *binary,
                                   const struct profile_dialect *dialect, const struct code_symbols *symbols);

/* Says whether to index the code of the symbol that has the normalized `name`. */
typedef bool feature_extractor_filter(void *context, const char *name);

/* Adds the symbols that `filter` accepts, as functions of binary `binary_index`. Does not finish `index`. */
void feature_extractor_add_filtered(struct feature_index *index, const struct binary *binary, uint32_t binary_index,
                                    const struct profile_dialect *dialect, feature_extractor_filter *filter,
                                    void *context);
