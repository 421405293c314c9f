/* Loads the BPF object and accesses its maps: targets, sampled files, unwind tables, and draining of samples. */
#pragma once

#include <sys/types.h>

#include "record/kernel_btf.h"
#include "sampler_types.h"
#include "util/container/array.h"
#include "util/error.h"

struct sampler;

struct sampler_options {
    struct sampler_settings settings;
    const struct btf *kernel_btf;
    int cgroup;     /* Directory descriptor, for TARGET_CGROUP. */
    bool leaf_only; /* Do not walk the kernel's VMA maple tree. */
    bool verbose;   /* Show libbpf's messages and the verifier's log. */
};

/* Destroy `created` even after a failure. */
struct error *sampler_create(const struct sampler_options *options, struct sampler **created);
void sampler_destroy(struct sampler *sampler);

/* Sets MADV_DONTFORK on all current memory mappings of BPF maps. */
struct error *sampler_hide_maps_from_children(void);

/* The returned descriptors remain owned by `sampler`. */
int sampler_get_program_fd(const struct sampler *sampler);
int sampler_get_ring_buffer_fd(const struct sampler *sampler);

struct error *sampler_add_process(struct sampler *sampler, pid_t process);

/* Makes `process` a target at its next exec. */
void sampler_add_process_on_exec(struct sampler *sampler, pid_t process);

/* Enables or disables RING_EVENT_LEFT_CGROUP. */
void sampler_set_cgroup_scoped(struct sampler *sampler, bool cgroup_scoped);

/* Sets the cost of one interrupt of `event` outside the BPF program. */
void sampler_set_interrupt_time(struct sampler *sampler, uint32_t event, uint32_t nanoseconds);

/* Totals of one CPU since the start. */
struct sampler_cpu_progress {
    uint64_t sample_count; /* Of one event, including the samples that thinning dropped. */
    uint64_t target_time;  /* In nanoseconds. */
};

struct sampler_cpu_progress sampler_get_cpu_progress(const struct sampler *sampler, int cpu, uint32_t event);

/* Fills `file` with the inode key, mtime and size that the BPF program sees for `descriptor`. Forked workers may call
 * this concurrently, each with its own `slot` below IDENTIFY_SLOTS. */
struct error *sampler_identify_file(struct sampler *sampler, uint32_t slot, int descriptor, struct file_event *file);

/* Assigns an ID to a file not yet sampled, and disables its RING_EVENT_FILE. Returns 0 if the map is full. */
uint32_t sampler_add_file(struct sampler *sampler, const struct inode_key *inode_key);

/* Sets the unwind table of file `id`, and its `layout` unless that is zeroed. Later samples in the file send
 * RING_EVENT_FILE only if `notify` is set. Returns the file's ID, or 0. */
uint32_t sampler_resolve_file(struct sampler *sampler, uint32_t id, const struct inode_key *inode_key, uint32_t table,
                              struct code_layout layout, bool notify);

/* Evicts the files for which `is_stale` returns true. Their next sample assigns a new ID and sends RING_EVENT_FILE. On
 * return, no sample in progress uses their unwind tables. */
void sampler_evict_files(struct sampler *sampler, bool (*is_stale)(void *context, uint32_t id), void *context);

struct error *sampler_write_unwind_table(struct sampler *sampler, uint32_t position, const void *table, size_t size);

/* Zeroed if the kernel's symbols are unavailable. Samples then have no kernel frames. */
struct kernel_text sampler_get_kernel_text(const struct sampler *sampler);

/* Whether they are unavailable because this process may not see kernel addresses. */
bool sampler_is_kernel_text_hidden(const struct sampler *sampler);

/* Returns what printk's %pS prints for `address` now. The result is valid until the next call. */
const char *sampler_describe_kernel_address(struct sampler *sampler, uint64_t address);

/* Returns the totals of the active generation. */
struct sampler_totals sampler_peek_totals(const struct sampler *sampler);

/* Returns whether the active generation's node or range map is half full. */
bool sampler_needs_drain(const struct sampler *sampler);

/* The contents of one generation. */
struct sampler_drain_batch {
    uint32_t generation;
    struct sampler_totals totals;
    size_t node_count, range_count;
    struct node_key *node_keys;
    struct node_value *node_values;
    struct range_entry *ranges;
    struct kernel_description *kernel_descriptions; /* Indexed by KERNEL_DESCRIPTION_SLOT(). */
};

/* Switches generations and moves the previous one into `batch`. No sample is lost or split between the two. */
struct error *sampler_drain(struct sampler *sampler, struct sampler_drain_batch *batch);
void sampler_drain_batch_deinit(struct sampler_drain_batch *batch);
