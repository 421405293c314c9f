/* The cache of sampled files, by the BPF program's file ID: pins each file, has a worker read its ELF summary, and
 * uploads its unwind table. No function here waits for a worker or for a sampled file's file system. */
#pragma once

#include "binary/elf/elf_summary.h"
#include "record/files/tracked_file.h"
#include "record/files/unwind_memory.h"
#include "record/ring_reader.h"
#include "record/sampler.h"
#include "util/container/hash_table.h"
#include "util/process/worker_pool.h"

/* The files with the same code at the same file offsets. They share one unwind table and one tracked file, in any
 * number of containers. */
struct file_cache_build {
    struct elf_summary elf_summary;
    struct tracked_file file;
    uint32_t table; /* As in struct file_entry. */
    size_t table_words;
    bool sampled;
    bool referenced, table_referenced; /* Marks for eviction. */
};

enum sampled_file_state {
    SAMPLED_FILE_UNOPENED, /* A later ring buffer event may succeed. */
    SAMPLED_FILE_QUEUED,   /* Waiting for a worker, or for a retry. */
    SAMPLED_FILE_PARSING,  /* A worker is reading it. */
    SAMPLED_FILE_RESOLVED, /* It has a build or an error, or is JIT code. */
};

struct sampled_file {
    uint64_t id;

    struct file_event ring_event;
    enum sampled_file_state state;
    unsigned attempts;
    unsigned retry_count; /* Of workers that failed or could not be started. */
    uint64_t retry_time;  /* When its next worker may start. */
    uint64_t failed_at;   /* When its last attempt or retry failed; 0 while there are more. */
    char *path;
    char *error_message;
    struct pinned_file *pinned; /* For its next worker. For JIT code, the process's /tmp. */
    struct file_cache_build *build;
    uint64_t last_used;
    uint64_t last_chunk;     /* The number of the last chunk that has samples in it; 0 for none. */
    bool has_repeated_event; /* Only a sample or an exec repeats an event. */
    bool is_evicted;         /* From the BPF program's map. */
};

/* What one worker does. */
struct file_cache_job {
    uint32_t id;                /* 0 for a file that is preloaded, and has no ID yet. */
    bool copy_only;             /* The file has its build, which lacks a copy. */
    struct pinned_file *pinned; /* NULL if the file has to be searched for. */
    uint64_t copy_size;         /* Reserved for the copy that the worker makes; 0 for none. */
    uint64_t freed_table_count; /* Its value in the cache when the worker started. */
    int socket;                 /* For the result of its probe. */
};

struct file_cache {
    struct sampler *sampler;
    int scratch_directory;
    struct string_list debug_directories; /* Not owned. */
    bool needs_tables;
    struct pinned_files pinned;
    struct hash_table sampled; /* Of struct sampled_file. */
    ARRAY(struct file_cache_build *) builds;
    struct string_table directories; /* The directories of the first files, each with a trailing slash. */
    struct hash_table preloaded;     /* The device and inode of each. */
    struct unwind_memory memory;
    uint64_t freed_table_count;
    ARRAY(struct file_cache_job) queue;
    ARRAY(uint32_t) delayed_ids; /* Of the files that wait for their `retry_time`. */
    struct worker_pool pool;
    struct file_cache_job jobs[WORKER_POOL_SIZE]; /* For each used slot of the pool. */
};

void file_cache_init(struct file_cache *files, struct sampler *sampler, const struct sampler_settings *settings,
                     int scratch_directory, struct string_list debug_directories);
/* Cancels all jobs. The sampler may be destroyed afterwards, and the files stay valid. */
void file_cache_cancel_jobs(struct file_cache *files);
/* Accepts a zeroed struct. */
void file_cache_deinit(struct file_cache *files);

/* Returns NULL if no ring buffer event has arrived for `id`. */
struct sampled_file *file_cache_find(const struct file_cache *files, uint64_t id);

/* Each takes over the descriptor, which is of O_PATH. */
void file_cache_handle_event(struct file_cache *files, const struct ring_event *ring_event);
void file_cache_preload(struct file_cache *files, int descriptor);
void file_cache_preload_vdso(struct file_cache *files);

/* Takes the results of the workers that are done, and starts others. Call it whenever a descriptor of the
 * pool is readable, and every WORKER_POLL_MILLISECONDS while the pool has workers. */
void file_cache_run_jobs(struct file_cache *files);

/* Whether `file` is queued for a worker or being parsed. */
bool sampled_file_is_pending(const struct sampled_file *file);
void sampled_file_deinit(struct sampled_file *file);
void file_cache_destroy_build(struct file_cache_build *build);
