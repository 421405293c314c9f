/* The samples of `perf script`, as deduplicated frames, stacks and address ranges. No binary is read at this stage. */
#pragma once

#include "import/branch_records.h"
#include "import/perf/perf_event_table.h"
#include "import/perf/perf_line.h"
#include "import/perf/perf_mappings.h"

struct perf_text_frame {
    uint64_t address;       /* A run-time address or, in the call chains of some perf versions, a file offset. */
    uint64_t offset;        /* From the symbol's start, or PERF_NOT_PRINTED. */
    uint64_t mapped_offset; /* File offset if a mapping contains `address`; else PERF_NOT_PRINTED. */
    uint32_t symbol;        /* In `names`. Empty if unknown. */
    uint32_t path;          /* In `names`: the DSO that perf printed, or empty. */
    uint32_t file;          /* In `mappings.files`, or HASH_TABLE_NONE. */
    uint32_t in_chain;
    uint16_t inlined, in_kernel;
    uint16_t in_no_file;   /* perf printed the DSO as "[unknown]". */
    uint16_t is_ambiguous; /* As in struct perf_location. */

    bool is_sampled; /* The leaf of some sample, so an instruction begins at `address`. */
    bool is_branch;  /* The source of some branch entry. */
};

/* One physical frame, or one of the functions that perf printed as inlined into it. */
struct perf_text_level {
    uint32_t frame;
    uint32_t inner; /* The next level inwards, or HASH_TABLE_NONE. */
};

struct perf_text_stack {
    uint32_t caller;    /* A smaller index, or HASH_TABLE_NONE. */
    uint32_t level;     /* The outermost. */
    uint32_t is_caller; /* The frame's address is a return address. */
};

struct perf_text {
    struct string_table names; /* 0 is the empty string. */
    struct perf_mappings mappings;
    struct perf_event_table events;
    struct hash_table frames, levels, stacks;
    /* Of struct recording_sample. In these two, `stack` is an index in `stacks`, and `event` one in `events.rows`. */
    struct hash_table samples;
    struct branch_records branch_records;
    int64_t rank_increase; /* From first to last frames. Negative if call chains begin at their root. */
    bool has_inlined;
    bool has_offset_chains; /* Some call chain has a small address that no mapping of its file contains. */
};

/* A sample that is being read. */
struct perf_text_sample {
    struct recording_sample row; /* Without a stack. */
    uint32_t address_space;
    ARRAY(uint32_t) frames; /* The innermost first. */
    ARRAY(struct branch_entry) branches;
    bool has_chain, has_filtered_branches;
};

void perf_text_init(struct perf_text *text);
void perf_text_deinit(struct perf_text *text);

/* Returns the index of `frame` as it is mapped in `address_space`. */
uint32_t perf_text_add_frame(struct perf_text *text, const struct perf_frame *frame, uint32_t address_space,
                             bool in_chain);

/* The same for a copy of the frame `index`. */
uint32_t perf_text_relocate_frame(struct perf_text *text, uint32_t index, uint32_t address_space);

/* Appends the entries of the `brstack` field at `string` to `sample`. Returns the first malformed entry, or NULL. */
const char *perf_text_read_branches(struct perf_text *text, struct perf_text_sample *sample, char *string);

/* Returns the index of the frame for a location in `branch_records`. */
uint32_t perf_text_add_branch_frame(struct perf_text *text, struct branch_location location);

/* Returns false if `sample` has no address. Overwrites its frames. The stack's end is a string of `recording`. */
bool perf_text_add_sample(struct perf_text *text, struct perf_text_sample *sample, struct recording *recording);

static inline struct perf_text_frame *perf_text_get_frame(const struct perf_text *text, uint32_t index)
{
    return hash_table_at(&text->frames, index);
}

static inline const char *perf_text_get_name(const struct perf_text *text, uint32_t name)
{
    return text->names.items[name];
}
