/* Removes process and thread IDs from samples, which bounds the rows that they add. No sample or weight is lost: rows
 * that become equal are added. */
#pragma once

#include "recording/recording.h"

/* Keeps the IDs of the threads, and of the processes, that have the most samples. docs/limits.md has the limits. A
 * thread that loses its ID keeps that of its process, unless the process loses it too. */
void thread_ids_limit(struct recording *recording);

/* Removes all IDs. Returns whether there were any. */
bool thread_ids_remove(struct recording *recording);

/* Returns a copy of the `samples` of a recording without IDs. The caller passes it to hash_table_deinit(). */
struct hash_table thread_ids_copy_samples_without(const struct hash_table *samples);
