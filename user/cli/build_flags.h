/* The compiler flags that apply a binary's profile, as the run summary and `export` print them. */
#pragma once

#include "pgo/profile_result.h"

/* Returns `option` followed by `path`, which is quoted for a shell and made absolute, because build systems run the
 * compiler in other directories. The caller frees the result. */
char *build_flags_format_option(const char *option, const char *path);

/* Prints one line that can be pasted into a shell. `result` has a profile, whose file is in `directory`. */
void build_flags_print(const char *directory, const char *binary_name, const struct profile_result *result);

/* Prints the heading of those lines. If `first_result` is from a clang build that could gain more, the recommended
 * recipe comes before it. */
void build_flags_print_heading(const struct profile_result *first_result);
