/* Names and writes the per-binary profile files of an output directory. */
#pragma once

#include "export/formats.h"
#include "pgo/profile_result.h"
#include "recording/binary_stats.h"
#include "util/error.h"

/* A sampled file counts as a build even without a profile, so that --binary changes no file name. */
static inline bool profile_files_is_build(const struct recording *recording, const struct binary_stats *stats,
                                          uint32_t binary)
{
    return stats[binary].countable && recording_get_binary(recording, binary)->kind == BINARY_ELF;
}

/* Sets the `file_name` of each result and sum that has a profile. */
void profile_files_assign_names(const struct recording *recording, const struct binary_stats *binary_stats,
                                const struct export_format *format, struct profile_results *results);

/* Call it before the `results` of an append are written. If a binary of `previous` no longer exists, its profile
 * cannot be rebuilt: the old file is retained and logged, and is renamed to NAME.BUILDID8.prof if `sum` has another
 * build of that name. The NAME.profdata of a sum that no longer has one is removed. */
void profile_files_retain_stale(int directory, const struct recording *previous, const struct recording *sum,
                                const struct export_format *format, const struct profile_results *results);

/* Writes the profiles and sums that have content into `directory`, each atomically. */
struct error *profile_files_write(const struct profile_results *results, int directory);
