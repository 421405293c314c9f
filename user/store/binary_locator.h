/* Finds the file and the debug info of a recorded binary, and loads them in a worker. */
#pragma once

#include "binary/binary.h"
#include "store/archive.h"
#include "store/archive_index.h"

/* Where binaries are searched for, beside their recorded paths. */
struct binary_locator {
    const char *directory; /* The output directory, for its archived binaries; or NULL. */
    struct string_list debug_directories;
    const struct archive_source *source; /* The file handles of a running `record`, or NULL. */
    const struct archive_index
        *archives;              /* The archived binaries of several inputs, in place of `directory`; or NULL. */
    bool skips_kernel_download; /* Does not query debuginfod for kernel code. */
};

/* Fails if one of `debug_directories` cannot be read. */
struct error *binary_locator_check(const struct binary_locator *locator);

/* Opens the file of binary `index` from `source`, or else from the archive, which a sandboxed worker may be unable
 * to enter. Returns a descriptor for the worker, or -1 with errno set. */
int binary_locator_open(const struct binary_locator *locator, const struct recording *recording, uint32_t index);

/* Initializes `binary` for binary `index`. `descriptor` is from binary_locator_open(), and may be -1. Parses untrusted
 * files: call it in a worker. For kernel code, see kernel_frames_rebase(). */
struct error *binary_locator_load(const struct binary_locator *locator, const struct recording *recording,
                                  uint32_t index, int descriptor, struct binary *binary);

/* Why binary `index` has no ELF file to search for, or NULL if it has one. */
const char *binary_locator_get_unreadable_reason(const struct recording *recording, uint32_t index);
