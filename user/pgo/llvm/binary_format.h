/* The constants of LLVM's extensible binary sample profile. docs/formats.md gives the layout. */
#pragma once

#include <stdint.h>

/* "SPROF42" and a 4 for the extensible variant, as one ULEB128 number. */
#define LLVM_BINARY_MAGIC "\x84\xe4\xd0\xb1\xf4\xc9\x94\xa8\x53"

#define LLVM_BINARY_CONVERSION_HINT "check what `llvm-profdata merge --sample --text` makes of it"

enum {
    LLVM_BINARY_VERSION = 103,
    LLVM_SECTION_HEADER_SIZE = 32, /* Type, flags, offset and size, each little-endian. */
};

enum llvm_section_type {
    LLVM_SECTION_SUMMARY = 1,
    LLVM_SECTION_NAMES = 2,
    LLVM_SECTION_SYMBOL_LIST = 3,
    LLVM_SECTION_OFFSETS = 4,
    LLVM_SECTION_METADATA = 5,
    LLVM_SECTION_FUNCTIONS = 32,
};

/* The low half of a section's flags is common to all types. The meaning of the high half depends on the type. */
#define LLVM_SECTION_IS_COMPRESSED UINT64_C(1)
#define LLVM_SUMMARY_HAS_CONTEXTS (UINT64_C(1) << 33)
#define LLVM_SUMMARY_IS_FLOW_SENSITIVE (UINT64_C(1) << 34)
#define LLVM_SUMMARY_IS_PREINLINED (UINT64_C(1) << 36)
#define LLVM_SUMMARY_HAS_VTABLES (UINT64_C(1) << 37)
#define LLVM_NAMES_ARE_MD5 (UINT64_C(1) << 32)
#define LLVM_NAMES_HAVE_UNIQUE_SUFFIXES (UINT64_C(1) << 34)
#define LLVM_METADATA_HAS_CHECKSUMS (UINT64_C(1) << 32)
#define LLVM_METADATA_HAS_ATTRIBUTES (UINT64_C(1) << 33)
