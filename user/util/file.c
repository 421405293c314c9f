#include "util/file.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "util/clock.h"
#include "util/process/account.h"

enum {
    READ_STEP = 1 << 16,
    COPY_STEP = 16 << 20,
    FREE_SPACE_RESERVE = 256 << 20,
    STAT_BLOCK_SIZE = 512,
};

int file_open_regular(int directory, const char *path)
{
    /* O_PATH pins the file without opening it, so its type cannot change after the check. */
    AUTO_CLOSE int pinned = openat(directory, path, O_PATH | O_CLOEXEC);
    return pinned < 0 ? -1 : file_reopen_regular(pinned);
}

int file_reopen_regular(int pinned)
{
    struct stat status;
    if (fstat(pinned, &status))
        return -1;
    if (!S_ISREG(status.st_mode)) {
        errno = S_ISDIR(status.st_mode) ? EISDIR : EINVAL;
        return -1;
    }
    return file_reopen(pinned, O_RDONLY | O_NONBLOCK);
}

int file_reopen(int descriptor, int flags)
{
    AUTO_FREE char *link = string_format("/proc/self/fd/%d", descriptor);
    return open(link, flags | O_CLOEXEC);
}

char *file_get_path(int descriptor)
{
    static const char mark[] = " (deleted)";
    AUTO_FREE char *link = string_format("/proc/self/fd/%d", descriptor);
    char target[PATH_MAX];
    ssize_t length = readlink(link, target, sizeof(target)), mark_length = strlen(mark);
    if (length > mark_length && memcmp(target + length - mark_length, mark, mark_length) == 0)
        length -= mark_length;
    return xstrndup(target, MAX(length, 0));
}

struct error *file_read_up_to(int descriptor, const char *name, size_t gibibytes, struct bytes *content)
{
    AUTO_ARRAY(char, buffer);
    struct stat status;
    size_t expected = fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode) ? status.st_size : 0;
    for (ssize_t size = 1; size; buffer.count += size) {
        expected = MAX(expected, buffer.count);
        if (expected > gibibytes << 30)
            return error_create("%s is larger than the limit of %zu GiB", name, gibibytes);
        ARRAY_RESERVE(buffer, expected + READ_STEP);
        size = TEMP_FAILURE_RETRY(read(descriptor, buffer.items + buffer.count, buffer.capacity - buffer.count));
        if (size < 0)
            return error_system("cannot read %s", name);
    }
    buffer.items[buffer.count] = '\0';
    *content = (struct bytes){TAKE(buffer.items), buffer.count};
    return NULL;
}

struct error *file_read_descriptor(int descriptor, const char *name, struct bytes *content)
{
    return file_read_up_to(descriptor, name, 1, content);
}

