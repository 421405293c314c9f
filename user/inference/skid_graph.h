/* Predicts where the samples of a branch counter land. The interrupt arrives some instructions after the branch that
 * overflowed the counter. So with a skid of k, an instruction's samples per execution are proportional to the
 * probability that the k-th instruction before it was a branch. That follows from walking the inferred edges, calls
 * and returns backward, as a Markov chain. */
#pragma once

#include "inference/program_inference.h"

/* Skids are grouped by bit length: 0, 1, 2 to 3, and so on to 16 to 31. The last class stands for all longer skids. */
#define SKID_CLASS_COUNT 7

struct skid_densities {
    float by_class[SKID_CLASS_COUNT]; /* The probability, averaged over the skids of each class. */
};

/* Returns the densities of each instruction of each function of `inference->model.observed`, in order. Functions that
 * `inference` lacks have even branch probabilities. With `taken_only`, for a counter that sees only taken branches. The
 * caller frees the array. */
struct skid_densities *skid_graph_compute_densities(const struct program_inference *inference, bool taken_only);
