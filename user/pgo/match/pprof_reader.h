/* Reads a pprof profile as Go's compiler does: as weighted call edges, each keyed by caller, line offset and callee.
 * The input is untrusted: call it in a worker. */
#pragma once

#include "pgo/match/parsed_profile.h"

/* `contents` is not compressed. `other_format_message` is the error if it is no pprof message. */
struct error *pprof_reader_parse(struct parsed_profile *profile, struct bytes contents,
                                 const char *other_format_message);
