/* The kernel types that the BPF programs read, with only the members they use. libbpf relocates the member offsets at
 * load time (CO-RE). A type with a "___suffix" is the layout in another kernel release. */
#pragma once

#include <linux/bpf.h>
#include <linux/types.h>
#include <stdbool.h>

#include ARCHITECTURE_TYPES

#define VM_READ 0x1
#define VM_WRITE 0x2
#define VM_EXEC 0x4
#define VM_MAYSHARE 0x80
#define VM_PFNMAP 0x400
#define VM_LOCKED 0x2000
#define VM_IO 0x4000
#define VM_HUGETLB 0x400000
#define VM_WIPEONFORK 0x2000000
#define VM_DONTDUMP 0x4000000
#define VM_MIXEDMAP 0x10000000

#define SECRETMEM_MAGIC 0x5345434d
#define TMPFS_MAGIC 0x01021994

#define S_IFMT 0170000
#define S_IFREG 0100000

#define PF_IO_WORKER 0x10
#define PF_USER_WORKER 0x4000 /* Since Linux 6.4. The bit is unused in 6.1 to 6.3. */
#define PF_KTHREAD 0x200000

#define E2BIG 7

/* Part of the kernel's ABI, so it needs no relocation. */
struct bpf_perf_event_data {
    struct pt_regs regs;
    __u64 sample_period, addr;
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct maple_tree {
    void *ma_root;
};

struct seqcount {
    unsigned sequence;
};

struct mm_struct___6_4 {
    int mm_lock_seq;
};

struct mm_struct {
    struct maple_tree mm_mt;
    struct seqcount mm_lock_seq;
    unsigned long start_code, end_code, start_data, task_size;
    mm_context_t context;
};

struct timespec64 {
    __s64 tv_sec;
    long tv_nsec;
};

struct super_block {
    __u32 s_dev;
    unsigned long s_magic;
};

struct inode {
    struct super_block *i_sb;
    unsigned short i_mode;
    unsigned i_nlink;
    unsigned long i_ino;
    __s64 i_size;
    __u32 i_generation;
    __s64 i_mtime_sec, i_ctime_sec;
    __u32 i_mtime_nsec, i_ctime_nsec;
};

struct inode___6_6 {
    struct timespec64 __i_mtime, __i_ctime;
};

struct inode___6_1 {
    struct timespec64 i_mtime, i_ctime;
};

struct qstr {
    const unsigned char *name;
};

struct dentry {
    struct qstr d_name;
};

struct path {
    struct dentry *dentry;
};

struct file {
    struct path f_path;
    struct inode *f_inode;
};

struct vm_area_struct {
    unsigned long vm_start, vm_end, vm_flags, vm_pgoff;
    struct mm_struct *vm_mm;
    struct file *vm_file;
    struct anon_vma *anon_vma;
};

struct upid {
    int nr;
    struct pid_namespace *ns;
};

struct pid {
    unsigned int level;
    struct upid numbers[1];
};

struct kernfs_node {
    const char *name;
};

struct cgroup {
    int level;
    struct kernfs_node *kn;
    struct cgroup *ancestors[1];
};

struct css_set {
    struct cgroup *dfl_cgrp;
};

struct task_struct {
    unsigned int flags;
    unsigned in_execve : 1;
    int pid, tgid;
    char comm[16];
    struct mm_struct *mm;
    struct task_struct *group_leader;
    struct pid *thread_pid;
    struct css_set *cgroups;
    __u64 start_time, self_exec_id;
    struct thread_struct thread;
};

#pragma clang attribute pop
