/* Matches names against the globs of options. */
#pragma once

#include <stdbool.h>

/* Whether `name` equals `glob` or matches it. A `glob` that is one bracket expression, such as "[ext4]", is only a
 * name: as a character class, it would match "e" and "x". */
bool glob_matches_name(const char *glob, const char *name);
