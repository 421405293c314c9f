/* The provenance of a recording: which chunks of which runs it is the sum of. It lets a reader count a chunk once, even
 * if the chunk is in several inputs. Consecutive chunks share one range, so the size follows the number of runs. */
#pragma once

#include "util/container/array.h"

/* A recording that stores no provenance has the chunks from 0 to this, of a run ID that is a hash of its content. */
#define PROVENANCE_DERIVED_END UINT32_MAX

struct recording;

/* The chunks from `first` to before `end`. */
struct chunk_range {
    uint64_t run_id, first, end;
    uint64_t label_hash; /* XXH3 of the name of their label set. */
};

struct provenance {
    struct chunk_range *items;
    size_t count, capacity;
};

/* Adds the chunks from `first` to before `end` to the provenance of `recording`. They are divided among its label sets,
 * so that its subsets by label are disjoint. */
void provenance_assign(struct recording *recording, uint64_t run_id, uint64_t first, uint64_t end);

void provenance_append(struct provenance *sum, const struct provenance *part);
/* Sorts and coalesces the ranges, so that equal sums have equal bytes. */
void provenance_normalize(struct provenance *provenance);

/* The ranges of the label sets of `recording` whose names `is_selected` marks. The caller frees `items`. */
struct provenance provenance_select_label_sets(const struct recording *recording, const bool *is_selected);

/* Saturates at UINT64_MAX. */
uint64_t provenance_count_chunks(const struct provenance *provenance);
