/* A recording session: the target, the perf events, the BPF program, the file cache and the event loop that drains the
 * maps. */
#pragma once

#include "record/recording_builder.h"
#include "record/target/target.h"

#define BRANCH_EVENT_NONE "none"

struct session;

struct session_options {
    struct target_options target;
    ARRAY(struct event) events; /* Without rates. Empty for the default. */
    const char *branch_event;   /* Sampled beside the default event. NULL for `branches`, if it overflows. */
    struct sampling_rate rate;
    uint64_t duration; /* 0 for no limit. */
    uint32_t depth;
    uint32_t trace_length;
    bool is_trace_length_given, is_budget_given;
    uint32_t budget_ppm;   /* --overhead, in millionths; 0 for no limit. */
    uint32_t table_memory; /* Bytes: a power of two. */
    uint32_t map_entries;  /* 0 to follow the rate. */
    bool keeps_thread_ids;
    bool leaf_only;
    bool verbose;
};

/* Checks the kernel, and finds the target or forks the command. Call it after preflight_check_process() and before any
 * thread starts. From here on SIGINT, SIGTERM and SIGHUP only end the sampling. The options must outlive the session.
 * Destroy `created` even after a failure. */
struct error *session_create(const struct session_options *options, struct session **created);
/* Loads the BPF program, and the unwind tables that the target is known to need. `scratch_directory` takes
 * nameless files. `debug_directories`, which must outlive the session, may have debug files with CFI. */
struct error *session_prepare(struct session *session, int scratch_directory, struct string_list debug_directories);
void session_destroy(struct session *session);

/* Sets `start_time`, on the monotonic clock. --duration counts from it. */
struct error *session_start(struct session *session, uint64_t *start_time);
/* Samples until the monotonic clock reaches `deadline`, the current chunk is full, or the recording is over
 * and sampling has stopped. It waits for no worker, terminal or file system. */
struct error *session_run(struct session *session, uint64_t deadline, bool *has_ended);

/* The chunk that drains go to. It has its events from the start. */
const struct aggregator_chunk *session_get_chunk(const struct session *session);
const struct file_cache *session_get_files(const struct session *session);

struct session_progress {
    uint64_t taken, lost; /* Samples since the start. */
};

struct session_progress session_get_progress(const struct session *session);

/* Moves what the kernel has counted into the current chunk. */
struct error *session_drain(struct session *session);
/* Call it straight after session_drain(). Returns the current chunk, and starts the next. */
struct aggregator_chunk session_take_chunk(struct session *session);
/* Counts the samples of the current chunk as lost, and frees their memory. */
void session_discard_samples(struct session *session);
/* Allows the eviction of files that have samples only in chunks before number `first_open_chunk`. */
void session_release_files(struct session *session, uint64_t first_open_chunk);

/* Waits for the ELF summaries of the sampled files, and frees the BPF maps. The file cache stays valid. */
void session_stop(struct session *session);

/* Whether it has received a termination signal. */
bool session_was_interrupted(const struct session *session);

/* Waits for a launched command, unless a further signal comes, and returns its status. */
int session_wait_for_command(struct session *session);
