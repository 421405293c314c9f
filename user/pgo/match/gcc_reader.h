/* Parser of GCC's AutoFDO (gcov) format, versions 1 to 3. The input is untrusted: call it in a worker. */
#pragma once

#include "pgo/dialect.h"
#include "pgo/match/parsed_profile.h"

/* `contents` begins with the magic number, in either byte order. */
struct error *gcc_reader_parse(struct parsed_profile *profile, struct bytes contents);

/* Returns the dialect of the newest GCC that reads `gcov_version`. */
struct profile_dialect gcc_reader_get_dialect(unsigned gcov_version);
