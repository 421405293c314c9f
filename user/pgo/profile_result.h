/* The result of generating the profile of one binary: the file's content, or the reason that there is none, with
 * warnings and the compiler flags that apply the profile. */
#pragma once

#include "util/process/reply.h"

/* How the --binary globs apply to one binary. */
enum profile_filter {
    PROFILE_UNFILTERED, /* There are no globs. */
    PROFILE_SELECTED,
    PROFILE_EXCLUDED,
};

struct profile_result {
    char *file_name;      /* Safe to create, and unique within the recording. NULL without a profile. */
    struct bytes content; /* Empty if the profile is only written as part of a sum. */
    char *error_message;  /* Why there is no profile, with a hint. Does not repeat the binary's name. */
    char *warning;        /* What degrades the profile, with a hint; or NULL. */
    char *flags;          /* What the next build needs beside the profile, such as "-g -fdebug-info-for-profiling". */
    /* The compiler option that the file's path is appended to, such as "-fprofile-sample-use=". Like `flags`,
     * it is empty for a format that no compiler reads, and NULL without a profile. */
    char *profile_option;
    bool built_by_gcc;
    bool has_probes;           /* The profile is keyed by pseudo-probes. */
    double split_half_overlap; /* As in struct execution_counts. */
    enum profile_filter filter;
    bool has_own_debug_info; /* The binary has DWARF that is not from /usr/lib/debug or a debuginfod server. */
    struct reply source;     /* For a part of a sum, the rest of its worker's reply; see binary_worker.h. */
    /* The NAME.profdata beside the NAME.prof of a build with flow-sensitive discriminators, or NULL. It has only a
     * file name and content. */
    struct profile_result *binary_form;
};

/* Sums of line counts. The first three add up to the weight of the profiles that were moved, without line 0. */
struct retarget_weights {
    double kept; /* Name and location are unchanged. */
    double moved;
    double dropped;
    double inferred; /* On locations that the old build did not have. */
};

/* One profile from several builds or binaries, or for newer sources. */
struct profile_sum {
    struct profile_result result;
    const char *name;         /* The base name or soname of its parts. The recording owns it. */
    ARRAY(uint32_t) binaries; /* Its parts, the newest first, including those that got no profile. */
    struct retarget_weights weights;
    bool is_partial; /* --binary excluded another build of its name. */
};

static inline bool profile_sum_includes(const struct profile_sum *sum, const struct profile_result *part)
{
    return !part->error_message && (part->has_probes || !sum->result.has_probes);
}

/* One result for each binary of a recording, by binary index. */
struct profile_results {
    struct profile_result *items;
    size_t count;
    ARRAY(struct profile_sum) sums;
};

/* `AUTO_FREE struct profile_files` frees it. */
struct profile_files {
    struct profile_result **items;
    size_t count, capacity;
};

/* Lists the results of binaries and sums that have a file to write. */
struct profile_files profile_results_list_files(const struct profile_results *results);

/* Returns the sum that has `binary` as a part, or NULL. */
const struct profile_sum *profile_results_find_sum(const struct profile_results *results, uint32_t binary);

/* Formats "80.0% kept, 15.0% moved, 5.0% dropped" and what was inferred. Returns NULL if nothing had to be matched. */
char *retarget_weights_describe(struct retarget_weights weights);

__attribute__((format(printf, 2, 3))) void profile_result_add_warning(struct profile_result *result, const char *format,
                                                                      ...);

/* Copies `contents`, whose last `binary_form_size` bytes are the binary form. */
void profile_result_set_contents(struct profile_result *result, struct bytes contents, size_t binary_form_size);

/* Returns the name of the file that the next build should read, or NULL. */
static inline const char *profile_result_get_preferred_file(const struct profile_result *result)
{
    return result->binary_form && result->binary_form->file_name ? result->binary_form->file_name : result->file_name;
}

void profile_result_deinit(struct profile_result *result);
void profile_results_deinit(struct profile_results *results);
