/* Types shared by the BPF programs and user space: settings, map keys and values, counters and ring buffer events. */
#pragma once

#include <linux/types.h>

#define DEPTH_LIMIT 1024
#define AUXILIARY_DEPTH 2
#define KERNEL_DEPTH_LIMIT 128   /* The kernel's default of kernel.perf_event_max_stack is one less. */
#define KERNEL_STACK_MIN_DEPTH 5 /* With a smaller --depth, a sample gets only the kernel's leaf. */
#define TRACE_BRANCH_LIMIT 128   /* Maximum value of --trace, in taken branches. */
#define EVENT_LIMIT 8
#define PROCESS_ID_LIMIT (4 * 1024 * 1024) /* The kernel's PID_MAX_LIMIT. */
#define FILE_LIMIT 8192
#define IDENTIFY_SLOTS 64 /* Concurrent callers of sampler_identify_file(). */

enum target_kind {
    TARGET_ALL,
    TARGET_PROCESSES,
    TARGET_CGROUP,
};

/* Constant at load time, so that the verifier eliminates unused code. */
struct sampler_settings {
    __u32 target; /* enum target_kind */
    __u32 depth;
    __u32 trace_length;
    __u32 table_words;      /* Size of the unwind table memory: a power of two. */
    __u32 node_capacity;    /* Maximum number of nodes per generation. */
    __u32 thread_capacity;  /* Maximum number of NODE_THREAD entries in addition to those; 0 keeps no thread IDs. */
    __u32 range_capacity;   /* Maximum number of address ranges per generation. */
    __u32 nmi_events;       /* A bit for each event whose samples arrive in NMI context. */
    __u32 auxiliary_events; /* A bit for each event that gets AUXILIARY_DEPTH frames at most, and no traces. */
    __u32 tracer_count;     /* How many CPUs can trace at once. */
    __u32 page_size;
    __u32 zero_block_id; /* On arm64, DCZID_EL0: the block size of "dc zva". */

    /* For bpf/budget.h. "events" are bit masks. */
    __u64 clock_period; /* The target's CPU time per sample of `clock_event`, in nanoseconds; 0 if it is unknown. */
    __u32 clock_event;
    __u32 timer_events; /* They all have `clock_period` as their nominal period. */
    __u32 thinned_events;
    __u32 rate_limited_events; /* User space lengthens their periods if they are too frequent. */
    __u32 thins_only_traces;
    __u32 budget_ppm; /* The allowed cost, in millionths of the target's CPU time. */
    __u32 indirect_cost_percent;
};

/* A frame is a code location: a 32-bit file ID and a 32-bit file offset. 0 is invalid. */
#define FRAME(file, offset) ((__u64)(file) << 32 | (__u32)(offset))
#define FRAME_FILE(frame) ((__u32)((frame) >> 32))
#define FRAME_OFFSET(frame) ((__u32)(frame))

/* A frame with this bit is a run-time kernel address instead. */
#define FRAME_KERNEL_BIT (1ULL << 63)

/* The run-time addresses of _stext and _etext. */
struct kernel_text {
    __u64 start, end;
};

#define KERNEL_DESCRIPTION_LIMIT 640 /* Holds a symbol of KSYM_NAME_LEN, its offset, its size and its module. */
#define KERNEL_DESCRIPTION_SLOTS 1024
#define KERNEL_DESCRIPTION_SLOT(address) (((address)*0x9e3779b97f4a7c15ULL >> 32) % KERNEL_DESCRIPTION_SLOTS)

/* What printk's %pS printed for an address outside the kernel image, when the address was sampled. */
struct kernel_description {
    __u64 address; /* 0 in a free slot. */
    char text[120];
};

enum file_kind {
    FILE_REGULAR,
    FILE_VDSO,
    FILE_ANONYMOUS, /* All JIT code of one process image. Offsets are virtual addresses. */
};

/* Identifies one version of a file. It includes the ctime because file systems reuse inode numbers immediately, and
 * overwriting a file keeps the inode generation. */
struct inode_key {
    __u64 inode;       /* For FILE_ANONYMOUS, the process ID. */
    __u64 change_time; /* For FILE_ANONYMOUS, the process start time. */
    __u32 device;
    __u32 generation; /* For FILE_ANONYMOUS, the exec count. */
    __u32 kind;       /* enum file_kind */
    __u32 window;     /* The upper 32 bits of the offsets. */
    /* 0, except for a mapping outside the code_layout of the file's first entry: then its file offset plus one. Such a
     * mapping is of a further library inside the file. */
    __u64 member;
};

