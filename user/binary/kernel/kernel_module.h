/* Links a kernel module, which is a relocatable ELF file, in memory, so that it can be read like any other binary.
 * Parses untrusted input: call only in a worker. */
#pragma once

#include "binary/elf/elf_file.h"

/* The address that a module's text is linked at. Debug information uses 0 for discarded code. */
#define KERNEL_MODULE_BASE 0x100000

/* Replaces `file`, which was read from `descriptor`, with a private copy. Its sections and symbols have addresses, and
 * its debug information and the branches of its code are relocated. Each undefined symbol becomes a 4-byte function. */
struct error *kernel_module_link(struct elf_file *file, int descriptor);
