/* The header of a source profile, which says where its counts come from. It has no path, host or time of writing, so
 * equal inputs give equal bytes. */
#pragma once

#include "recording/recording.h"

/* Returns printable lines for the `count` `binaries`, each ending with a newline. The caller frees the result. */
char *profile_header_format(const struct recording *recording, uint32_t event, const uint32_t *binaries, size_t count);

/* Returns `header` with one more line, which is made printable, and frees `header`. */
__attribute__((format(printf, 2, 3))) char *profile_header_add_line(char *header, const char *format, ...);
