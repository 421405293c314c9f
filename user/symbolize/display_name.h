/* Display names of functions, for reports. Demangling parses untrusted input: call these in a worker. */
#pragma once

#include "recording/recording.h"

/* `linkage_name` demangled, without parameters, and printable. The caller frees the result. */
char *display_name_format_function(const char *linkage_name);

/* For code without a symbol: the name of `binary` in brackets. The caller frees the result. */
char *display_name_format_unknown(const struct recording *recording, uint32_t binary);
