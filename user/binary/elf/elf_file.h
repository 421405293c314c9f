/* Maps an ELF file of any architecture, and reads its segments and sections.
 * Parses untrusted input: call only in a worker. */
#pragma once

#include <gelf.h>

#include "util/container/array.h"
#include "util/container/byte_reader.h"
#include "util/error.h"

/* A PT_LOAD segment. */
struct elf_segment {
    uint64_t offset;  /* The file offset. */
    uint64_t address; /* The link-time address. */
    uint64_t size;
};

struct elf_file {
    Elf *elf;
    GElf_Ehdr header;
    ARRAY(struct elf_segment) segments;      /* Only the executable segments. */
    ARRAY(struct elf_segment) load_segments; /* All of PT_LOAD. */
    ARRAY(char *) buffers;                   /* Owned contents of decompressed sections. */
};

/* The caller keeps ownership of `descriptor`, which must outlive `file`. */
struct error *elf_file_init(struct elf_file *file, int descriptor);
/* The same for `image`, which must be writable. */
struct error *elf_file_init_from_memory(struct elf_file *file, struct bytes image);

/* Accepts a zeroed file, and one whose init failed. */
void elf_file_deinit(struct elf_file *file);

/* Returns all bytes of `file`, which owns them. */
struct bytes elf_file_get_image(const struct elf_file *file);

/* Returns the `size` bytes at `offset`, or NULL if they extend past the end of `file`. */
const uint8_t *elf_file_get_bytes(const struct elf_file *file, uint64_t offset, uint64_t size);

/* Returns the `size` bytes at the link-time `address`, or NULL unless one executable segment contains them. */
const uint8_t *elf_file_get_code(const struct elf_file *file, uint64_t address, uint64_t size);

/* Like elf_file_get_code(), for any PT_LOAD segment. Relocations are not applied. */
const uint8_t *elf_file_get_data(const struct elf_file *file, uint64_t address, uint64_t size);

/* Returns the bytes from the link-time `address` to the end of its PT_LOAD segment; none if it is in no segment. */
struct byte_reader elf_file_read_from(const struct elf_file *file, uint64_t address);

/* Whether the file `offset` is in an executable segment. */
bool elf_file_has_code_at(const struct elf_file *file, uint64_t offset);

/* Sets `header` to the first program header of `type`. Returns false if there is none. */
bool elf_file_find_segment(const struct elf_file *file, unsigned type, GElf_Phdr *header);

bool elf_file_has_sections(const struct elf_file *file);

/* Returns NULL if no section has that `name`. */
Elf_Scn *elf_file_find_section(const struct elf_file *file, const char *name);

/* Returns the contents of the section `name`, which `file` owns. They are empty if the section is missing. */
struct bytes elf_file_read_section(const struct elf_file *file, const char *name);

/* Returns the path of the dynamic linker, which the caller frees, or NULL if `file` names none. */
char *elf_file_get_interpreter(const struct elf_file *file);

/* Returns DT_SONAME, which `file` owns, or "" if there is none. */
const char *elf_file_get_soname(const struct elf_file *file);
