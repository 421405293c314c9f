/* The in-memory model of a recording: events, binaries, inline stacks, call stacks, samples and the address ranges of
 * branch traces. Rows refer to each other by index. A string is an index into `strings`, where 0 is the empty string.
 * The members above a struct's blank line are its hash key. */
#pragma once

#include "recording/provenance/provenance.h"
#include "util/container/hash_table.h"

#define RECORDING_NONE HASH_TABLE_NONE

/* What an event measures, which decides how its samples become execution counts. */
enum event_kind {
    EVENT_OTHER, /* Serves reports only. */
    EVENT_TIME,  /* The period is in nanoseconds. */
    EVENT_CYCLES,
    EVENT_INSTRUCTIONS,
    EVENT_BRANCHES,
};

struct recording_event {
    uint32_t name;

    uint32_t kind;    /* enum event_kind */
    uint32_t precise; /* 0 to 3, as in perf's ":p" */
};

enum binary_kind {
    BINARY_ELF,       /* Addresses are link-time addresses. */
    BINARY_ANONYMOUS, /* JIT code. Addresses are run-time addresses. */
    BINARY_UNREAD,    /* A file that could not be read. Addresses are file offsets. */
    /* Kernel code, which recording/kernel/kernel_frames.h adds. No address depends on where the code was loaded, so
     * the rows of one build merge across boots and hosts, and none reveals the KASLR offset. The locations are named
     * when they are added; a file with the same build ID adds lines later. */
    BINARY_KERNEL,        /* "[kernel]", the kernel image. Addresses are offsets from its symbol _stext. */
    BINARY_KERNEL_MODULE, /* "[MODULE]". Addresses are offsets from the module's address in /proc/modules. */
    BINARY_KERNEL_NAMES,  /* No file, as "[bpf]", or no known build ID. An address is a hash of the function's name. */
};

/* The level of detail in the frames of a binary's locations. */
enum symbol_detail {
    SYMBOLS_NONE,
    SYMBOLS_NAMES, /* From a symbol table: one frame, no lines. */
    SYMBOLS_LINES, /* From debug information: complete inline stacks. */
};

struct recording_binary {
    uint32_t kind; /* enum binary_kind */
    /* For ELF files, the result of build_id_compute(). For the kernel and its modules, the GNU build ID. For other
     * kinds, any unique key. */
    uint32_t build_id;
    /* The result of build_id_hash_code(). Empty if the file was never read, and in format 1. */
    uint32_t code_hash;

    uint32_t name;       /* The base name, as the sampled process saw it. Untrusted. */
    uint32_t machine;    /* EM_X86_64 and the like. */
    uint32_t symbols;    /* enum symbol_detail */
    uint32_t read_error; /* Why the file could not be read. */
    uint32_t soname;     /* DT_SONAME, or for kernel code the kernel's release; empty if unknown. Untrusted. */
    /* Nanoseconds since 1970; 0 if unknown. */
    uint64_t first_seen, last_seen; /* The start of the first chunk that has the binary, and the end of the last. */
    uint64_t mtime;                 /* Of the file when it was recorded or imported; the earliest of its copies. */
};

/* A path at which a binary was seen, in the sampled process's mount namespace. */
struct recording_path {
    uint32_t binary;
    uint32_t path;
};

struct recording_function {
    uint32_t name; /* The linkage name. */
    uint32_t file;
    uint32_t line; /* The line of the declaration; 0 if unknown. */
};

/* One level of an inline stack. */
struct recording_frame {
    uint32_t outer; /* The frame that this one is inlined into, or RECORDING_NONE. */
    uint32_t function;
    uint32_t file;
    uint32_t line;
};

/* In a caller, the address is the return address less one: it lies inside the call instruction. */
struct recording_location {
    uint64_t address;
    uint32_t binary;

    uint32_t frame; /* The innermost frame, or RECORDING_NONE while it is unknown. */
};

/* A stack is its innermost location on top of a shorter stack, so stacks share their outer parts. Kernel
 * frames are the innermost ones. The user frame that is their caller is not a call: its address is that at which user
 * mode resumes. The kernel frames may be only the leaf, without the callers between it and that user frame. */
struct recording_stack {
    uint32_t caller; /* A smaller index, or RECORDING_NONE. */
    uint32_t location;
};

/* Weights are summed periods, since rates differ between samples and between recordings. */
struct weight {
    uint64_t count;
    uint64_t period;
};

/* On overflow the result is UINT64_MAX, which recording_check_limits() detects. */
static inline uint64_t saturating_add(uint64_t left, uint64_t right)
{
    return left + right < left ? UINT64_MAX : left + right;
}

/* The earlier of two times, where 0 is unknown. */
static inline uint64_t get_earlier_time(uint64_t left, uint64_t right)
{
    return left && (!right || left < right) ? left : right;
}

