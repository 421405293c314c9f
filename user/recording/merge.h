/* Copies the rows of one recording into another, and renumbers them. To add recordings, use sum.h. */
#pragma once

#include "recording/recording.h"

/* Translates binaries and addresses during a merge. Recording and importing first collect (file, offset) pairs, and
 * resolve them to binaries and link-time addresses later. */
struct recording_relocation {
    const uint32_t *binaries; /* For each binary of the source, its index in the sum. */
    uint64_t (*address)(const void *context, uint32_t source_binary, uint64_t address);
    const void *context;
};

/* Binaries are matched by build ID and code hash, unless `relocation` is given. If both recordings have an inline stack
 * for a location, the more detailed one is kept. */
void recording_merge(struct recording *sum, const struct recording *source,
                     const struct recording_relocation *relocation);

/* Whether the inline stack `offered` should replace `known`, by that rule. Each is a frame or RECORDING_NONE. */
bool recording_prefers_frame(const struct recording *recording, uint32_t offered, uint32_t known);
