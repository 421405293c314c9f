/* The input of BOLT's profile aggregator. bolt_write() is declared in formats.h. */
#pragma once

#include "export/formats.h"

/* Writes the records of bolt_write() by address, as `llvm-bolt -pa` reads them. Requires `profile->counts->traced`.
 * `is_translated` says that the binary has BOLT's address translation table. */
void bolt_write_preaggregated(const struct export_code_profile *profile, bool is_translated, FILE *output);
