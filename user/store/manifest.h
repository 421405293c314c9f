/* The manifest of the files that this program wrote in an output directory, so that --overwrite removes no others.
 * summary.json lists the profiles of the last run. The hidden file `.exports` lists the rest with size and mtime, so
 * that a file which the user has modified counts as the user's. */
#pragma once

#include "util/container/hash_table.h"

/* Adds the names of all listed files to `names`. */
void manifest_read(int directory, struct string_table *names);
/* The same for only the profiles that are sums of builds. */
void manifest_read_sums(int directory, struct string_table *names);
/* Adds `names`, which have just been written. If that fails, they count as the user's. */
void manifest_add(int directory, const struct string_list *names);
/* Removes summary.json and the profiles that it lists. */
void manifest_remove_results(int directory);
/* Also removes all exports. */
void manifest_remove_files(int directory);
