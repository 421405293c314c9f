/* References to files, in any number and whatever RLIMIT_NOFILE is. A pinned file is an O_PATH descriptor,
 * which keeps a deleted file alive, and which can be taken and closed without a request to the file system.
 *
 * The limit applies to each descriptor table. So once enough files are pinned, their descriptors move to the
 * private table of a thread, from which /proc opens them again. */
#pragma once

#include "util/container/array.h"

struct pinned_file;

/* A zeroed struct is empty. */
struct pinned_files {
    ARRAY(struct pinned_file *) local; /* Those in the process's own descriptor table. */
};

/* Call it after every file has been destroyed. */
void pinned_files_deinit(struct pinned_files *files);

/* Takes over `descriptor`. Returns NULL if that is -1. */
struct pinned_file *pinned_file_create(struct pinned_files *files, int descriptor);
/* Accepts NULL. Not for forked processes. */
void pinned_file_destroy(struct pinned_file *file);

/* A new O_PATH descriptor, or -1 with errno set. A forked process may call it until it drops its privileges,
 * provided that its parent has not destroyed the file. */
int pinned_file_duplicate(const struct pinned_file *file);
/* The same for a descriptor that can be read. It blocks if the file system does. */
int pinned_file_open(const struct pinned_file *file);
