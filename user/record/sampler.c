#include "record/sampler.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "sampler.skel.h"
#include "unwind_table.h"
#include "util/file.h"
#include "util/log.h"

/* Each batch iterates over the hash map from its start, and cannot be preempted. */
#define MAX_DRAIN_BATCHES 16

/* A memory mapping of part of a BPF array. Most are short-lived, so that the pages do not also count toward the RSS.
 * While sampling, maps are accessed only through views and programs: bpf/drain.h explains why. */
struct map_view {
    void *data;
    size_t page_offset, size; /* `size` is 0 unless `data` is mapped. */
};

struct sampler {
    struct sampler_bpf *skeleton;
    struct map_view cpu_view;
    struct sampler_cpu_state *cpus;
    int cpu_count;
    uint32_t kernel_text_status; /* The error number from the BPF program locate_kernel_text. */
};

static struct error *map_view_init(struct map_view *view, const struct bpf_map *map, size_t offset, size_t size)
{
    size_t page_offset = offset % getpagesize();
    char *pages = view->data =
        mmap(NULL, page_offset + size, PROT_READ | PROT_WRITE, MAP_SHARED, bpf_map__fd(map), offset - page_offset);
    if (pages == MAP_FAILED)
        return error_system("cannot mmap %zu bytes at offset %zu of BPF map %s", size, offset, bpf_map__name(map));
    *view = (struct map_view){pages + page_offset, page_offset, size};
    return NULL;
}

static void map_view_deinit(struct map_view *view)
{
    if (view->size)
        munmap((char *)view->data - view->page_offset, view->page_offset + view->size);
}

static struct error *call_program(const struct bpf_program *program, uint64_t first, uint64_t second, uint32_t *result)
{
    uint64_t arguments[] = {first, second};
    LIBBPF_OPTS(bpf_test_run_opts, options, .ctx_in = arguments, .ctx_size_in = sizeof(arguments));
    if (bpf_prog_test_run_opts(bpf_program__fd(program), &options))
        return error_system("cannot call the BPF program %s", bpf_program__name(program));
    *result = options.retval;
    return NULL;
}

static void size_maps(struct sampler *sampler, const struct sampler_settings *settings)
{
    struct sampler_bpf *skeleton = sampler->skeleton;
    bpf_map__set_max_entries(skeleton->maps.cpus, sampler->cpu_count);
    uint32_t node_capacity = settings->node_capacity + settings->thread_capacity;
    bpf_map__set_max_entries(skeleton->maps.nodes_0, node_capacity);
    bpf_map__set_max_entries(skeleton->maps.nodes_1, node_capacity);
    bpf_map__set_max_entries(skeleton->maps.node_batch, node_capacity / MAX_DRAIN_BATCHES + 1);
    bpf_map__set_max_entries(skeleton->maps.kernel_descriptions, 2 * KERNEL_DESCRIPTION_SLOTS);
    bpf_map__set_max_entries(skeleton->maps.file_list, FILE_LIMIT);
    bpf_map__set_max_entries(skeleton->maps.ranges, 2 * settings->range_capacity);
    bpf_map__set_max_entries(skeleton->maps.tracers, settings->tracer_count);
    bpf_map__set_autocreate(skeleton->maps.tracers, settings->trace_length);
    bpf_map__set_value_size(skeleton->maps.tables,
                            settings->table_words * sizeof(uint32_t) + sizeof(struct unwind_rule));

    bool processes = settings->target == TARGET_PROCESSES;
    bpf_map__set_max_entries(skeleton->maps.target_processes, processes ? PROCESS_ID_LIMIT / 64 : 1);
    bpf_program__set_autoload(skeleton->progs.on_fork, processes);
    bpf_program__set_autoload(skeleton->progs.on_cgroup_move, processes);
    bpf_program__set_autoload(skeleton->progs.add_process, processes);
}

