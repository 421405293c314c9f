#include "record/files/copy_cache.h"

#include "util/clock.h"

#define MAX_AGE (600 * SECOND)

enum {
    MAX_FILE_SIZE = 8 << 20,
    MAX_TOTAL_SIZE = 64 << 20,
};

bool copy_cache_is_candidate(const struct file_status *status)
{
    return status->link_count && status->size <= MAX_FILE_SIZE &&
           status->change_time + MAX_AGE > clock_read(CLOCK_REALTIME);
}

static uint64_t get_total_size(const struct file_cache *files)
{
    uint64_t total = 0;
    ARRAY_FOR_EACH (build, files->builds)
        total += (*build)->file.copy ? (*build)->file.status.size : 0;
    for (int slot = 0; slot < WORKER_POOL_SIZE; slot++)
        total += files->jobs[slot].copy_size;
    return total;
}

/* Drops copies, oldest first, until `total` is at most `limit`. Returns the new total. The only remaining
 * bytes of a sampled file are never dropped. */
static uint64_t drop_copies(struct file_cache *files, bool sampled, uint64_t total, uint64_t limit)
{
    for (size_t i = 0; i < files->builds.count && total > limit; i++) {
        struct tracked_file *file = &files->builds.items[i]->file;
        if (file->copy && files->builds.items[i]->sampled == sampled &&
            (!sampled || tracked_file_has_intact_original(file))) {
            pinned_file_destroy(TAKE(file->copy));
            total -= file->status.size;
        }
    }
    return total;
}

bool copy_cache_reserve(struct file_cache *files, uint64_t size, bool sampled)
{
    uint64_t limit = MAX_TOTAL_SIZE - size, total = drop_copies(files, false, get_total_size(files), limit);
    return (sampled ? drop_copies(files, true, total, limit) : total) <= limit;
}

void copy_cache_expire(struct file_cache *files)
{
    ARRAY_FOR_EACH (build, files->builds) {
        struct tracked_file *file = &(*build)->file;
        if (file->copy && (!copy_cache_is_candidate(&file->status) || tracked_file_is_deleted(file)) &&
            tracked_file_has_intact_original(file))
            pinned_file_destroy(TAKE(file->copy));
    }
}
