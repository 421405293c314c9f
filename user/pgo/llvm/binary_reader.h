/* Reads LLVM's extensible binary sample profile. */
#pragma once

#include "pgo/match/parsed_profile.h"

/* Fills the empty `profile` from `contents`, which begins with LLVM_BINARY_MAGIC. Flow-sensitive discriminators are
 * reduced to their base, as for clang's IR loader. */
struct error *llvm_binary_reader_parse(struct parsed_profile *profile, struct bytes contents);
