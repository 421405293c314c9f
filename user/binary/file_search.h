/* Finds a binary and its separate debug file by build ID: in --debug-dir, at the recorded paths, in /usr/lib/debug and
 * on debuginfod servers. Never returns a file of another build. Parses untrusted input: call only in a worker. */
#pragma once

#include "binary/elf/elf_file.h"

struct file_search {
    const char *build_id; /* From build_id_compute(). */
    const char *name;
    int descriptor;          /* An open candidate file, which the caller owns, or -1. */
    const char *likely_path; /* Tried before `paths`; may be NULL. */
    struct string_list paths;
    struct string_list debug_directories;
    bool debug_only;       /* Search only for a debug file. */
    const char *code_hash; /* From build_id_hash_code(); NULL or empty if unknown. */
    bool skips_debuginfod;
};

enum file_search_debug_level {
    DEBUG_LEVEL_NONE,
    DEBUG_LEVEL_SYMBOLS,
    DEBUG_LEVEL_UNREADABLE_DWARF,
    DEBUG_LEVEL_DWARF,
};

/* Zeroed if no file was found. */
struct file_search_match {
    struct elf_file elf;
    char *path;
    int descriptor;
    enum file_search_debug_level debug_level;
};

struct file_search_result {
    struct file_search_match code;
    struct file_search_match debug; /* Set only if its `debug_level` exceeds that of `code`. */
    char *skipped_reason;           /* The first rejected file of the expected name, with the reason; or NULL. */
    bool queried_debuginfod;
};

void file_search_run(const struct file_search *search, struct file_search_result *result);
void file_search_result_deinit(struct file_search_result *result);

/* Whether either file has DWARF, even if libdw cannot decompress it. */
bool file_search_has_dwarf(const struct file_search_result *result);

/* Like file_search_has_dwarf(), but ignores files from /usr/lib/debug or a debuginfod server. */
bool file_search_has_own_dwarf(const struct file_search_result *result);

/* Whether either file lies under one of `directories`. */
bool file_search_uses_directories(const struct file_search_result *result, struct string_list directories);

/* Calls `visit` for each path under `directories`, except in .build-id, until `visit` returns true. */
typedef bool file_search_visitor(void *context, const char *path, int depth);
void file_search_walk_directories(struct string_list directories, file_search_visitor *visit, void *context);