static inline uint64_t compute_gcd(uint64_t left, uint64_t right)
{
    while (right) {
        uint64_t remainder = left % right;
        left = right;
        right = remainder;
    }
    return left;
}

static inline void weight_add(struct weight *sum, struct weight part)
{
    *sum = (struct weight){saturating_add(sum->count, part.count), saturating_add(sum->period, part.period)};
}

/* A sample in kernel mode has either kernel frames, of which the innermost was executing, or `in_kernel`. */
struct recording_sample {
    uint32_t stack;     /* RECORDING_NONE if there are no kernel frames and the task had no user-mode state. */
    uint32_t end;       /* The reason why unwinding ended: "complete" at the root. */
    uint32_t in_kernel; /* 1: time in kernel code without a frame, not an execution of the innermost location. */
    uint32_t event;
    uint32_t command;
    uint32_t cgroup;
    uint32_t labels; /* The name of its label set; empty for none. */
    /* 1 in a sum that has both `branches` and another counting event, if the sample's own recording had only one. */
    uint32_t is_unpaired;
    uint32_t pid, tid;          /* In the PID namespace of the profiler. Each is 0 if it was not kept. */
    uint32_t process_command;   /* The command of the main thread of `pid`; empty if unknown. */
    uint32_t has_branch_record; /* 1 if it was imported with a hardware branch record. */

    struct weight weight;
};

/* For an event that gives execution counts, a range's period is scaled as if traces had this many branches, so that
 * longer traces weigh no more in a sum. */
#define RECORDING_REFERENCE_TRACE_LENGTH 16

/* The ranges of a hardware branch record share their sample's period, multiplied by this so that it divides well. */
#define RECORDING_BRANCH_RECORD_SCALE 1024

/* An address range of a branch trace: the instructions from `first` to `last` execute in sequence, and `last` branches
 * to `target`. The last range of a trace has no target: `last` was reached but not executed. The first range of a trace
 * starts at its sample's address. A hardware branch record precedes its sample instead, and its first range is only
 * a branch. */
struct recording_range {
    uint64_t first;
    uint64_t last;
    uint64_t target;
    uint32_t binary;
    uint32_t target_binary; /* RECORDING_NONE where the trace ended. */
    uint32_t event;
    uint32_t cgroup;
    uint32_t labels;           /* As in a sample. */
    uint32_t is_branch_record; /* 1 for a hardware branch record, 0 for run-ahead. */

    struct weight weight;
    uint64_t half_count; /* The part of the count from a random half of the samples, for the split-half overlap. */
    uint64_t mispredicted_period; /* The part of the period in which the branch to `target` was mispredicted. */
};

static inline void recording_range_add_weights(struct recording_range *sum, const struct recording_range *part)
{
    weight_add(&sum->weight, part->weight);
    sum->half_count = saturating_add(sum->half_count, part->half_count);
    sum->mispredicted_period = saturating_add(sum->mispredicted_period, part->mispredicted_period);
}

/* A named total, such as "lost.map_full". Adding recordings adds them. */
struct recording_counter {
    uint64_t name;

    uint64_t value;
};

/* One member of a label set. See labels.h. */
struct recording_label {
    uint32_t key;
    uint32_t value;
    uint32_t set;
};

/* The times of a stored recording, as in struct recording. */
struct recording_times {
    uint64_t start, end, duration;
    bool is_end_derived; /* `end` was not stored, and is `start` plus `duration`. */
};

/* What can be read of a stored recording without decoding its tables. */
struct recording_head {
    struct recording_times times;
    struct provenance provenance;
};

static inline void recording_head_deinit(struct recording_head *head)
{
    free(head->provenance.items);
}

struct recording {
    uint64_t start_time; /* Nanoseconds since 1970; 0 if unknown. */
    uint64_t end_time;   /* Of the last part of a sum. If 0, reading the chunk derives it from `start_time`. */
    uint64_t duration;   /* Nanoseconds. In a sum, the total of its parts. */
    struct provenance provenance;
    struct string_table strings;
    struct hash_table events, counters, labels;
    struct hash_table binaries, paths, functions, frames, locations;
    struct hash_table stacks, samples, ranges;
};

void recording_init(struct recording *recording);
void recording_deinit(struct recording *recording);

uint32_t recording_intern(struct recording *recording, const char *text);

/* Each returns the index of the row, which it adds if it is new. */
uint32_t recording_add_event(struct recording *recording, const char *name, enum event_kind kind, unsigned precise);
uint32_t recording_add_binary(struct recording *recording, enum binary_kind kind, const char *build_id,
                              const char *name);
