/* Distributes the count of each line over its flow-sensitive discriminators.
 *
 * clang's code generator numbers the machine blocks that share a source location, in the bits above the base
 * discriminator. Each profile loader masks the bits of later passes and adds the counts that then collide. The IR
 * loader masks them all, so it sees exactly the counts of the text profile. */
#pragma once

#include "pgo/source_profile.h"

/* The code generator gives line 0 to merged code in hot and cold blocks alike, and does not number those blocks. Its
 * loaders would give them all the count of line 0, so that count gets an ID that no such instruction has. The ID is in
 * the bits of the first pass, which only the IR loader masks. */
#define COPY_ID_LINE_ZERO 63

/* Whether the code generator numbered any copy. It does not if it runs in a linker that lacks the flags, and its
 * loaders would then give each line's entire count to the first copy. */
bool copy_counts_are_numbered(const struct source_counts *counts);

/* Fills `profile->copies` and links its lines to them. `profile` was emitted from `counts`, whose copies are merged in
 * place. */
void copy_counts_distribute(struct source_profile *profile, struct source_counts *counts);
