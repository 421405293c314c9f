/* MiniDebugInfo: an xz-compressed ELF file in the section .gnu_debugdata, with the function symbols that .dynsym lacks.
 * Fedora and RHEL strip their binaries to it. Parses untrusted input: call only in a worker. */
#pragma once

#include "binary/elf/elf_file.h"

/* Returns false, with `inner` zeroed, if `file` has no such section or a corrupt one, or if the build lacks liblzma. */
bool mini_debug_info_open(const struct elf_file *file, struct elf_file *inner);
