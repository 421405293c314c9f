/* Detects the compiler of a binary and its version, and gives that compiler's flags for sample-based PGO. */
#pragma once

#include "binary/dwarf/inline_index.h"

/* Matches the signatures in .comment, which usually survives stripping. */
enum dwarf_producer toolchain_detect(const struct elf_file *file);

bool toolchain_is_go(const struct elf_file *file);

/* Returns the N of rustc 1.N, from .comment of `file` or else from the compile units of `dwarf`, which may be NULL.
 * Returns 0 if neither names rustc. */
unsigned toolchain_get_rustc_release(const struct elf_file *file, Dwarf *dwarf);

/* The same for the major version of clang. */
unsigned toolchain_get_clang_release(const struct elf_file *file, Dwarf *dwarf);

/* Returns the flags that emit the debug information for a profile. An unknown `producer` gets clang's. */
const char *toolchain_get_flags(enum dwarf_producer producer, unsigned rustc_release);

/* Only for clang: rustc does not mark its compile units for profiling, so its code generator numbers no copies. */
#define TOOLCHAIN_FLOW_SENSITIVE_FLAGS "-mllvm -enable-fs-discriminator -mllvm -improved-fs-discriminator"
#define TOOLCHAIN_FLOW_SENSITIVE_LTO_HINT                                                                              \
    "with LTO, the link needs -Wl,-mllvm,-enable-fs-discriminator,-mllvm,-improved-fs-discriminator too"

/* Returns the option that precedes the path of a profile, such as "-fprofile-sample-use=". */
const char *toolchain_get_profile_option(enum dwarf_producer producer, unsigned rustc_release);
