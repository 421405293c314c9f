/* Parser of LLVM's text sample profile format. The input is untrusted: call it in a worker. */
#pragma once

#include "pgo/match/parsed_profile.h"

/* Modifies `text`. A calling context is attributed to its innermost function. */
struct error *llvm_reader_parse(struct parsed_profile *profile, char *text);
