/* Checks that a binary has the debug info, discriminators and relocations that PGO and BOLT need, and names the
 * missing flags. Parses untrusted files: call it in a worker. */
#pragma once

#include "binary/binary.h"
#include "check/findings.h"

enum build_compiler {
    COMPILER_UNKNOWN = PRODUCER_OTHER,
    COMPILER_CLANG = PRODUCER_CLANG,
    COMPILER_RUSTC = PRODUCER_RUSTC,
    COMPILER_GCC = PRODUCER_GCC,
    COMPILER_GO,
    COMPILER_COUNT,
};

struct build_toolchain {
    enum build_compiler compiler; /* The one that built most of the code. */
    unsigned gcc_release;         /* The major version of the GCC that built the largest function from GCC, or 0. */
};

struct build_toolchain build_check(const struct binary *binary, struct findings *findings);
