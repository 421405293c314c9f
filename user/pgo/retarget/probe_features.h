/* Fills a feature index from a binary's pseudo-probes. The location of a row is a probe, described by the code that
 * follows it, so the probes of a changed function are aligned like lines. */
#pragma once

#include "pgo/match/code_walker.h"
#include "pgo/retarget/feature_index.h"

/* Adds `symbols` as functions of binary `binary_index`. `dialect` has probes. Does not finish `index`. */
void probe_features_add_symbols(struct feature_index *index, const struct binary *binary, uint32_t binary_index,
                                const struct profile_dialect *dialect, const struct code_symbols *symbols);
