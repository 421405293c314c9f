/* File I/O: reading complete files, atomic and durable writes, sparse copies and directory listings. Paths are relative
 * to the descriptor `directory`, which may be AT_FDCWD. */
#pragma once

#include <fcntl.h>

#include "util/container/array.h"
#include "util/error.h"

#define FILE_PARTIAL_SUFFIX ".partial" /* Appended to the name of a staged file. */
#define FILE_BUFFER_SIZE (256 << 10)   /* The stdio buffer for large output. */

/* Opens a regular file for reading. Returns -1 with errno set for anything else, and never opens a device
 * or waits on a pipe. */
int file_open_regular(int directory, const char *path);

/* Like file_open_regular(), for the O_PATH descriptor `pinned`. */
int file_reopen_regular(int pinned);

/* Opens the file of `descriptor` again with `flags`. Returns -1 on failure. */
int file_reopen(int descriptor, int flags);

/* The path of an open file, without the kernel's mark for a deleted one; or an empty string. It does not
 * access the file system. The caller frees it. */
char *file_get_path(int descriptor);

/* These set errno on failure. */
bool file_write_all(int descriptor, const void *content, size_t size);
bool file_write_at(int descriptor, const void *data, size_t size, uint64_t offset);
bool file_copy_range(int descriptor, uint64_t offset, int source, uint64_t source_offset, uint64_t size);
/* Writes the `size` bytes at `offset` of `source` to the empty file `descriptor`. Holes stay holes. */
bool file_extract_range(int descriptor, int source, uint64_t offset, uint64_t size);
/* The same for all of `source`. */
bool file_copy(int descriptor, int source);

/* Whether a copy of `source` would leave the file system of `directory` at least half of its free space, or
 * 256 MiB. Copies of binaries must not take the space that recordings need. */
bool file_has_space_for_copy(int directory, int source);

/* Each reads to the end of the file, and NUL-terminates `content`. `name` is for errors. The size limit is `gibibytes`,
 * or else 1 GiB. */
struct error *file_read_up_to(int descriptor, const char *name, size_t gibibytes, struct bytes *content);
struct error *file_read_descriptor(int descriptor, const char *name, struct bytes *content);
struct error *file_read(int directory, const char *path, struct bytes *content);

/* The decimal number after the first `key` in a small file of /proc or /sys, or `fallback`. `key` may be empty. */
uint64_t file_read_number(int directory, const char *path, const char *key, uint64_t fallback);

/* Writes a file's content. `name` is for errors. */
typedef struct error *file_filler(const void *context, int descriptor, const char *name);

/* `context` is a struct bytes. */
file_filler file_fill_with_bytes;

/* Each replaces `path` atomically with a file that is private to the invoking user, and returns once that is on stable
 * storage. A symbolic link at `path` is replaced, not followed. */
struct error *file_write(int directory, const char *path, const void *data, size_t size);
struct error *file_write_with(int directory, const char *path, file_filler *fill, const void *context);

enum file_owner {
    FILE_OWNER_INVOKING_USER,
    FILE_OWNER_PROCESS, /* Root, under sudo. */
};

/* The steps of file_write_with(). Many files take far less time if all are staged before any is committed. */

/* Writes `path` under a temporary name. */
struct error *file_stage(int directory, const char *path, enum file_owner owner, file_filler *fill,
                         const void *context);
/* Syncs the staged file and renames it to `path`. A failure discards it. */
struct error *file_commit(int directory, const char *path);
void file_discard(int directory, const char *path);
/* Makes the entries of the directory that holds `path` durable. "." names `directory` itself. */
struct error *file_sync_parent(int directory, const char *path);

struct file_names {
    char **items;
    size_t count, capacity;
};

/* Returns the sorted names in `directory`, without "." and "..". The list is empty if `directory` cannot be read. */
struct file_names file_list(int directory);
void file_names_deinit(struct file_names *names);

/* Removes `name` recursively, without following symbolic links. Errors are ignored. */
void file_remove_tree(int directory, const char *name);

/* In nanoseconds since 1970; 0 if it is unknown. */
uint64_t file_get_mtime(int descriptor);
