#include "store/archive_index.h"

#include <errno.h>
#include <sys/stat.h>

#include "store/archive.h"
#include "util/log.h"

void archive_index_init(struct archive_index *index)
{
    *index = (struct archive_index){0};
    recording_init(&index->archived);
}

void archive_index_deinit(struct archive_index *index)
{
    recording_deinit(&index->archived);
    free(index->copies.items);
}

/* A sum can give a code hash to a binary that was archived without one. */
static uint32_t find_copy(const struct archive_index *index, const struct recording *recording, uint32_t binary)
{
    const struct recording_binary *row = recording_get_binary(recording, binary);
    const struct string_table *strings = &index->archived.strings;
    struct recording_binary key = {
        .kind = row->kind,
        .build_id = string_table_find(strings, recording_get_string(recording, row->build_id)),
        .code_hash = string_table_find(strings, recording_get_string(recording, row->code_hash))};
    uint32_t copy = hash_table_find(&index->archived.binaries, &key);
    key.code_hash = 0;
    return copy == HASH_TABLE_NONE ? hash_table_find(&index->archived.binaries, &key) : copy;
}

static void add_copy(struct archive_index *index, const struct recording *recording, uint32_t binary, const char *path)
{
    AUTO_CLOSE int descriptor = archive_open(path, recording, binary);
    if (descriptor < 0 && errno == EACCES)
        log_message("%s: the copy of %s is left out, since only root may read it", path,
                    recording_get_binary_name(recording, binary));
    struct stat status;
    if (descriptor < 0 || fstat(descriptor, &status))
        return;
    uint32_t copy = recording_copy_binary(&index->archived, recording, binary);
    if (copy == index->copies.count)
        ARRAY_PUSH(index->copies, (struct archive_index_copy){path, status.st_size});
    else if ((COMPARE(status.st_size, index->copies.items[copy].size)
                  ?: strcmp(path, index->copies.items[copy].directory)) > 0)
        index->copies.items[copy] = (struct archive_index_copy){path, status.st_size};
}

static bool has_archive(const char *path)
{
    AUTO_FREE char *archive_path = concat(path, "/" ARCHIVE_DIRECTORY, NULL);
    return access(archive_path, F_OK) == 0;
}

void archive_index_add(struct archive_index *index, const struct recording *recording, const char *path)
{
    if (has_archive(path))
        for (uint32_t binary = 0; binary < recording->binaries.count; binary++)
            add_copy(index, recording, binary, path);
}

void archive_index_add_missing(struct archive_index *index, const struct recording *recording, const char *path)
{
    if (has_archive(path))
        for (uint32_t binary = 0; binary < recording->binaries.count; binary++)
            if (find_copy(index, recording, binary) == HASH_TABLE_NONE)
                add_copy(index, recording, binary, path);
}

int archive_index_open(const struct archive_index *index, const struct recording *recording, uint32_t binary)
{
    uint32_t copy = find_copy(index, recording, binary);
    errno = ENOENT;
    return copy == HASH_TABLE_NONE ? -1 : archive_open(index->copies.items[copy].directory, &index->archived, copy);
}

struct error *archive_index_copy_all(const struct archive_index *index, int directory)
{
    struct archive archive = {directory, .shared_directory = -1};
    for (uint32_t binary = 0; binary < index->copies.count; binary++) {
        const char *path = index->copies.items[binary].directory,
                   *name = recording_get_binary_name(&index->archived, binary);
        AUTO_CLOSE int copy = archive_open(path, &index->archived, binary);
        if (copy < 0)
            return error_system("cannot read the copy of %s in %s", name, path);
        TRY(error_context(archive_add(archive, &index->archived, binary, copy, copy), name));
    }
    return NULL;
}
