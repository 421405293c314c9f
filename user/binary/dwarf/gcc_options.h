/* The command-line options that GCC records in DW_AT_producer, unless -gno-record-gcc-switches is given. */
#pragma once

#include <elfutils/libdw.h>
#include <stdbool.h>

/* Each member is true if it holds for at least one compile unit that records its options. */
struct gcc_options {
    bool has_function_sections;
    bool has_minimal_debug_info; /* -g1 */
    bool is_unoptimized;
};

/* `dwarf` may be NULL. */
struct gcc_options gcc_options_read(Dwarf *dwarf);
