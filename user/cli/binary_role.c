#include "cli/binary_role.h"

#include <fnmatch.h>

#include "pgo/profile_quality.h"
#include "recording/selection.h"

static const char *const system_paths[] = {
    "/bin/*",     "/sbin/*",     "/lib/*",     "/lib32/*",     "/lib64/*",     "/usr/libexec/*",
    "/usr/bin/*", "/usr/sbin/*", "/usr/lib/*", "/usr/lib32/*", "/usr/lib64/*",
};

/* Some distributions ship these with their debug information. */
static const char *const runtime_libraries[] = {
    "ld-*.so*",     "libc.so*",      "libc-[0-9]*.so", "libm.so*",    "libm-[0-9]*.so", "libpthread[.-]*",
    "libgcc_s.so*", "libstdc++.so*", "libc++*.so*",    "libgomp.so*", "lib*san.so*",
};

static bool matches_any(const char *const *globs, size_t glob_count, const char *text)
{
    for (size_t i = 0; i < glob_count; i++)
        if (fnmatch(globs[i], text, 0) == 0)
            return true;
    return false;
}

/* The kinds of path at which a binary was mapped. */
struct path_kinds {
    bool has_system_path, has_other_path;
};

static bool is_system_binary(const char *name, struct path_kinds paths, const struct profile_result *result)
{
    if (strcmp(name, "[vdso]") == 0)
        return true;
    if (!paths.has_system_path || paths.has_other_path)
        return false;
    return !result->has_own_debug_info || matches_any(runtime_libraries, ARRAY_SIZE(runtime_libraries), name);
}

static enum binary_role classify_binary(const struct recording *recording, uint32_t binary, struct path_kinds paths,
                                        uint64_t sample_count, const struct profile_result *result)
{
    if (recording_get_binary(recording, binary)->kind == BINARY_ANONYMOUS)
        return BINARY_ROLE_JIT;
    if (result->filter == PROFILE_SELECTED)
        return BINARY_ROLE_USER;
    if (result->filter == PROFILE_EXCLUDED)
        return BINARY_ROLE_EXCLUDED;
    if (recording_is_kernel_binary(recording, binary) ||
        is_system_binary(recording_get_binary_name(recording, binary), paths, result))
        return BINARY_ROLE_SYSTEM;
    /* A longer recording would not make the file readable. */
    if (recording_get_binary(recording, binary)->kind == BINARY_UNREAD)
        return BINARY_ROLE_USER;
    return sample_count < PROFILE_MIN_SAMPLES ? BINARY_ROLE_FEW_SAMPLES : BINARY_ROLE_USER;
}

enum binary_role *binary_role_classify(const struct recording *recording, uint32_t event,
                                       const struct profile_results *results)
{
    AUTO_FREE struct path_kinds *paths = xcalloc(results->count, sizeof(*paths));
    HASH_TABLE_FOR_EACH (struct recording_path, path, recording->paths) {
        if (matches_any(system_paths, ARRAY_SIZE(system_paths), recording_get_string(recording, path->path)))
            paths[path->binary].has_system_path = true;
        else
            paths[path->binary].has_other_path = true;
    }
    AUTO_FREE struct weight *weights = selection_sum_by_binary(&(struct sample_selection){recording, .event = event});
    enum binary_role *roles = xcalloc(results->count, sizeof(*roles));
    for (uint32_t i = 0; i < results->count; i++)
        roles[i] = classify_binary(recording, i, paths[i], weights[i].count, &results->items[i]);
    return roles;
}
