/* The profile generator of one binary: infers execution counts from the samples, builds the source profile if the
 * format needs one, and calls the format's writer. It runs in a worker. */
#pragma once

#include "pgo/retarget/feature_index.h"
#include "pipeline/analyzer.h"

struct profile_generator {
    const struct analyzer_request *request;
    const struct binary *binary;
    struct inference_input observed;
    bool is_summed;
    struct source_counts source_counts; /* For a source format. */
    struct feature_index features;      /* For a part of a sum. */
    bool *is_indexed;                   /* For each symbol, whether `features` has it; NULL before their first use. */
    struct execution_counts counts;     /* Empty after `inference_error`. */
    struct error *inference_error;
    uint64_t binary_form_size; /* The end of the output is the binary form; see struct profile_result. */
};

/* Sets `counts` or `inference_error`. Reads no debug section, so it may run concurrently with the symbolizer. */
void profile_generator_infer_counts(struct profile_generator *generator);
/* For a part of a sum, begins `features` with the functions that were traced. It may run concurrently with
 * the inference, which finds only a few more. */
void profile_generator_index_traced_code(struct profile_generator *generator);
/* Prints the profile to `output`, and sets the warnings and flags of `result`. The output is invalid after a
 * failure, and if `result->error_message` is set. */
struct error *profile_generator_write(struct profile_generator *generator, struct profile_result *result, FILE *output);
/* Writes what a sum needs of a source profile: its counts, and the features of its locations. A profile with
 * probes is followed by the same for its lines. */
void profile_generator_write_source_reply(struct profile_generator *generator, FILE *output);
void profile_generator_deinit(struct profile_generator *generator);
