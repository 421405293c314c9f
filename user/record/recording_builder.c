#include "record/recording_builder.h"

#include "record/files/file_index.h"
#include "recording/merge.h"

static uint64_t get_link_address(const void *context, uint32_t binary, uint64_t offset)
{
    const struct sampled_file *file = ((const struct sampled_file *const *)context)[binary];
    if (!file)
        return offset;
    offset |= (uint64_t)file->ring_event.inode_key.window << 32;
    return file->build ? elf_summary_offset_to_address(&file->build->elf_summary, offset) : offset;
}

static uint32_t add_unread(struct recording *recording, const char *key, const char *name, const char *error_message)
{
    uint32_t binary = recording_add_binary(recording, BINARY_UNREAD, key, name);
    recording_get_binary(recording, binary)->read_error = recording_intern(recording, error_message);
    return binary;
}

static uint32_t add_binary(struct recording *recording, const struct sampled_file *file)
{
    if (!file)
        return add_unread(recording, "", "[unknown]", "too many new files appeared at once to open them all");
    const char *name = file->path && *file->path ? lbasename(file->path) : file->ring_event.name;
    if (file->build) {
        const struct elf_summary *elf_summary = &file->build->elf_summary;
        if (*elf_summary->embedded_name)
            name = elf_summary->embedded_name;
        uint32_t binary = recording_add_elf(recording, elf_summary->build_id, elf_summary->code_hash, name);
        recording_add_file_metadata(recording, binary, elf_summary->machine, elf_summary->soname,
                                    file->build->file.status.modify_time);
        return binary;
    }
    AUTO_FREE char *key = file_index_make_key(file);
    if (file->ring_event.inode_key.kind == FILE_ANONYMOUS)
        return recording_add_binary(recording, BINARY_ANONYMOUS, key, "[anonymous]");
    return add_unread(recording, key, name,
                      file->error_message ?: "opening the file timed out; its file system may be stalled");
}

bool recording_builder_is_ready(const struct aggregator_chunk *chunk, const struct file_cache *files)
{
    HASH_TABLE_FOR_EACH (struct aggregator_file, aggregated, chunk->files) {
        const struct sampled_file *file = file_cache_find(files, aggregated->id);
        if (file && sampled_file_is_pending(file))
            return false;
    }
    return true;
}

void recording_builder_build(const struct aggregator_chunk *chunk, const struct file_cache *files,
                             struct recording *recording)
{
    size_t count = chunk->files.count;
    AUTO_FREE const struct sampled_file **sampled = xcalloc(count, sizeof(*sampled));
    AUTO_FREE uint32_t *binaries = xcalloc(count, sizeof(*binaries));
    for (size_t i = 0; i < count; i++) {
        sampled[i] = file_cache_find(files, ((const struct aggregator_file *)hash_table_at(&chunk->files, i))->id);
        binaries[i] = recording_is_kernel_binary(&chunk->recording, i)
                          ? recording_copy_binary(recording, &chunk->recording, i)
                          : add_binary(recording, sampled[i]);
        if (sampled[i] && sampled[i]->path)
            recording_add_path(recording, binaries[i], sampled[i]->path);
    }
    recording_merge(recording, &chunk->recording, &(struct recording_relocation){binaries, get_link_address, sampled});
}
