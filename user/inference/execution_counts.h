/* The result of profile inference (see program_inference.h): the estimated execution count of each instruction, CFG
 * edge and call of one binary. Counts are executions, not time, and only their ratios are meaningful, within
 * and between the binaries of a recording. */
#pragma once

#include "binary/elf/symbols.h"
#include "recording/recording.h"

enum execution_role {
    EXECUTION_ROLE_PLAIN,
    EXECUTION_ROLE_CALL,   /* Also a tail call. */
    EXECUTION_ROLE_BRANCH, /* A conditional or indirect jump. */
};

struct execution_instruction_count {
    uint64_t address;
    uint32_t size;
    double count; /* 0 if the instruction is inferred never to run. */
    bool starts_block;
    enum execution_role role : 8;
};

/* A jump or fallthrough between two basic blocks of one function. */
struct execution_edge_count {
    uint32_t from, to; /* Indexes in the function's `instructions`. */
    double count;
};

/* One target of one call or tail call. */
struct execution_call_count {
    uint64_t site; /* The address of the call instruction. */
    const struct symbol *callee;
    double count;
    bool indirect;
};

struct function_counts {
    const struct symbol *symbol;
    double entry_count;
    bool is_unconserved;                                    /* The solver failed, so the counts do not conserve flow. */
    ARRAY(struct execution_instruction_count) instructions; /* Includes the cold part, but no padding. */
    ARRAY(struct execution_edge_count) edges;               /* Excludes jump table edges. */
    ARRAY(struct execution_edge_count) table_jumps;         /* The traced jump table edges. */
    ARRAY(struct execution_call_count) calls;               /* Sorted by site. */
};

/* What became of the samples of a branch counter that ran beside the event of the counts. */
enum branch_sample_use {
    BRANCH_SAMPLES_NONE, /* There are none, or too few. */
    BRANCH_SAMPLES_USED,
    BRANCH_SAMPLES_CONTRADICTORY, /* They disagree with the traces, and are left out. */
};

struct execution_counts {
    ARRAY(struct function_counts) functions; /* The executed functions, sorted by address. */
    double overlap;                          /* The split-half overlap, from 0 to 1. */
    bool traced;                             /* Whether branch traces contributed. */
    enum branch_sample_use branch_samples;
    bool has_rejected_records; /* Hardware branch records do not fit the code, and only their samples count. */
};

/* Hardware branch records are biased differently from run-ahead, so the samples that have them are inferred apart. */
enum inference_subset {
    SUBSET_ALL_SAMPLES, /* With the ranges of run-ahead only. */
    SUBSET_WITHOUT_RECORDS,
    SUBSET_WITH_RECORDS,
};

/* What the inference of each binary needs of the samples of all binaries. */
struct inference_totals {
    const struct recording *recording;
    double mean_period;      /* It defines the unit that the binaries' execution counts share. */
    double mean_branch_rate; /* See branch_model_measure_mean_rate(). */
};

struct inference_totals inference_totals_compute(const struct recording *recording, uint32_t event);

struct inference_input {
    const struct recording *recording; /* That of `totals`, or its slice for `binary`. */
    uint32_t binary;
    uint32_t event;
    const struct elf_file *file;
    const struct symbols *symbols; /* Must outlive the counts. */
    struct inference_totals totals;
    enum inference_subset subset; /* 0 for execution_counts_init(), which chooses it. */
};

static inline bool inference_input_has_sample(const struct inference_input *input,
                                              const struct recording_sample *sample)
{
    return sample->event == input->event &&
           (input->subset == SUBSET_ALL_SAMPLES || sample->has_branch_record == (input->subset == SUBSET_WITH_RECORDS));
}

static inline bool inference_input_has_range(const struct inference_input *input, const struct recording_range *range)
{
    return range->event == input->event && range->binary == input->binary &&
           range->is_branch_record == (input->subset == SUBSET_WITH_RECORDS);
}

/* For an architecture that has no decoder, the counts are those of raw_counts_init(). */
struct error *execution_counts_init(struct execution_counts *counts, const struct inference_input *input);
void execution_counts_deinit(struct execution_counts *counts);

/* The orders of `calls` and of `functions`, for qsort(). */
int execution_call_count_compare(const void *left_call, const void *right_call);
int function_counts_compare(const void *left_function, const void *right_function);

/* Makes `copy` a copy of `function` with all counts multiplied by `factor`, and without table jumps. */
void function_counts_init_scaled(struct function_counts *copy, const struct function_counts *function, double factor);
void function_counts_deinit(struct function_counts *function);

/* Returns the instruction that contains `address`, or NULL. */
const struct execution_instruction_count *function_counts_find_instruction(const struct function_counts *function,
                                                                           uint64_t address);

/* Returns the largest instruction count in `function`. */
double function_counts_get_max(const struct function_counts *function);

/* Returns the factor that converts counts up to `largest_count` to the integers of a profile file. The factor
 * preserves rare paths, and stays well within LLVM's 32-bit branch weights. */
static inline double execution_count_choose_scale(double largest_count)
{
    return 1e8 / largest_count;
}

/* Returns that factor for the largest count in `counts`, or infinity if all counts are 0. */
double execution_counts_choose_scale(const struct execution_counts *counts);

/* Returns `count` x `scale`, rounded. Compilers read 0 as "never executed", so a positive count gives at least 1. */
uint64_t execution_count_apply_scale(double count, double scale);
