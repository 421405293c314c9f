/* Fetches files from the debuginfod servers that DEBUGINFOD_URLS names, with libdebuginfod. */
#pragma once

#include <stdbool.h>

enum debuginfod_file {
    DEBUGINFOD_EXECUTABLE,
    DEBUGINFOD_DEBUG_FILE,
};

/* Whether DEBUGINFOD_URLS names a server. Call debuginfod_fetch() only if so. */
bool debuginfod_is_enabled(void);

/* `build_id` is hexadecimal. Returns a descriptor of the cached file, or a negative value. */
int debuginfod_fetch(const char *build_id, enum debuginfod_file file);

/* Returns the hint to append to the error about a file that debuginfod_fetch() did not return. */
const char *debuginfod_get_failure_hint(void);
