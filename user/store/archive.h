/* The archive of binaries: copies in `binaries/` of sampled files that no path reaches any more. A copy is named
 * BUILDID, or BUILDID.CODEHASH if files with different code share a build ID. */
#pragma once

#include <stdatomic.h>

#include "recording/recording.h"
#include "util/error.h"

#define ARCHIVE_DIRECTORY "binaries"

/* The file handles of a running profiler. Each function may block, and returns a descriptor or -1. */
struct archive_source {
    /* Opens the binary for reading; for JIT code, its perf map. */
    int (*open)(const void *context, const struct recording *recording, uint32_t binary);
    /* Opens the original file with O_PATH, but only if the binary must be archived. */
    int (*pin_unreachable)(const void *context, const struct recording *recording, uint32_t binary);
    const void *context;
};

/* The destination of the copies. */
struct archive {
    int directory;
    int shared_directory;    /* The parent of all intervals, which gets hard links; or -1. */
    atomic_uint *sync_count; /* If not NULL, counts the copies that are being synced. */
};

/* Opens the copy of a binary in the output directory at `path`. The copy may contain different code, which the caller
 * must check. Returns -1 with errno set. Follows no symlink, which under sudo could expose any file to the invoking
 * user. */
int archive_open(const char *path, const struct recording *recording, uint32_t binary);

/* Stores `descriptor` as a binary of `recording`, unless a copy of at least its size exists. The copy belongs
 * to the invoking user only if that user can read `original`. */
struct error *archive_add(struct archive archive, const struct recording *recording, uint32_t binary, int descriptor,
                          int original);
/* Stores all binaries that no path reaches. A failure affects only its binary; the first error is returned. */
struct error *archive_add_unreachable(struct archive archive, const struct recording *recording,
                                      const struct archive_source *source);

/* Removes the copies of binaries that `recording` does not have. */
void archive_prune_unrecorded(int directory, const struct recording *recording);
/* Removes the shared copies that no interval links to. */
void archive_prune_unlinked(int directory);
