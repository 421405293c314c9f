/* Normalizes linkage names to the function names that a compiler looks up in a sample profile. */
#pragma once

#include "pgo/dialect.h"
#include "util/container/hash_table.h"

/* Returns the name that the consumer of `dialect` looks up for the linkage name `name`. The caller frees it. */
char *source_name_normalize(const char *name, const struct profile_dialect *dialect);

/* Interns normalized names. */
struct source_names {
    struct string_table *strings; /* Owned by the caller. */
    const struct profile_dialect *dialect;
    bool is_read_only;
    struct hash_table cache; /* By the address of the linkage name. */
};

void source_names_init(struct source_names *names, struct string_table *strings, const struct profile_dialect *dialect);
/* source_names_intern() then returns HASH_TABLE_NONE for a name that `strings` lacks. */
void source_names_init_read_only(struct source_names *names, const struct string_table *strings,
                                 const struct profile_dialect *dialect);
void source_names_deinit(struct source_names *names);

/* Returns the index in `strings` of the normalized `name`. The string at that address must never change. */
uint32_t source_names_intern(struct source_names *names, const char *name);

/* Returns the demangled `name` without what varies between releases: parameter types, Rust's hashes, and the suffix of
 * -funique-internal-linkage-names. The caller frees the result. */
char *source_name_make_plain(const char *name);

/* Returns the suffix that -funique-internal-linkage-names added to `name`, or NULL. */
const char *source_name_find_unique_suffix(const char *name);

/* Whether LLVM's sample profile loader can find the top-level function `name`. The loader truncates names at the
 * first dot, except for the suffix of -funique-internal-linkage-names. */
bool source_name_is_found_by_llvm(const char *name);
