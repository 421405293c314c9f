/* Opens one binary for analysis: its ELF files, symbols, DWARF and inline stacks.
 * Parses untrusted input: call only in a worker. */
#pragma once

#include "binary/dwarf/inline_index.h"
#include "binary/elf/probe_table.h"
#include "binary/file_search.h"

struct binary {
    struct file_search_result files;
    struct file_search_result dwz_files; /* The supplementary file that .gnu_debugaltlink names. */
    Dwarf *dwarf, *dwz_dwarf;
    struct error *dwarf_error; /* Why `dwarf` is NULL, with a hint. */
    struct symbols symbols;
    struct inline_index *index;
    struct probe_table probes;  /* Empty without pseudo-probes. */
    struct error *probes_error; /* Why `probes` is empty although the binary has their sections. */
    uint64_t address_base; /* For kernel code, the link-time address that its recorded offsets count from; else 0. */
};

/* Fails if neither the binary nor its debug file is found. Errors do not name the binary. */
struct error *binary_init(struct binary *binary, const struct file_search *search);

/* The same for the file `descriptor`, which the user named as `path`. Fails if it is not a linked ELF file; `hint` then
 * follows the reason that it is not ELF. */
struct error *binary_init_from_file(struct binary *binary, int descriptor, const char *path,
                                    struct string_list debug_directories, const char *hint);

/* Accepts a zeroed binary, and one whose init failed. */
void binary_deinit(struct binary *binary);

/* Returns the binary if it was found, and otherwise its debug file. */
const struct elf_file *binary_get_any_file(const struct binary *binary);

/* Fails if any lookup so far needed a .dwo file that could not be read. */
struct error *binary_check_dwo_files(const struct binary *binary);

/* As toolchain_get_rustc_release(). It may read every compile unit, so for any other `producer` it returns 0. */
unsigned binary_get_rustc_release(const struct binary *binary, enum dwarf_producer producer);
