/* Line counts by instance and location, or summed by the definition of each function. */
#pragma once

#include "pgo/retarget/feature_index.h"

/* The key is an instance, or a definition. */
struct count_table {
    struct hash_table counts;
};

struct count_table count_table_create(void);
void count_table_deinit(struct count_table *table);

/* Fills the empty `table`, by instance. The records of `counts` must be merged. A location that has only an inlined
 * call gets the callee's entry count. */
void count_table_add_instances(struct count_table *table, const struct source_counts *counts);

/* Adds `instances`, which was filled from `counts`, to `table`. The key is the entry of `definitions` for the function
 * of each instance in `index`. Other functions are skipped. */
void count_table_add_by_definition(struct count_table *table, const struct count_table *instances,
                                   const struct source_counts *counts, const struct feature_index *index,
                                   const uint32_t *definitions);

/* Each returns a negative number if there is no such count. */
double count_table_find(const struct count_table *table, uint32_t key, struct source_location location);
double count_table_find_max(const struct count_table *table, uint32_t key);
