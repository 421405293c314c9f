/* Sample coverage: the shares of a binary's user-mode samples that its profile omits, by reason. */
#pragma once

#include "binary/binary.h"
#include "inference/execution_counts.h"
#include "pgo/dialect.h"

enum sample_coverage_omission {
    OMISSION_NONE,
    OMISSION_NO_SYMBOL,
    OMISSION_PLT_STUB,
    OMISSION_PADDING,
    OMISSION_NOT_DECODED,
    OMISSION_NAME_NOT_ORDERABLE, /* See function_order_accepts_name(). */
    /* The rest apply only to profiles for compilers. */
    OMISSION_NO_PROBES,
    OMISSION_NO_DEBUG_INFO,
    OMISSION_NO_DWO_FILE,
    OMISSION_LINE_TABLES_ONLY,
    OMISSION_NO_DECLARATION,
    OMISSION_NAME_NOT_FOUND, /* See source_name_is_found_by_llvm(). */
    OMISSION_COUNT,
};

/* Each member is a share of the summed periods, from 0 to 1. */
struct sample_coverage {
    double by_omission[OMISSION_COUNT];
    double unconserved; /* In functions whose counts do not conserve flow. */
};

struct sample_coverage sample_coverage_measure(const struct inference_input *input,
                                               const struct execution_counts *counts, const struct binary *binary,
                                               const struct profile_dialect *dialect);
