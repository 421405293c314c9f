/* Build IDs and code hashes as strings. A build ID is normally the GNU build ID note in hexadecimal. Without a note
 * it is "code-" and a hash of the allocated sections, which survives stripping. After BOLT it is the note, "-" and
 * such a hash. The caller frees each `char *` result. */
#pragma once

#include "binary/elf/elf_file.h"

enum {
    BUILD_ID_MAX_NOTE_SIZE = 64,                     /* In bytes. A longer note is ignored. */
    BUILD_ID_SIZE = 2 * BUILD_ID_MAX_NOTE_SIZE + 24, /* The buffer size for any build ID. */
    BUILD_ID_CODE_HASH_SIZE = 32,                    /* Includes the terminator. */
};

char *build_id_compute(const struct elf_file *file);
char *build_id_from_bytes(const uint8_t *bytes, size_t size);

/* These return only the GNU build ID note, or NULL if there is none. */
char *build_id_read_note(const struct elf_file *file);
char *build_id_extract_note(const char *build_id);

/* Whether `string` has the syntax of a build ID, and so is safe as a file name. */
bool build_id_is_valid(const char *string);

/* A build ID does not determine the code: linkers accept any value, and tools rewrite code without changing it. The
 * code hash covers the addresses and bytes of the executable sections, so it survives strip and patchelf.
 * Without section headers it covers the executable segments. */
char *build_id_hash_code(const struct elf_file *file);
/* Whether the code of `file` hashes to `code_hash`. An empty `code_hash` matches any file. */
bool build_id_matches_code(const struct elf_file *file, const char *code_hash);
/* The same for a debug-only file, which has the addresses and sizes of its code but not the bytes. */
bool build_id_matches_layout(const struct elf_file *file, const char *code_hash);
