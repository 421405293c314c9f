#include "record/files/file_index.h"

#include <sys/mman.h>

#include "record/files/process_files.h"
#include "util/file.h"

char *file_index_make_key(const struct sampled_file *file)
{
    if (file->build)
        return concat(file->build->elf_summary.build_id, file->build->elf_summary.code_hash, NULL);
    const struct inode_key *key = &file->ring_event.inode_key;
    return string_format("%x-%llx-%x-%llx", key->device, key->inode, key->generation, key->change_time);
}

void file_index_init(struct file_index *index, const struct file_cache *files)
{
    *index = (struct file_index){files, .next = xcalloc(files->sampled.count, sizeof(*index->next))};
    for (uint32_t row = 0; row < files->sampled.count; row++) {
        AUTO_FREE char *key = file_index_make_key(hash_table_at(&files->sampled, row));
        uint32_t number = string_table_intern(&index->keys, key);
        if (number == index->first.count)
            ARRAY_PUSH(index->first, HASH_TABLE_NONE);
        index->next[row] = index->first.items[number];
        index->first.items[number] = row;
    }
}

void file_index_deinit(struct file_index *index)
{
    string_table_deinit(&index->keys);
    free(index->first.items);
    free(index->next);
}

static uint32_t find_first_row(const struct file_index *index, const struct recording *recording, uint32_t binary)
{
    const struct recording_binary *row = recording_get_binary(recording, binary);
    AUTO_FREE char *key =
        concat(recording_get_string(recording, row->build_id), recording_get_string(recording, row->code_hash), NULL);
    uint32_t number = string_table_find(&index->keys, key);
    return number == HASH_TABLE_NONE ? HASH_TABLE_NONE : index->first.items[number];
}

static uint64_t get_elf_size(const struct file_cache_build *build)
{
    return build->elf_summary.embedded_size ?: build->file.status.size;
}

/* The build with the largest intact file, since the others are stripped. */
static const struct file_cache_build *find_best_build(const struct file_index *index, uint32_t first_row)
{
    const struct file_cache_build *best = NULL;
    for (uint32_t row = first_row; row != HASH_TABLE_NONE; row = index->next[row]) {
        const struct sampled_file *file = hash_table_at(&index->files->sampled, row);
        if (file->build && (!best || get_elf_size(file->build) > get_elf_size(best)) &&
            tracked_file_is_intact(&file->build->file))
            best = file->build;
    }
    return best;
}

/* An ELF file inside a larger file is extracted, so that all later steps see a file of its own. */
static int open_build(const struct file_cache_build *build)
{
    AUTO_CLOSE int descriptor = tracked_file_open(&build->file);
    const struct elf_summary *summary = &build->elf_summary;
    if (descriptor < 0 || !summary->embedded_size)
        return TAKE_DESCRIPTOR(descriptor);
    AUTO_CLOSE int copy = memfd_create("embedded", MFD_CLOEXEC);
    return copy >= 0 && file_extract_range(copy, descriptor, summary->embedded_start, summary->embedded_size)
               ? TAKE_DESCRIPTOR(copy)
               : -1;
}

int file_index_open(const void *context, const struct recording *recording, uint32_t binary)
{
    const struct file_index *index = context;
    uint32_t row = find_first_row(index, recording, binary);
    const struct sampled_file *file = row == HASH_TABLE_NONE ? NULL : hash_table_at(&index->files->sampled, row);
    if (file && file->ring_event.inode_key.kind == FILE_ANONYMOUS) {
        AUTO_CLOSE int temporary_directory = pinned_file_duplicate(file->pinned);
        return process_open_perf_map(temporary_directory, &file->ring_event);
    }
    const struct file_cache_build *best = find_best_build(index, row);
    return best ? open_build(best) : -1;
}

int file_index_pin_unreachable(const void *context, const struct recording *recording, uint32_t binary)
{
    const struct file_index *index = context;
    uint32_t first_row = find_first_row(index, recording, binary);
    const struct file_cache_build *best = find_best_build(index, first_row);
    for (uint32_t row = first_row; best && !best->elf_summary.embedded_size && row != HASH_TABLE_NONE;
         row = index->next[row])
        if (tracked_file_is_at(&best->file,
                               ((const struct sampled_file *)hash_table_at(&index->files->sampled, row))->path))
            return -1;
    return best ? pinned_file_duplicate(best->file.original) : -1;
}