/* Values of file_entry.table that are not a position in the unwind table memory. */
enum {
    UNWIND_TABLE_NOT_LOADED,
    UNWIND_TABLE_NO_SPACE,
    UNWIND_TABLE_JIT,     /* Rules are derived from the instructions, at each sample. */
    UNWIND_TABLE_NOT_ELF, /* The same. If the file is unlinked or its mapping shared, it also counts as FILE_ANONYMOUS.
                           */
    UNWIND_TABLE_FIRST_POSITION = 16,
};

#define RING_EVENT_NEVER (~0ULL)

/* Where the code of an ELF file lies, as file offsets. Until the file is parsed, `start` and `end` are those of its
 * first sampled mapping, and the other members are 0. */
struct code_layout {
    __u64 start, end; /* Of all executable segments. */
    /* The size of the first of them; and of the last, with those before it that have the same address minus offset. */
    __u32 first_size, last_size;
    /* Address minus file offset, less that of the last executable segment: in the segment after it, and in the
     * inaccessible mappings that the dynamic linker leaves between segments. */
    __s32 next_shift, gap_shift;
};

struct file_entry {
    __u32 id;
    __u32 table;
    struct code_layout layout;
    __u64 next_event_time; /* Earliest time of the next RING_EVENT_FILE for this file. */
};

/* An element of the `file_list` map: a snapshot of one entry of the `files` map. */
struct file_list_entry {
    struct inode_key inode_key;
    __u32 id;
};

/* The reasons why unwinding stops, and their names in summary.json. */
#define STACK_ENDS(X)                                                                                                  \
    X(STACK_END_NONE, "")                                                                                              \
    X(STACK_END_COMPLETE, "complete")                                                                                  \
    X(STACK_END_DEPTH, "depth")                                                                                        \
    X(STACK_END_TABLE_NOT_LOADED, "table_not_loaded")                                                                  \
    X(STACK_END_TABLE_NO_SPACE, "table_memory_full")                                                                   \
    X(STACK_END_NO_RULE, "no_unwind_rule")                                                                             \
    X(STACK_END_UNREADABLE, "unreadable_stack")                                                                        \
    X(STACK_END_BAD_ADDRESS, "bad_return_address")                                                                     \
    X(STACK_END_TIME, "time_limit")                                                                                    \
    X(STACK_END_LEAF_ONLY, "leaf_only")

/* The reasons why a branch trace ends, and their names in summary.json. */
#define TRACE_ENDS(X)                                                                                                  \
    X(TRACE_END_LENGTH, "length")                                                                                      \
    X(TRACE_END_BUDGET, "instruction_budget")                                                                          \
    X(TRACE_END_CONDITION, "unknown_condition")                                                                        \
    X(TRACE_END_TARGET, "unknown_target")                                                                              \
    X(TRACE_END_STORE, "unknown_store")                                                                                \
    X(TRACE_END_MEMORY, "memory_budget")                                                                               \
    X(TRACE_END_FAULT, "fault")                                                                                        \
    X(TRACE_END_SYSTEM_CALL, "system_call")                                                                            \
    X(TRACE_END_CODE, "unreadable_code")                                                                               \
    X(TRACE_END_INSTRUCTION, "unsupported_instruction")

#define COUNTERS(X)                                                                                                    \
    X(COUNTER_TAKEN, "samples.taken")                                                                                  \
    X(COUNTER_LOST_MAP_FULL, "lost.map_full")                                                                          \
    X(COUNTER_LOST_MAP_BUSY, "lost.map_busy")                                                                          \
    X(COUNTER_LOST_NO_MAPPING, "lost.no_mapping")                                                                      \
    X(COUNTER_LOST_TOO_MANY_FILES, "lost.too_many_files")                                                              \
    X(COUNTER_THINNED, "sampling.thinned")                                                                             \
    X(COUNTER_COST, "sampling.cost_nanoseconds")                                                                       \
    X(COUNTER_TARGET_TIME, "sampling.target_nanoseconds")                                                              \
    X(COUNTER_TRACES_SKIPPED, "traces.skipped")                                                                        \
    X(COUNTER_TRACE_BRANCHES, "traces.branches")                                                                       \
    X(COUNTER_TRACE_RANGES_LOST, "traces.runs_lost")

#define LIST_CONSTANT(constant, name) constant,

enum stack_end {
    STACK_ENDS(LIST_CONSTANT)
};

enum trace_end {
    TRACE_ENDS(LIST_CONSTANT) TRACE_END_COUNT
};

enum sampler_counter {
    COUNTERS(LIST_CONSTANT) COUNTER_COUNT
};

