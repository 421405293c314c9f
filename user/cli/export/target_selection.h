/* Chooses the recorded binaries that `export --target` moves if --binary names none. */
#pragma once

#include "recording/selection.h"
#include "util/error.h"

enum {
    EXPORT_MAX_LISTED_NAMES = 6
};

/* Fills `globs` with the sampled binaries that have the name of one of `targets`. If a target has another name, or
 * there is none, adds the remaining binaries of the user. Fails if that selects nothing. */
struct error *target_selection_choose_binaries(const struct sample_selection *selection,
                                               const struct string_list *targets, struct string_table *globs);