static struct error *identify_mapping(struct sampler *sampler, uint32_t slot, const void *address,
                                      struct file_event *file)
{
    uint32_t found = 0;
    TRY(call_program(sampler->skeleton->progs.identify_file, (uintptr_t)address, slot, &found));
    if (!found)
        return error_create("BPF program identify_file found no mapping at address %p", address);
    /* A forked worker does not inherit libbpf's mapping of the global variables. */
    CLEANUP(map_view_deinit) struct map_view view = {0};
    size_t offset = offsetof(struct sampler_bpf__bss, identified_files) + slot * sizeof(*file);
    TRY(map_view_init(&view, sampler->skeleton->maps.bss, offset, sizeof(*file)));
    memcpy(file, view.data, sizeof(*file));
    return NULL;
}

/* Self-test of the maple tree walk in bpf/mappings.h. Fails on a kernel with a different node encoding. */
static bool test_mapping_walk(struct sampler *sampler)
{
    const void *addresses[] = {sampler, &sampler, (const void *)test_mapping_walk, (const void *)malloc};
    for (size_t i = 0; i < ARRAY_SIZE(addresses); i++) {
        struct file_event file;
        AUTO_ERROR struct error *error = identify_mapping(sampler, 0, addresses[i], &file);
        if (error)
            return false;
    }
    return true;
}

static struct error *load_object(struct sampler *sampler, const struct sampler_options *options)
{
    AUTO_CLOSE int btf_file = memfd_create("btf", MFD_CLOEXEC);
    if (btf_file < 0)
        return error_system("cannot create a memory file for the kernel's BTF types");
    AUTO_FREE char *btf_path = string_format("/proc/self/fd/%d", btf_file);
    LIBBPF_OPTS(bpf_object_open_opts, open_options, .btf_custom_path = btf_path);
    struct sampler_bpf *skeleton = sampler->skeleton = sampler_bpf__open_opts(&open_options);
    if (!skeleton)
        return error_system("cannot open the BPF object");
    TRY(kernel_btf_write_subset(options->kernel_btf, bpf_object__btf(skeleton->obj), btf_file));
    skeleton->rodata->settings = options->settings;
    size_maps(sampler, &options->settings);
    if (sampler_bpf__load(skeleton) == 0)
        return NULL;
    if (errno != EPERM)
        return error_system("cannot load the BPF object (--verbose shows the verifier log)");
    return error_create("the kernel does not permit BPF: loading requires CAP_BPF and CAP_PERFMON in the initial "
                        "user namespace, and no seccomp filter or lockdown that blocks bpf()");
}

struct error *sampler_create(const struct sampler_options *options, struct sampler **created)
{
    struct sampler *sampler = *created = xcalloc(1, sizeof(*sampler));
    if (!options->verbose)
        libbpf_set_print(NULL);
    sampler->cpu_count = libbpf_num_possible_cpus();
    if (sampler->cpu_count < 0)
        return error_system("cannot count the CPUs in /sys/devices/system/cpu/possible");
    TRY(load_object(sampler, options));

    struct sampler_bpf *skeleton = sampler->skeleton;
    TRY(map_view_init(&sampler->cpu_view, skeleton->maps.cpus, 0, sampler->cpu_count * sizeof(*sampler->cpus)));
    sampler->cpus = sampler->cpu_view.data;
    if (options->settings.target == TARGET_CGROUP &&
        bpf_map_update_elem(bpf_map__fd(skeleton->maps.target_cgroup), &(uint32_t){0}, &options->cgroup, BPF_ANY))
        return error_system("cannot store cgroup descriptor %d in BPF map target_cgroup", options->cgroup);
    TRY(call_program(skeleton->progs.adopt_namespace, 0, 0, &(uint32_t){0}));
    TRY(call_program(skeleton->progs.locate_kernel_text, 0, 0, &sampler->kernel_text_status));