struct error *file_read(int directory, const char *path, struct bytes *content)
{
    AUTO_CLOSE int descriptor = openat(directory, path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return error_system("cannot open %s", path);
    return file_read_descriptor(descriptor, path, content);
}

uint64_t file_read_number(int directory, const char *path, const char *key, uint64_t fallback)
{
    AUTO_FREE struct bytes content = {0};
    error_destroy(file_read(directory, path, &content));
    const char *match = content.data ? strstr(content.data, key) : NULL;
    return match ? strtoull(match + strlen(key), NULL, 10) : fallback;
}

bool file_write_all(int descriptor, const void *content, size_t size)
{
    const char *data = content;
    for (ssize_t written = 0; size; data += written, size -= written)
        if ((written = TEMP_FAILURE_RETRY(write(descriptor, data, size))) < 0)
            return false;
    return true;
}

bool file_write_at(int descriptor, const void *data, size_t size, uint64_t offset)
{
    return lseek(descriptor, offset, SEEK_SET) >= 0 && file_write_all(descriptor, data, size);
}

bool file_copy_range(int descriptor, uint64_t offset, int source, uint64_t source_offset, uint64_t size)
{
    if (lseek(descriptor, offset, SEEK_SET) < 0)
        return false;
    for (off_t position = source_offset, end = source_offset + size; position < end;) {
        errno = EIO; /* For a source that has become shorter. */
        if (sendfile(descriptor, source, &position, MIN(end - position, COPY_STEP)) <= 0)
            return false;
    }
    return true;
}

bool file_extract_range(int descriptor, int source, uint64_t offset, uint64_t size)
{
    for (off_t end = offset, limit = offset + size; end < limit;) {
        off_t start = lseek(source, end, SEEK_DATA);
        /* ENXIO means that no data follows. */
        if (start < 0 && errno != ENXIO)
            return false;
        if (start < 0 || start >= limit)
            break;
        end = lseek(source, start, SEEK_HOLE);
        if (end < 0 || !file_copy_range(descriptor, start - offset, source, start, MIN(end, limit) - start))
            return false;
    }
    return ftruncate(descriptor, size) == 0;
}

bool file_copy(int descriptor, int source)
{
    struct stat status;
    return fstat(source, &status) == 0 && file_extract_range(descriptor, source, 0, status.st_size);
}

bool file_has_space_for_copy(int directory, int source)
{
    struct stat status;
    struct statvfs space;
    if (fstat(source, &status) || fstatvfs(directory, &space) || !space.f_blocks)
        return true;
    uint64_t available = (uint64_t)space.f_bavail * space.f_frsize;
    return (uint64_t)MIN(status.st_size, status.st_blocks * STAT_BLOCK_SIZE) <=
           available - MIN(available / 2, FREE_SPACE_RESERVE);
}

static char *make_staged_path(const char *path)
{
    return concat(path, FILE_PARTIAL_SUFFIX, NULL);
}

void file_discard(int directory, const char *path)
{
    AUTO_FREE char *staged = make_staged_path(path);
    unlinkat(directory, staged, 0);
}

struct error *file_stage(int directory, const char *path, enum file_owner owner, file_filler *fill, const void *context)
{
    file_discard(directory, path);
    AUTO_FREE char *staged = make_staged_path(path);
    AUTO_CLOSE int descriptor = openat(directory, staged, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (descriptor < 0)
        return error_system("cannot write %s", path);
    if (owner == FILE_OWNER_INVOKING_USER)
        account_chown_to_invoking(descriptor);
    struct error *error = fill(context, descriptor, path);
    sync_file_range(descriptor, 0, 0, SYNC_FILE_RANGE_WRITE);
    if (!error && close(TAKE_DESCRIPTOR(descriptor)))
        error = error_system("cannot write %s", path);
    if (error)
        file_discard(directory, path);
    return error;
}

/* EINVAL comes from a file system that has no such operation. */
static bool sync_descriptor(int descriptor)
{
    return fsync(descriptor) == 0 || errno == EINVAL;
}

struct error *file_commit(int directory, const char *path)
{
    AUTO_FREE char *staged = make_staged_path(path);
    AUTO_CLOSE int descriptor = openat(directory, staged, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (descriptor >= 0 && sync_descriptor(descriptor) && renameat(directory, staged, directory, path) == 0)
        return NULL;
    struct error *error = error_system("cannot write %s", path);
    file_discard(directory, path);
    return error;
}

struct error *file_sync_parent(int directory, const char *path)
{
    AUTO_FREE char *parent_path = string_format("%.*s.", (int)(lbasename(path) - path), path);
    /* A directory that may be written but not read cannot be synced. */
    AUTO_CLOSE int parent = openat(directory, parent_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return parent < 0 || sync_descriptor(parent) ? NULL : error_system("cannot sync the directory of %s", path);
}

struct error *file_write_with(int directory, const char *path, file_filler *fill, const void *context)
{
    TRY(file_stage(directory, path, FILE_OWNER_INVOKING_USER, fill, context));
    TRY(file_commit(directory, path));
    return file_sync_parent(directory, path);
}

struct error *file_fill_with_bytes(const void *bytes, int descriptor, const char *name)
{
    const struct bytes *content = bytes;
    return file_write_all(descriptor, content->data, content->size) ? NULL : error_system("cannot write %s", name);
}

struct error *file_write(int directory, const char *path, const void *data, size_t size)
{
    return file_write_with(directory, path, file_fill_with_bytes, &(struct bytes){(char *)data, size});
}

struct file_names file_list(int directory)
{
    struct file_names names = {0};
    int descriptor = openat(directory, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *stream = descriptor < 0 ? NULL : fdopendir(descriptor);
    if (!stream) {
        descriptor_release(&descriptor);
        return names;
    }
    for (const struct dirent *entry; (entry = readdir(stream));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            ARRAY_PUSH(names, xstrdup(entry->d_name));
    closedir(stream);
    ARRAY_SORT(names, compare_strings);
    return names;
}

void file_names_deinit(struct file_names *names)
{
    ARRAY_FOR_EACH (name, *names)
        free(*name);
    free(names->items);
}

void file_remove_tree(int directory, const char *name)
{
    AUTO_CLOSE int inner = openat(directory, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    CLEANUP(file_names_deinit) struct file_names names = file_list(inner);
    ARRAY_FOR_EACH (entry, names)
        file_remove_tree(inner, *entry);
    unlinkat(directory, name, inner >= 0 ? AT_REMOVEDIR : 0);
}

uint64_t file_get_mtime(int descriptor)
{
    struct stat status;
    return fstat(descriptor, &status) || status.st_mtim.tv_sec < 0 ? 0 : clock_to_nanoseconds(status.st_mtim);
}