uint32_t recording_add_elf(struct recording *recording, const char *build_id, const char *code_hash, const char *name);
/* Adds the binary with the key and the name of row `binary` of `source`. */
uint32_t recording_copy_binary(struct recording *recording, const struct recording *source, uint32_t binary);
uint32_t recording_add_location(struct recording *recording, uint32_t binary, uint64_t address);
uint32_t recording_add_stack(struct recording *recording, uint32_t caller, uint32_t location);

/* Each adds the weight to the entry with the same key. */
void recording_add_sample(struct recording *recording, const struct recording_sample *sample);
void recording_add_range(struct recording *recording, const struct recording_range *range);
void recording_add_counter(struct recording *recording, const char *name, uint64_t value);

void recording_add_path(struct recording *recording, uint32_t binary, const char *path);

/* Adds what one file of `binary` tells about it. The result does not depend on the order of the calls. */
void recording_add_file_metadata(struct recording *recording, uint32_t binary, uint32_t machine, const char *soname,
                                 uint64_t mtime);

/* Negative if the binary `left_index` is the older build. Builds are ordered by mtime if all of their name have a real
 * one, and otherwise by when they were seen. A total order that does not depend on row indexes. */
int recording_compare_build_ages(const struct recording *recording, uint32_t left_index, uint32_t right_index);

/* The string index of the first path of `binary`, or else of its name. */
uint32_t recording_get_binary_path(const struct recording *recording, uint32_t binary);

/* Whether another binary has the build ID of `binary` but different code. */
bool recording_has_build_id_collision(const struct recording *recording, uint32_t binary);
/* 0 if there is no such counter. */
uint64_t recording_get_counter(const struct recording *recording, const char *name);

/* The sum of the counters whose names begin with `prefix`. */
uint64_t recording_sum_counters(const struct recording *recording, const char *prefix);

/* The event that execution counts come from: the first that is not EVENT_OTHER, or RECORDING_NONE. */
uint32_t recording_get_counting_event(const struct recording *recording);

/* The EVENT_BRANCHES event whose samples refine the counts from `event`, or RECORDING_NONE. */
uint32_t recording_find_paired_event(const struct recording *recording, uint32_t event);

static inline const char *recording_get_string(const struct recording *recording, uint32_t string)
{
    return recording->strings.items[string];
}

#define RECORDING_ACCESSOR(entity, table)                                                                              \
    static inline struct recording_##entity *recording_get_##entity(const struct recording *recording, uint32_t index) \
    {                                                                                                                  \
        return hash_table_at(&recording->table, index);                                                                \
    }

RECORDING_ACCESSOR(event, events)
RECORDING_ACCESSOR(binary, binaries)
RECORDING_ACCESSOR(function, functions)
RECORDING_ACCESSOR(frame, frames)
RECORDING_ACCESSOR(location, locations)
RECORDING_ACCESSOR(stack, stacks)

static inline bool recording_is_kernel_binary(const struct recording *recording, uint32_t binary)
{
    return recording_get_binary(recording, binary)->kind >= BINARY_KERNEL;
}

/* Whether the `build_id` of `binary` identifies a build, and is not just a unique key. */
static inline bool recording_has_build_id(const struct recording *recording, uint32_t binary)
{
    uint32_t kind = recording_get_binary(recording, binary)->kind;
    return kind == BINARY_ELF || kind == BINARY_KERNEL || kind == BINARY_KERNEL_MODULE;
}

/* The innermost location of `sample`, or NULL if it has no stack. */
static inline const struct recording_location *recording_get_leaf(const struct recording *recording,
                                                                  const struct recording_sample *sample)
{
    if (sample->stack == RECORDING_NONE)
        return NULL;
    return recording_get_location(recording, recording_get_stack(recording, sample->stack)->location);
}

static inline const char *recording_get_event_name(const struct recording *recording, uint32_t event)
{
    return recording_get_string(recording, recording_get_event(recording, event)->name);
}

static inline const char *recording_get_binary_name(const struct recording *recording, uint32_t binary)
{
    return recording_get_string(recording, recording_get_binary(recording, binary)->name);
}

/* NULL if the binary's key is not a build ID. */
static inline const char *recording_get_build_id(const struct recording *recording, uint32_t index)
{
    const struct recording_binary *binary = recording_get_binary(recording, index);
    bool has_file = binary->kind == BINARY_ELF || binary->kind == BINARY_KERNEL || binary->kind == BINARY_KERNEL_MODULE;
    return has_file ? recording_get_string(recording, binary->build_id) : NULL;
}

/* For RECORDING_NONE, returns a frame without a function, so that every inline stack has at least one. */
static inline struct recording_frame recording_get_frame_or_unknown(const struct recording *recording, uint32_t index)
{
    return index == RECORDING_NONE ? (struct recording_frame){RECORDING_NONE, RECORDING_NONE, 0, 0}
                                   : *recording_get_frame(recording, index);
}