/* Samples are counted in a tree: a task node, then stack chunks from the outermost frame inwards. Entries thus have a
 * fixed size, and deep stacks share their outer frames. */
#define NODE_FRAMES 4

/* Each group of CPUs has its own trees and address ranges, which bounds the contention for a hot entry. */
#define CPUS_PER_SHARD 16

enum node_kind {
    NODE_STACK_CHUNK,
    NODE_TASK,
    NODE_SCOPE,  /* An event and a cgroup, by which address ranges are keyed. */
    NODE_THREAD, /* A child of an innermost stack chunk, which counts one thread's samples in place of that chunk. */
};

struct node_key {
    __u32 parent;   /* The ID of a task or stack chunk. 0 in tasks and scopes. */
    __u8 kind;      /* enum node_kind */
    __u8 event;     /* In tasks and scopes. */
    __u8 end;       /* enum stack_end. Set in the innermost chunk, which holds the count. */
    __u8 in_kernel; /* As in struct recording_sample. */
    union {
        __u64 frames[NODE_FRAMES]; /* Outermost first, then zeroes. */
        struct {
            __u64 cgroup;
            char command[16];
            __u32 shard; /* The CPU's number divided by CPUS_PER_SHARD. */
        };
        struct {
            __u32 pid, tid;
            char process_command[16];
        };
    };
};

struct node_value {
    __u64 period;
    union {
        __u32 count;
        __u32 scope; /* In a task, the id of its scope. */
    };
    __u32 id; /* Greater than the parent's ID. */
};

struct node_entry {
    struct node_key key;
    struct node_value value;
};

/* An address range of a branch trace. See struct recording_range. */
struct range_entry {
    __u64 first;  /* A frame. 0 in a free slot. */
    __u64 target; /* A frame, or 0 where the trace ended. */
    __u64 extent; /* RANGE_EXTENT() */
    __u64 period;
    __u64 counts; /* RANGE_COUNTS() */
};

/* Two values per word, for atomic access. `length` extends from `first` to the start of the last instruction. */
#define RANGE_EXTENT(length, scope) ((__u64)(scope) << 32 | (length))
#define RANGE_COUNTS(count, half_count) ((__u64)(half_count) << 32 | (count))

/* Maps and totals are double-buffered: the BPF program fills one generation while user space drains the other. */
struct sampler_totals {
    __u64 counters[COUNTER_COUNT];
    __u64 trace_ends[TRACE_END_COUNT];
};

struct sampler_cpu_state {
    __u64 sequence;        /* Odd while a sample is being taken. */
    __s64 debt;            /* Nanoseconds of cost above the budget. */
    __u64 pending_cost;    /* Nanoseconds that tracepoint programs have cost since the last clock sample. */
    __u64 last_clock_time; /* Of the last sample of settings.clock_event. */
    __u64 target_time, sample_counts[EVENT_LIMIT]; /* Since the start, and before thinning. */
    struct sampler_totals totals[2];
} __attribute__((aligned(64)));

enum ring_event_kind {
    RING_EVENT_FILE,        /* struct file_event: open the file before its process exits. */
    RING_EVENT_CGROUP,      /* struct cgroup_event: the path of a cgroup. */
    RING_EVENT_DRAIN,       /* A map is half full. */
    RING_EVENT_LEFT_CGROUP, /* A target process moved to another cgroup. */
};

/* Distinguishes a change of content from a ctime change that affects only metadata. */
struct file_mtime_size {
    __u64 mtime;
    __u64 size;
};

struct file_event {
    __u32 kind;
    __u32 id;
    struct inode_key inode_key;
    struct file_mtime_size mtime_size;
    __u64 start, end;      /* Address range of a mapping of the file. */
    __u64 offset;          /* The file offset of an address in it. */
    __u32 process, thread; /* IDs in the profiler's PID namespace; 0 if not visible there. */
    __u32 namespace_pid;   /* The process ID in the process's own PID namespace. */
    char name[132];
};

#define CGROUP_PATH_LIMIT 512

struct cgroup_event {
    __u32 kind;
    __u32 generation; /* Cgroup paths are sent once per generation. */
    __u64 id;
    __u64 length;
    char path[2 * CGROUP_PATH_LIMIT]; /* The last component may extend into the second half. */
};

_Static_assert(sizeof(struct inode_key) == 40, "keys have no padding");
_Static_assert(sizeof(struct node_key) == 40, "keys have no padding");
_Static_assert(sizeof(struct range_entry) == 40, "entries have no padding");
_Static_assert(sizeof(struct node_value) == 16, "values are small");
_Static_assert(sizeof(struct file_event) == 232, "events have no padding");
