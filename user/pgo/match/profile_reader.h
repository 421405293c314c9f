/* Detects the format of a profile file and parses it. The input is untrusted: call it in a worker. */
#pragma once

#include "pgo/match/parsed_profile.h"

/* Modifies `contents`, which a NUL must follow. For a file that is no compiler's sample profile, the error names the
 * format and gives a hint. Deinit `profile` even after a failure. */
struct error *profile_reader_parse(struct parsed_profile *profile, struct bytes contents);
