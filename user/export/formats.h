/* The table of export formats and their writers. A writer only serializes, and runs in a worker. */
#pragma once

#include <stdio.h>

#include "inference/execution_counts.h"
#include "pgo/profile_result.h"
#include "pgo/source_profile.h"
#include "recording/selection.h"

/* The machine-level profile of one binary. It needs no debug info. */
struct export_code_profile {
    const struct inference_input *observed;
    const struct execution_counts *counts;
};

/* Two selections to compare: before, and after. */
struct export_diff {
    const struct sample_selection *selections[2];
    const char *names[2];
    double cost_divisor; /* Turns a ratio of summed periods into one of costs: 1, or the ratio of the durations. */
};

/* Exactly one writer is set, apart from write_diff(). All but write_recording() produce one file per binary. */
struct export_format {
    const char *name;
    const char *suffix;  /* The file name extension. */
    const char *readers; /* The tools that read the format. */
    const char *option;  /* The reader's option that takes the file's path, or NULL. */
    bool for_gcc, for_bolt;
    bool runs_program; /* The writer executes another tool, so it needs SANDBOX_CONVERTER. */
    bool has_symbol_list;
    /* The format that is written beside this one for a build with flow-sensitive discriminators, or NULL. */
    const struct export_format *binary_form;
    void (*write_source)(const struct source_profile *profile, FILE *output);
    /* Requires nonzero counts, and a symbol table with local symbols. */
    struct error *(*write_counts)(const struct export_code_profile *profile, FILE *output);
    /* `profile->counts` is empty if the event yields no execution counts. Adds warnings to `result`. */
    struct error *(*write_samples)(const struct export_code_profile *profile, struct profile_result *result,
                                   FILE *output);
    void (*write_recording)(const struct sample_selection *selection, FILE *output);
    /* Replaces write_recording() under --diff; NULL if the format cannot compare. */
    void (*write_diff)(const struct export_diff *comparison, FILE *output);
};

/* The file name, without suffix, that write_recording() formats use. */
#define EXPORT_RECORDING_STEM "profile"

/* Fails with a list of the formats if `name` is NULL or unknown. */
struct error *export_format_find(const char *name, const struct export_format **format);

/* A list of the formats and their readers, for --help. The caller frees it. */
char *export_formats_describe(void);

void llvm_write(const struct source_profile *profile, FILE *output);
void llvm_binary_write(const struct source_profile *profile, FILE *output);
void gcc_write(const struct source_profile *profile, FILE *output);
struct error *bolt_write(const struct export_code_profile *profile, FILE *output);
struct error *bolt_yaml_write(const struct export_code_profile *profile, FILE *output);
struct error *symbol_order_write(const struct export_code_profile *profile, FILE *output);
struct error *call_graph_order_write(const struct export_code_profile *profile, FILE *output);
struct error *section_order_write(const struct export_code_profile *profile, FILE *output);
struct error *ld_script_write(const struct export_code_profile *profile, FILE *output);
struct error *gmon_write(const struct export_code_profile *profile, struct profile_result *result, FILE *output);
void callgrind_write(const struct sample_selection *selection, FILE *output);
void pprof_write(const struct sample_selection *selection, FILE *output);
void html_write(const struct sample_selection *selection, FILE *output);
void html_write_diff(const struct export_diff *comparison, FILE *output);
void folded_write(const struct sample_selection *selection, FILE *output);
