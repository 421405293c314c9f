/* Opens the DWARF sections of an ELF file, and reports the decompression failures that libdw ignores. */
#pragma once

#include <elfutils/libdw.h>

#include "binary/elf/elf_file.h"

/* `path` is used only in errors. Call dwarf_end() on `*dwarf` even after a failure. */
struct error *debug_sections_open(struct elf_file *file, const char *path, Dwarf **dwarf);

/* Decompresses the required sections that use a format other than zlib. Returns false if libelf cannot. */
bool debug_sections_decompress_non_zlib(const struct elf_file *file);

/* Fails if a required section is still compressed after libdw has opened `file`. */
struct error *debug_sections_check(const struct elf_file *file, const char *path);
