/* Call-count constraints: a function's entry count equals the sum of the counts of the calls to it. Functions are
 * solved separately, so the constraints are applied by message passing, as in expectation propagation: callers and
 * callee each receive the other side's estimate as one more Poisson observation. */
#pragma once

#include "inference/program_inference.h"

/* Recomputes the messages of every function and call in `inference` from the current solutions. */
void call_constraints_exchange(struct program_inference *inference);
