/* Finds the binary for a DSO path in `perf script` output. A worker parses the candidate files. */
#pragma once

#include <limits.h>

#include "binary/elf/build_id.h"
#include "import/perf/perf_match.h"
#include "import/perf/perf_source.h"

/* The locations to search in addition to the printed path. */
struct perf_search {
    const char *elf; /* The argument of --elf, or NULL. */
    struct string_list debug_directories;
    const struct perf_source *source;
};

struct perf_search_result {
    char build_id[BUILD_ID_SIZE];
    char code_hash[BUILD_ID_CODE_HASH_SIZE];
    char path[PATH_MAX];
    char soname[NAME_MAX + 1];
    uint64_t mtime;
    uint32_t machine;
    uint32_t has_all_names;
    uint32_t is_verified;     /* If 0, only its name and the user's option select the binary. */
    uint32_t has_other_inode; /* It is at the printed path, and only the sampled addresses verify it. */
    uint32_t uses_elf_option, uses_debug_directory;
    uint64_t addresses[]; /* For each of the frames, its link-time address or PERF_UNRESOLVED. */
};

/* Whether perf may have taken the symbols that it printed for `file` from another build at its path. */
bool perf_search_has_unreliable_names(const struct perf_source *source, const struct perf_file *file);

/* `index` is one of `text->mappings.files`. Fails with a hint if no binary matches. The caller frees `*result`. */
struct error *perf_search_run(const struct perf_search *search, const struct perf_text *text, uint32_t index,
                              const struct perf_frame_list *frames, struct perf_search_result **result);
