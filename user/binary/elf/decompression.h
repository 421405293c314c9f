/* Decompresses zlib-compressed sections in parallel with libdeflate, which is over twice as fast as libelf's zlib. */
#pragma once

#include "binary/elf/elf_file.h"

/* Makes libelf return the decompressed contents of the `count` sections in `names`. A section stays compressed, for
 * libdw to call elf_compress() on, if libdeflate is absent, the section is corrupt, or libelf fails a self-test. */
void decompression_replace_sections(struct elf_file *file, const char *const *names, size_t count);
