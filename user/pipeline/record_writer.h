/* Writes the samples of `record`: checkpoints, finished outputs, uploads and run summaries. These functions block on
 * workers and file systems, so they run in forked processes while sampling continues. */
#pragma once

#include "pipeline/incremental_output.h"
#include "record/session.h"

struct record_writer_config {
    struct session_options session;
    uint64_t interval;                /* In nanoseconds; 0 outside continuous mode. */
    uint64_t retained_interval_count; /* 0 for all. */
    uint64_t checkpoint_period;       /* In nanoseconds. */
    struct string_list labels;        /* Each KEY=VALUE. */
};

/* All but `tick` may be called in a forked process. */
struct record_writer_callbacks {
    /* Reports the finished directory at `path`. `results` is NULL where one line is enough, as for an interval. */
    void (*print_summary)(const char *path, const struct recording *recording, const struct profile_results *results);
    /* Each queues finished samples for upload, or is NULL. The second is as in struct incremental_output. */
    struct error *(*push)(void *context, const struct recording *recording);
    struct error *(*push_excerpt)(void *context, const struct recording_excerpt *excerpt);
    /* Called about twice a second while sampling. Must not block. */
    void (*tick)(void *context);
    void *context;
};

/* One output, with the chunks that are not known to be on disk. */
struct record_writer_output {
    struct incremental_output target;
    ARRAY(struct aggregator_chunk) chunks;
    uint32_t written_count; /* How many earlier chunks are on disk. */
    bool has_samples;
};

struct record_writer {
    const struct record_writer_config *config;
    const struct analyzer_request *request;
    struct output_directory *directory;
    struct record_writer_callbacks callbacks;
    const struct file_cache *files;
    uint64_t run_id;               /* Random. With its number, it identifies a chunk. */
    const struct log_relay *relay; /* For the progress line; NULL while sampling continues. */
};

/* Result flags of record_writer_finish_interval(). */
enum {
    INTERVAL_RESULT_SAMPLED = 1,
    INTERVAL_RESULT_SELECTED = 2, /* Every --binary got a profile. */
    INTERVAL_RESULT_FAILED = 4,
    INTERVAL_RESULT_NOT_PUSHED = 8,
};

/* Frees the first `count` chunks, which are on disk. */
void record_writer_output_drop_chunks(struct record_writer_output *output, size_t count);
void record_writer_output_deinit(struct record_writer_output *output);

/* Stores the chunks of `output`. With `is_checkpoint`, also saves what a crash would lose: the names of JIT code,
 * and the binaries that no path reaches. */
struct error *record_writer_store_chunks(const struct record_writer *writer, const struct record_writer_output *output,
                                         bool is_checkpoint);

/* Each stores the chunks, finishes the output and pushes it. */

struct error *record_writer_finish_single(const struct record_writer *writer,
                                          const struct record_writer_output *output);
/* Logs failures, which affect only this interval, and returns the result flags. With `is_last`, prints the run
 * summary of all intervals. */
unsigned record_writer_finish_interval(const struct record_writer *writer, const struct record_writer_output *output,
                                       bool is_last);

struct error *record_writer_create_no_samples_error(void);
