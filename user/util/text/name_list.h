/* Lists of names in messages. */
#pragma once

#include "util/container/array.h"

/* Formats "a, b and 3 more", with at most `max_names` of `names`. The caller frees the result. */
char *name_list_format(const struct string_list *names, size_t max_names);
