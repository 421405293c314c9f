/* Finds an ELF file that is stored, uncompressed and page-aligned, inside a larger file such as a zip archive or an
 * APK, from which a loader maps it in place. Parses untrusted input: call only in a worker. */
#pragma once

#include "binary/elf/elf_file.h"

struct embedded_file {
    struct bytes container; /* A private mapping of the whole larger file. */
    struct elf_file elf;
    uint64_t start, size;
    char *name; /* The base name of its zip entry, or NULL. */
};

/* Opens the ELF file after offset 0 of `descriptor` that has code at `code_offset`. Returns false if there is none.
 * Deinit `file` in either case. */
bool embedded_file_init(struct embedded_file *file, int descriptor, uint64_t code_offset);
/* Accepts a zeroed struct. */
void embedded_file_deinit(struct embedded_file *file);