    if (!options->leaf_only && !test_mapping_walk(sampler)) {
        log_message("this kernel's VMA maple tree has an unknown layout: recording without callers and traces");
        skeleton->bss->use_find_vma = true;
    }
    skeleton->bss->use_find_vma |= options->leaf_only;
    if (sampler_bpf__attach(skeleton))
        return error_system("cannot attach to the scheduler's tracepoints");
    return NULL;
}

void sampler_destroy(struct sampler *sampler)
{
    if (!sampler)
        return;
    map_view_deinit(&sampler->cpu_view);
    sampler_bpf__destroy(sampler->skeleton);
    free(sampler);
}

/* libbpf maps global variables and ring buffers itself, and does not expose all of the addresses. */
struct error *sampler_hide_maps_from_children(void)
{
    AUTO_FREE struct bytes maps = {0};
    TRY(file_read(AT_FDCWD, "/proc/self/maps", &maps));
    for (char *rest = maps.data, *line; (line = strsep(&rest, "\n")) && *line;) {
        uintptr_t start = strtoull(line, &line, 16), end = strtoull(line + 1, &line, 16);
        if (strstr(line, " anon_inode:bpf-map") && madvise((void *)start, end - start, MADV_DONTFORK))
            return error_system("cannot set MADV_DONTFORK on the BPF map at address %#lx", start);
    }
    return NULL;
}

int sampler_get_program_fd(const struct sampler *sampler)
{
    return bpf_program__fd(sampler->skeleton->progs.on_sample);
}

int sampler_get_ring_buffer_fd(const struct sampler *sampler)
{
    return bpf_map__fd(sampler->skeleton->maps.ring_events);
}

struct error *sampler_add_process(struct sampler *sampler, pid_t process)
{
    return call_program(sampler->skeleton->progs.add_process, process, 0, &(uint32_t){0});
}

void sampler_add_process_on_exec(struct sampler *sampler, pid_t process)
{
    sampler->skeleton->bss->exec_target_pid = process;
}

void sampler_set_cgroup_scoped(struct sampler *sampler, bool cgroup_scoped)
{
    sampler->skeleton->bss->cgroup_scoped = cgroup_scoped;
}

void sampler_set_interrupt_time(struct sampler *sampler, uint32_t event, uint32_t nanoseconds)
{
    sampler->skeleton->bss->interrupt_ns[event] = nanoseconds;
}

struct sampler_cpu_progress sampler_get_cpu_progress(const struct sampler *sampler, int cpu, uint32_t event)
{
    const volatile struct sampler_cpu_state *state = &sampler->cpus[cpu];
    return (struct sampler_cpu_progress){state->sample_counts[event], state->target_time};
}

