/* Sums the inputs of `merge`, `report` and `export`: output directories and buckets. Each chunk counts once, and the
 * result does not depend on their order or grouping. */
#pragma once

#include "store/archive_index.h"
#include "store/parts/part_accumulator.h"

/* Reads the inputs that are URLs. */
struct object_store {
    bool (*is_url)(const char *input);
    /* Adds at least the objects at `url` that overlap `range`, with their heads. */
    struct error *(*list)(const char *url, struct time_range range, struct input_parts *parts);
    /* Adds `parts`, which are from that list, to `accumulator`, or marks them as failed. */
    struct error *(*read)(const char *url, struct input_part_list parts, struct part_accumulator *accumulator);
};

struct merge_request {
    struct string_list inputs; /* The strings must outlive the archive index. */
    const struct part_filter_options *filter;
    const struct object_store *objects;
    struct provenance previous;   /* What the output of --append already has, which is left out. */
    bool preserves_single_part;   /* An input of one recording is neither sorted nor required to have samples. */
    bool rejects_partial_overlap; /* Otherwise a sum that overlaps the others in part is logged and omitted. */
    bool omits_growing_intervals; /* For a sum that the finished intervals will be added to, or be read beside. */
};

struct merge_result {
    size_t skipped_count; /* Intervals and objects that could not be read. */
    bool is_redundant;    /* `previous` has all that is selected, and the sum is empty. */
};

/* Fills the freshly initialized `sum`, sorted, and `archives`, which may be NULL. The first event becomes the counting
 * event of the majority of the samples. Fails if there are no samples. */
struct error *directory_merger_run(const struct merge_request *request, struct recording *sum,
                                   struct archive_index *archives, struct merge_result *result);
