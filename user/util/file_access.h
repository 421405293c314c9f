/* Whether the invoking user could read a file without the profiler's privileges. */
#pragma once

#include <stdbool.h>

/* `descriptor` may be of O_PATH, and its file may be deleted. Under sudo, the user needs read permission, and
 * must either own the file or be able to search its directory. Without sudo the result is true. */
bool file_access_is_permitted(int descriptor);
