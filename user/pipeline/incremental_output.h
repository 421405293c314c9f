/* The output of `record` while it is being written: one recording, or one interval. Checkpoints append chunks to
 * its file, so a crash loses only the samples since the last checkpoint. All progress is stored on disk, so any
 * forked process can run the next step, and each step is idempotent. */
#pragma once

#include "pipeline/output_job.h"
#include "recording/storage.h"
#include "store/intervals.h"

struct incremental_output {
    const struct output_directory *directory;
    bool is_interval;
    /* Names the staging subdirectory; 0 to write into `directory` itself. A single recording is staged only
     * under OUTPUT_OVERWRITE, where the old one remains until the end. */
    uint64_t sequence;
    uint64_t first_sequence;   /* The first sequence number of this run. */
    enum interval_state state; /* The state of the staging subdirectory. */
    /* Optional. Gets the samples that the run has added, with their symbols, before an interval is published. After a
     * crash it gets them again, or for the first time, when the interval is recovered or the recording is continued. */
    struct error *(*push)(void *context, const struct recording_excerpt *excerpt);
    void *push_context;
};

/* The first output of a run. Each further interval has the next sequence number. */
struct incremental_output incremental_output_create(const struct output_directory *directory, bool is_interval);

/* Stores `chunk` as chunk `index` of this output, counted from 0, unless it is already stored. */
struct error *incremental_output_add_chunk(const struct incremental_output *output, uint32_t index,
                                           const struct recording *chunk);
/* Archives the binaries of `recording` that no path reaches. */
struct error *incremental_output_archive(const struct incremental_output *output, const struct recording *recording,
                                         const struct archive_source *source);

struct incremental_output_result {
    struct recording recording; /* The sum of all chunks. */
    bool is_truncated;          /* Outer frames or thread IDs were removed to bound the memory. The file has them. */
    struct analyzer_request request;
    struct profile_results profiles;
    char *path;                     /* The finished directory, or NULL until then. */
    struct recording_reader chunks; /* Reads the file as it was before the chunks were summed. */
    struct error *push_error;       /* From `push`. It does not keep the output from being finished. */
};

void incremental_output_result_init(struct incremental_output_result *result, const struct analyzer_request *request);
void incremental_output_result_deinit(struct incremental_output_result *result);

/* Sums the chunks, writes the profiles, and publishes the output. Under OUTPUT_OVERWRITE, the old output is removed
 * once there are new samples. After a failure, an interval keeps its staging name. */
struct error *incremental_output_finish(const struct incremental_output *output,
                                        struct incremental_output_result *result);
/* Call it after publishing an interval. Prunes to `retained_count` intervals, and finishes earlier staged ones. */
void incremental_output_prune_and_recover(const struct incremental_output *output, size_t retained_count,
                                          const struct analyzer_request *request);
/* Writes the profiles and the summary of the sum of all intervals into their directory. */
struct error *incremental_output_summarize(const struct output_directory *directory,
                                           struct incremental_output_result *result);

/* A read-only view of the binaries and inline stacks of `recording`, without samples. Do not deinitialize it. */
struct recording incremental_output_view_symbols(const struct recording *recording);
