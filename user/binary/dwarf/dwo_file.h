/* Opens the .dwo file that holds the DIEs of a compile unit built with -gsplit-dwarf. */
#pragma once

#include <elfutils/libdw.h>

#include "util/error.h"

/* Sets `compile_unit` to the split compile unit of `skeleton`, if it has one. `path` is the file that contains
 * `skeleton`. The error includes a hint. */
struct error *dwo_file_open(Dwarf_Die *skeleton, const char *path, Dwarf_Die *compile_unit);
