/* Demangles C++ and Rust symbol names with libiberty. The input is untrusted, so call it in a worker. */
#pragma once

#include "util/memory.h"

#if __has_include(<libiberty/demangle.h>)
#include <libiberty/demangle.h>
#else
#include <demangle.h> /* Red Hat's layout. */
#endif

/* Returns the demangled `name` without parameters, or a copy of `name` if that is not mangled or would exceed 64 KiB.
 * The caller frees the result. */
char *demangle_name(const char *name);
