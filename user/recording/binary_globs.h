/* Matches the globs of the option --binary against the binaries of a recording. */
#pragma once

#include "recording/recording.h"
#include "util/error.h"

/* For each binary, whether one of `globs` matches its base name, its soname, NAME.BUILDID8 or one of its paths. The
 * caller frees the array. NULL if there are no globs, which selects all binaries. */
bool *binary_globs_match(const struct recording *recording, const struct string_list *globs);

/* Fails if `glob` matches no binary. The error lists the sampled ones. */
struct error *binary_globs_require_match(const struct recording *recording, const char *glob);

/* Whether one of `globs` matches KERNEL_BINARY_NAME. */
bool binary_globs_match_kernel(const struct string_list *globs);

/* Lists the names of the sampled binaries, for an error message. The caller frees the result. */
char *binary_globs_list_candidates(const struct recording *recording);

/* Whether two file names are equal but for the version that follows ".so". */
bool binary_globs_is_same_program(const char *left, const char *right);

/* Formats "NAME.1234abcd", which selects one build of a binary and is safe as a file name. The caller frees it. */
char *binary_globs_make_build_name(const struct recording *recording, uint32_t binary);
