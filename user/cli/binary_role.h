/* Classifies binaries as the user's, the system's and so on, to decide which get warnings and build hints. */
#pragma once

#include "pgo/profile_result.h"
#include "recording/recording.h"

enum binary_role {
    BINARY_ROLE_USER,        /* The user can rebuild it. Only this role gets hints. */
    BINARY_ROLE_SYSTEM,      /* Part of the distribution. */
    BINARY_ROLE_JIT,         /* Code without a file. */
    BINARY_ROLE_EXCLUDED,    /* Not selected by --binary. */
    BINARY_ROLE_FEW_SAMPLES, /* The user's, but with fewer than PROFILE_MIN_SAMPLES samples. */
};

/* Returns the role of each binary; the caller frees the array. `results` were built from `event`. */
enum binary_role *binary_role_classify(const struct recording *recording, uint32_t event,
                                       const struct profile_results *results);
