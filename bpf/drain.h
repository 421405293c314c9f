/* Programs that read and delete hash map entries for user space, through arrays that it maps: draining of nodes and
 * eviction of files.
 *
 * During a map system call, the kernel skips every perf event program on that CPU. If a preemptible kernel switches
 * tasks meanwhile, their samples are lost without being counted. BPF_PROG_TEST_RUN and mmap have no such effect. */
#pragma once

#include "count.h"
#include "locate.h"

MMAPABLE_ARRAY(node_batch, struct node_entry);

/* Stops the iteration when `node_batch` is full. */
static long move_node(void *map, const struct node_key *key, const struct node_value *value, __u32 *count)
{
    struct node_entry *entry = bpf_map_lookup_elem(&node_batch, &(__u32){*count});
    if (!entry)
        return 1;
    entry->key = *key;
    entry->value = *value;
    bpf_map_delete_elem(map, &entry->key);
    ++*count;
    return 0;
}

/* Each returns the number of nodes moved to `node_batch`. */
SEC("raw_tp")
int drain_nodes_0(void)
{
    __u32 count = 0;
    bpf_for_each_map_elem(&nodes_0, move_node, &count, 0);
    return count;
}

SEC("raw_tp")
int drain_nodes_1(void)
{
    __u32 count = 0;
    bpf_for_each_map_elem(&nodes_1, move_node, &count, 0);
    return count;
}

MMAPABLE_ARRAY(file_list, struct file_list_entry);

static long list_file(void *map, const struct inode_key *key, const struct file_entry *value, __u32 *count)
{
    (void)map;
    struct file_list_entry *entry = bpf_map_lookup_elem(&file_list, &(__u32){*count});
    if (!entry)
        return 1;
    entry->inode_key = *key;
    entry->id = value->id;
    ++*count;
    return 0;
}

/* Copies the keys and IDs of `files` to `file_list`, and returns their number. */
SEC("raw_tp")
int list_files(void)
{
    __u32 count = 0;
    bpf_for_each_map_elem(&files, list_file, &count, 0);
    return count;
}

/* Deletes the file at index args[0] of `file_list` from `files`. */
SEC("raw_tp")
int evict_file(struct bpf_raw_tracepoint_args *context)
{
    struct file_list_entry *entry = bpf_map_lookup_elem(&file_list, &(__u32){context->args[0]});
    if (entry)
        bpf_map_delete_elem(&files, &entry->inode_key);
    return 0;
}