struct error *sampler_identify_file(struct sampler *sampler, uint32_t slot, int descriptor, struct file_event *file)
{
    void *address = mmap(NULL, 1, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (address == MAP_FAILED)
        return error_system("cannot mmap file descriptor %d", descriptor);
    struct error *error = identify_mapping(sampler, slot, address, file);
    munmap(address, 1);
    return error;
}

/* A failed call only causes another RING_EVENT_FILE. */
uint32_t sampler_resolve_file(struct sampler *sampler, uint32_t id, const struct inode_key *inode_key, uint32_t table,
                              struct code_layout layout, bool notify)
{
    sampler->skeleton->bss->layout_argument = layout;
    sampler->skeleton->bss->file_argument = (struct file_event){.id = id, .inode_key = *inode_key};
    uint32_t resolved_id = 0;
    error_destroy(call_program(sampler->skeleton->progs.resolve_file, table, notify, &resolved_id));
    return resolved_id;
}

uint32_t sampler_add_file(struct sampler *sampler, const struct inode_key *inode_key)
{
    return sampler_resolve_file(sampler, 0, inode_key, UNWIND_TABLE_NOT_LOADED, (struct code_layout){0}, false);
}

struct kernel_text sampler_get_kernel_text(const struct sampler *sampler)
{
    return sampler->skeleton->bss->kernel_text;
}

bool sampler_is_kernel_text_hidden(const struct sampler *sampler)
{
    return sampler->kernel_text_status == EPERM;
}

const char *sampler_describe_kernel_address(struct sampler *sampler, uint64_t address)
{
    AUTO_ERROR struct error *error =
        call_program(sampler->skeleton->progs.describe_kernel_address, address, 0, &(uint32_t){0});
    return error ? "" : sampler->skeleton->bss->described_address;
}

/* Waits until all samples in progress have completed. Much faster than an RCU grace period. */
static void wait_for_samples(const struct sampler *sampler)
{
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    for (int cpu = 0; cpu < sampler->cpu_count; cpu++) {
        const __u64 *sequence = &sampler->cpus[cpu].sequence;
        __u64 initial = __atomic_load_n(sequence, __ATOMIC_ACQUIRE);
        while (initial % 2 && __atomic_load_n(sequence, __ATOMIC_ACQUIRE) == initial)
            sched_yield();
    }
}

void sampler_evict_files(struct sampler *sampler, bool (*is_stale)(void *context, uint32_t id), void *context)
{
    const struct sampler_bpf *skeleton = sampler->skeleton;
    CLEANUP(map_view_deinit) struct map_view view = {0};
    uint32_t count = 0;
    /* After a failure, the files stay in the map until a later eviction. */
    error_destroy(map_view_init(&view, skeleton->maps.file_list, 0, FILE_LIMIT * sizeof(struct file_list_entry))
                      ?: call_program(skeleton->progs.list_files, 0, 0, &count));
    const struct file_list_entry *files = view.data;
    for (uint32_t i = 0; i < count; i++)
        if (is_stale(context, files[i].id))
            error_destroy(call_program(skeleton->progs.evict_file, i, 0, &(uint32_t){0}));
    wait_for_samples(sampler);
}

struct error *sampler_write_unwind_table(struct sampler *sampler, uint32_t position, const void *table, size_t size)
{
    CLEANUP(map_view_deinit) struct map_view view = {0};
    TRY(map_view_init(&view, sampler->skeleton->maps.tables, position * sizeof(uint32_t), size));
    memcpy(view.data, table, size);
    return NULL;
}

static struct sampler_totals sum_totals(const struct sampler *sampler, uint32_t generation)
{
    struct sampler_totals sum = {0};
    for (int cpu = 0; cpu < sampler->cpu_count; cpu++) {
        const volatile struct sampler_totals *totals = &sampler->cpus[cpu].totals[generation];
        for (size_t i = 0; i < ARRAY_SIZE(sum.counters); i++)
            sum.counters[i] += totals->counters[i];
        for (size_t i = 0; i < ARRAY_SIZE(sum.trace_ends); i++)
            sum.trace_ends[i] += totals->trace_ends[i];
    }
    return sum;
}

struct sampler_totals sampler_peek_totals(const struct sampler *sampler)
{
    return sum_totals(sampler, sampler->skeleton->bss->generation);
}

bool sampler_needs_drain(const struct sampler *sampler)
{
    const struct sampler_bpf *skeleton = sampler->skeleton;
    uint32_t generation = skeleton->bss->generation;
    uint32_t node_count = __atomic_load_n(&skeleton->bss->node_count[generation], __ATOMIC_RELAXED);
    uint32_t range_count = __atomic_load_n(&skeleton->bss->range_count[generation], __ATOMIC_RELAXED);
    uint32_t thread_count = __atomic_load_n(&skeleton->bss->thread_node_count[generation], __ATOMIC_RELAXED);
    return node_count >= skeleton->rodata->settings.node_capacity / 2 ||
           (thread_count && thread_count >= skeleton->rodata->settings.thread_capacity / 2) ||
           (range_count && range_count >= skeleton->rodata->settings.range_capacity / 2);
}

static struct error *drain_nodes(struct sampler_bpf *skeleton, struct sampler_drain_batch *batch)
{
    size_t max_count =
        MIN((size_t)skeleton->bss->node_count[batch->generation] + skeleton->bss->thread_node_count[batch->generation],
            bpf_map__max_entries(skeleton->maps.nodes_0));
    skeleton->bss->node_count[batch->generation] = skeleton->bss->thread_node_count[batch->generation] = 0;
    batch->node_keys = xmalloc(max_count * sizeof(*batch->node_keys));
    batch->node_values = xmalloc(max_count * sizeof(*batch->node_values));
    size_t batch_capacity = bpf_map__max_entries(skeleton->maps.node_batch);
    CLEANUP(map_view_deinit) struct map_view view = {0};
    TRY(map_view_init(&view, skeleton->maps.node_batch, 0, batch_capacity * sizeof(struct node_entry)));
    const struct node_entry *nodes = view.data;
    const struct bpf_program *program =
        batch->generation ? skeleton->progs.drain_nodes_1 : skeleton->progs.drain_nodes_0;
    for (uint32_t count = batch_capacity; count == batch_capacity && batch->node_count < max_count;) {
        TRY(call_program(program, 0, 0, &count));
        for (size_t i = 0; i < count && batch->node_count < max_count; i++) {
            batch->node_keys[batch->node_count] = nodes[i].key;
            batch->node_values[batch->node_count++] = nodes[i].value;
        }
    }
    return NULL;
}

static struct error *drain_ranges(struct sampler_bpf *skeleton, struct sampler_drain_batch *batch)
{
    size_t count = skeleton->bss->range_count[batch->generation], capacity = skeleton->rodata->settings.range_capacity;
    skeleton->bss->range_count[batch->generation] = 0;
    CLEANUP(map_view_deinit) struct map_view view = {0};
    size_t size = capacity * sizeof(struct range_entry);
    TRY(map_view_init(&view, skeleton->maps.ranges, batch->generation * size, size));
    batch->ranges = xmalloc(count * sizeof(*batch->ranges));
    struct range_entry *slots = view.data;
    for (struct range_entry *slot = slots; slot < slots + capacity && batch->range_count < count; slot++) {
        if (slot->first) {
            batch->ranges[batch->range_count++] = *slot;
            *slot = (struct range_entry){0};
        }
    }
    return NULL;
}

static struct error *drain_kernel_descriptions(struct sampler_bpf *skeleton, struct sampler_drain_batch *batch)
{
    CLEANUP(map_view_deinit) struct map_view view = {0};
    size_t size = KERNEL_DESCRIPTION_SLOTS * sizeof(*batch->kernel_descriptions);
    TRY(map_view_init(&view, skeleton->maps.kernel_descriptions, batch->generation * size, size));
    batch->kernel_descriptions = memcpy(xmalloc(size), view.data, size);
    memset(view.data, 0, size);
    return NULL;
}

struct error *sampler_drain(struct sampler *sampler, struct sampler_drain_batch *batch)
{
    struct sampler_bpf *skeleton = sampler->skeleton;
    uint32_t old = skeleton->bss->generation;
    __atomic_store_n(&skeleton->bss->generation, !old, __ATOMIC_SEQ_CST);
    wait_for_samples(sampler);

    *batch = (struct sampler_drain_batch){.generation = old, .totals = sum_totals(sampler, old)};
    for (int cpu = 0; cpu < sampler->cpu_count; cpu++)
        sampler->cpus[cpu].totals[old] = (struct sampler_totals){0};
    TRY(drain_nodes(skeleton, batch));
    TRY(drain_kernel_descriptions(skeleton, batch));
    return drain_ranges(skeleton, batch);
}

void sampler_drain_batch_deinit(struct sampler_drain_batch *batch)
{
    free(batch->node_keys);
    free(batch->node_values);
    free(batch->ranges);
    free(batch->kernel_descriptions);
}
