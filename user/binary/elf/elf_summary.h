/* The build ID and executable segments of an ELF file, which translate sampled file offsets to link-time addresses.
 * A worker parses the file, which is untrusted. */
#pragma once

#include <limits.h>

#include "binary/elf/build_id.h"
#include "binary/elf/elf_file.h"
#include "sampler_types.h"
#include "util/process/worker.h"

#define ELF_SUMMARY_SEGMENT_LIMIT 16

struct elf_summary {
    char build_id[BUILD_ID_SIZE];
    char code_hash[BUILD_ID_CODE_HASH_SIZE];
    char soname[NAME_MAX + 1];
    uint32_t machine;
    uint32_t segment_count;
    struct elf_segment segments[ELF_SUMMARY_SEGMENT_LIMIT];
    struct code_layout layout;
    /* For an ELF file inside a larger file, to which all file offsets then refer. Otherwise 0 and empty. */
    uint64_t embedded_start, embedded_size;
    char embedded_name[NAME_MAX + 1]; /* Also empty if it has no name. */
};

struct elf_summary_request {
    int descriptor;
    /* Called in the worker, once the ELF headers are read. NULL if no unwind table is needed. */
    bool (*needs_table)(const void *context, const struct elf_summary *summary);
    const void *context;
    uint64_t code_offset; /* Selects an embedded ELF file that has code at this file offset, if there is one. */
    /* For finding a debug file with CFI. */
    const char *path;
    struct string_list debug_directories;
};

/* A worker's `run`, with a struct elf_summary_request as its argument. */
struct error *elf_summary_run(void *argument, FILE *output);
/* Parses `descriptor` in a worker, without building an unwind table, and waits for the result. */
struct error *elf_summary_read(int descriptor, struct elf_summary *summary);
/* Receives the reply of `worker`. The caller frees `unwind_table`, which is empty if none was requested. Sets
 * `is_rejected` if the error is about the file's content, and not about the worker or reading the file. */
struct error *elf_summary_finish(struct worker *worker, struct elf_summary *summary, struct bytes *unwind_table,
                                 bool *is_rejected);

/* Whether two files have the same code at the same file offsets, and so can share an unwind table. Embedded files
 * must also have the same extent, so that either container can supply them. */
bool elf_summary_is_equal(const struct elf_summary *left, const struct elf_summary *right);

/* Returns the link-time address of the file offset `offset`. */
uint64_t elf_summary_offset_to_address(const struct elf_summary *summary, uint64_t offset);

/* Whether the link-time `address` is in an executable segment. */
bool elf_summary_contains_address(const struct elf_summary *summary, uint64_t address);
