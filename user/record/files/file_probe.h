/* The privileged first step of the worker that parses a sampled file: opens the file, verifies its inode key against
 * the BPF program's, and optionally copies it. Each step can block on a file system, so the main process does none. The
 * result is sent on a socket that the worker closes before parsing. */
#pragma once

#include "record/files/tracked_file.h"
#include "record/sampler.h"
#include "util/container/hash_table.h"

struct file_probe {
    struct sampler *sampler;
    uint32_t slot;                          /* For sampler_identify_file(). */
    const struct pinned_file *file;         /* NULL to search `directories` for the name in `expected_file`. */
    const struct file_event *expected_file; /* NULL if any file will do. */
    const struct string_table *directories;
    int copy_directory; /* Receives an O_TMPFILE copy; -1 for none. */
    int sockets[2];     /* The main process's end, and the worker's. */
};

struct file_probe_result {
    struct file_event ring_event; /* The BPF program's description of the file, with ID 0. */
    struct file_status status;
    int original, copy; /* O_PATH descriptors, which the receiver closes. `copy` may be -1. */
};

/* In the main process, before the fork. */
struct error *file_probe_create_sockets(struct file_probe *probe);
/* In the worker. `descriptor` becomes the file to read, and `path` that of the original, which the caller frees. */
struct error *file_probe_run(const struct file_probe *probe, int *descriptor, char **path);
/* In the main process, with its end of the sockets. Returns false if file_probe_run() did not succeed. */
bool file_probe_receive(int socket, struct file_probe_result *result);
