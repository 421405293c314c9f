/* Sanitizes untrusted strings, such as symbol and process names, for terminals, JSON and file names. */
#pragma once

#include "util/memory.h"

/* A copy that is valid UTF-8 without control characters: each offending byte becomes '?'. */
char *text_make_printable(const char *text);

/* Returns a printable copy of `text` that is one path component, short enough to take suffixes. */
char *text_make_file_name(const char *text);
