/* The hint for JIT code without names: how to make its runtime write a perf map. */
#pragma once

#include "recording/selection.h"

/* Logs the hint, if at least 1% of the samples of `selection` are in JIT code without a name. */
void jit_hint_log(const struct sample_selection *selection);
