#include "record/files/eviction.h"

#include "record/files/copy_cache.h"
#include "util/clock.h"

/* How long a file may go unsampled. Deleted files and JIT code are seldom sampled again. */
#define IDLE_LIMIT (600 * SECOND)
#define UNLINKED_IDLE_LIMIT (30 * SECOND)
#define URGENT_IDLE_LIMIT SECOND
/* After this time, a file that could not be read is tried again. */
#define FAILURE_LIFETIME (600 * SECOND)

struct eviction {
    struct file_cache *files;
    uint64_t now;
    bool urgent;
};

static bool needs_unwind_memory(const struct file_cache *files, const struct file_cache_build *build)
{
    return build && build->table == UNWIND_TABLE_NO_SPACE &&
           build->table_words + UNWIND_TABLE_FIRST_POSITION <= files->memory.size;
}

bool eviction_is_urgent(const struct file_cache *files)
{
    size_t entries = 0;
    HASH_TABLE_FOR_EACH (struct sampled_file, file, files->sampled)
        if (!file->is_evicted && (++entries > FILE_LIMIT / 2 || needs_unwind_memory(files, file->build)))
            return true;
    return false;
}

static bool is_stale(const struct eviction *eviction, const struct sampled_file *file)
{
    const struct file_cache *files = eviction->files;
    /* After eviction, its next sample sends an event, and the table is loaded. */
    if (needs_unwind_memory(files, file->build) && unwind_memory_has_space(&files->memory, file->build->table_words))
        return true;
    if (file->failed_at && eviction->now - file->failed_at > FAILURE_LIFETIME)
        return true;
    uint64_t idle = eviction->now - file->last_used;
    if (eviction->urgent)
        return idle > URGENT_IDLE_LIMIT;
    return idle > IDLE_LIMIT ||
           (idle > UNLINKED_IDLE_LIMIT && (!file->build || tracked_file_is_deleted(&file->build->file)));
}

static bool evict_if_stale(void *context, uint32_t id)
{
    const struct eviction *eviction = context;
    struct sampled_file *file = file_cache_find(eviction->files, id);
    /* An entry whose event never arrived sends a new one under its next ID. */
    if (!file)
        return eviction->urgent;
    return file->is_evicted = !sampled_file_is_pending(file) && is_stale(eviction, file);
}

/* A file that was evicted before the last drain cannot occur in a later one. */
static void free_evicted_files(struct file_cache *files, uint64_t first_open_chunk)
{
    struct hash_table retained = HASH_TABLE_OF(struct sampled_file, ring_event);
    HASH_TABLE_FOR_EACH (struct sampled_file, file, files->sampled) {
        if (file->is_evicted && !sampled_file_is_pending(file) && file->last_chunk < first_open_chunk)
            sampled_file_deinit(file);
        else
            *(struct sampled_file *)hash_table_upsert(&retained, file) = *file;
    }
    hash_table_deinit(&files->sampled);
    files->sampled = retained;
}

static void free_unused_builds(struct file_cache *files)
{
    ARRAY_FOR_EACH (build, files->builds)
        (*build)->referenced = (*build)->table_referenced = false;
    HASH_TABLE_FOR_EACH (struct sampled_file, file, files->sampled) {
        if (file->build) {
            file->build->referenced = true;
            file->build->table_referenced |= !file->is_evicted;
        }
    }
    size_t retained_count = 0;
    for (size_t i = 0; i < files->builds.count; i++) {
        struct file_cache_build *build = files->builds.items[i];
        if (!build->table_referenced && build->table >= UNWIND_TABLE_FIRST_POSITION) {
            unwind_memory_free(&files->memory, build->table);
            files->freed_table_count++;
        }
        if (!build->table_referenced)
            build->table = UNWIND_TABLE_NOT_LOADED;
        if (build->referenced)
            files->builds.items[retained_count++] = build;
        else
            file_cache_destroy_build(build);
    }
    files->builds.count = retained_count;
}

static void mark_sampled_files(struct file_cache *files, const struct aggregator_chunk *chunk)
{
    HASH_TABLE_FOR_EACH (struct aggregator_file, aggregated, chunk->files) {
        struct sampled_file *file = file_cache_find(files, aggregated->id);
        if (file) {
            file->last_used = aggregated->last_sampled;
            file->last_chunk = chunk->number;
        }
    }
}

void eviction_run(struct file_cache *files, const struct aggregator_chunk *chunk, uint64_t first_open_chunk)
{
    mark_sampled_files(files, chunk);
    free_evicted_files(files, first_open_chunk);
    struct eviction eviction = {files, clock_read_monotonic(), eviction_is_urgent(files)};
    sampler_evict_files(files->sampler, evict_if_stale, &eviction);
    free_unused_builds(files);
    copy_cache_expire(files);
}
