/* Symbolizes a recording, and builds one profile for each of its binaries. Each binary is parsed by its own worker,
 * and workers run in parallel. A binary that cannot be analyzed does not stop the others. */
#pragma once

#include "export/formats.h"
#include "pgo/profile_result.h"
#include "store/binary_locator.h"
#include "util/log_relay.h"

/* How the profiles of a source format are combined. By default, builds of one name also get a sum. */
struct sum_options {
    bool is_single_file;                 /* All binaries that the globs select form one sum. */
    struct string_list targets;          /* The paths of builds of newer sources. */
    const char *old_source, *new_source; /* Both directories, or NULL. */
};

static inline bool sum_options_move_counts(const struct sum_options *options)
{
    return options->targets.count || options->old_source;
}

struct analyzer_request {
    const struct export_format *format; /* One that writes a file for each binary. */
    const char *event;                  /* As for analyzer_select_event(). */
    unsigned gcc_release;        /* The GCC that will read the format "gcc", or 0 for the one that built the binary. */
    struct string_list binaries; /* The --binary globs. Empty selects all. */
    struct binary_locator locator;
    const struct log_relay *relay; /* For the progress line, or NULL. */
    struct sum_options sum;
};

/* The binaries to symbolize. */
enum analyzer_scope {
    ANALYZER_SCOPE_JIT,          /* Only JIT code, from the perf maps of the locator's `source`. */
    ANALYZER_SCOPE_UNSYMBOLIZED, /* Also ELF files, unless they have been symbolized from a symbol table. */
    ANALYZER_SCOPE_ALL,          /* Those too, since their debug info may be available by now. */
};

/* Adds missing inline stacks to `recording`. Logs the failures of ELF files, but only of those that are set in
 * `reported_binaries`, if that is not NULL. */
struct error *analyzer_symbolize(struct recording *recording, const struct binary_locator *locator,
                                 enum analyzer_scope scope, const bool *reported_binaries);

/* Fills `results`, which the caller deinitializes even after a failure. */
struct error *analyzer_build_profiles(const struct recording *recording, const struct analyzer_request *request,
                                      struct profile_results *results);

/* Does both, with ANALYZER_SCOPE_ALL, and parses each binary only once. */
struct error *analyzer_symbolize_and_build_profiles(struct recording *recording, const struct analyzer_request *request,
                                                    struct profile_results *results);

/* Finds the event `name`. For NULL, selects the counting event, or else the first, or else RECORDING_NONE. */
struct error *analyzer_select_event(const struct recording *recording, const char *name, uint32_t *event);

/* Fails if one of the --binary `globs` got no profile. The error gives the reason and the sampled binaries. */
struct error *analyzer_check_globs(const struct recording *recording, const struct string_list *globs,
                                   const struct profile_results *results);
