/* The options and steps that are shared by the commands that write an output directory. */
#pragma once

#include <argp.h>

#include "pipeline/output_job.h"

struct output_options {
    const char *path;
    enum output_policy policy;
    struct analyzer_request profiles;
};

/* The children of a command's parser. Their one input is a zeroed struct output_options. */
extern const struct argp_child output_options_parser[];

/* Validates the parsed options, and fills in the defaults. */
struct error *output_options_finish(struct output_options *options);

void output_options_deinit(struct output_options *options);

/* For `import` and `merge`, which write a single recording: */

/* Like output_directory_init(), but refuses to append to a directory of intervals. */
struct error *output_open_directory(const struct output_options *options, struct output_directory *directory);
/* Writes `recording` and its profiles, and prints the run summary. Fails if a --binary glob got no profile. */
struct error *output_write(const struct output_options *options, const struct output_directory *directory,
                           struct recording *recording);
