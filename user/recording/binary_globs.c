#include "recording/binary_globs.h"

#include "recording/selection.h"
#include "util/text/glob.h"
#include "util/text/name_list.h"
#include "util/text/text.h"

enum {
    MAX_LISTED_BINARIES = 12,
    SHORT_BUILD_ID_LENGTH = 8,
};

char *binary_globs_make_build_name(const struct recording *recording, uint32_t binary)
{
    const struct recording_binary *row = recording_get_binary(recording, binary);
    bool is_ambiguous = recording_has_build_id_collision(recording, binary);
    const char *build_id = recording_get_string(recording, is_ambiguous ? row->code_hash : row->build_id);
    /* In a build ID of several parts, the last differs most between builds. */
    const char *hyphen = strrchr(build_id, '-');
    AUTO_FREE char *short_id = xstrndup(hyphen ? hyphen + 1 : build_id, SHORT_BUILD_ID_LENGTH);
    AUTO_FREE char *name = text_make_file_name(recording_get_binary_name(recording, binary));
    AUTO_FREE char *suffix = text_make_file_name(short_id);
    return concat(name, ".", suffix, NULL);
}

/* Recordings of earlier releases have neither soname nor mtime. By convention, the soname of "libz.so.1.2.13" is that
 * name with fewer version numbers. */
static bool soname_matches(const char *glob, const struct recording *recording, const struct recording_binary *binary)
{
    if (binary->soname || binary->mtime)
        return binary->soname && glob_matches_name(glob, recording_get_string(recording, binary->soname));
    const char *name = recording_get_string(recording, binary->name), *version = strstr(name, ".so.");
    for (const char *end = version ? version + strlen(".so") : NULL; end && (end = strchr(end + 1, '.'));) {
        AUTO_FREE char *soname = xstrndup(name, end - name);
        if (glob_matches_name(glob, soname))
            return true;
    }
    return false;
}

static bool binary_matches(const char *glob, const struct recording *recording, uint32_t binary)
{
    return glob_matches_name(glob, recording_get_binary_name(recording, binary)) ||
           soname_matches(glob, recording, recording_get_binary(recording, binary));
}

/* Whether `glob` is NAME.BUILDID8, where NAME may be a glob or the soname. */
static bool build_matches(const char *glob, const struct recording *recording, uint32_t binary)
{
    AUTO_FREE char *build_name = binary_globs_make_build_name(recording, binary);
    const char *suffix = strrchr(build_name, '.'), *glob_suffix = strrchr(glob, '.');
    if (!glob_suffix || strcmp(glob_suffix, suffix) != 0)
        return false;
    AUTO_FREE char *name_glob = xstrndup(glob, glob_suffix - glob);
    return strcmp(glob, build_name) == 0 || binary_matches(name_glob, recording, binary);
}

/* Sets the entries of `matched` for the binaries that `glob` matches. */
static void mark_matches(const struct recording *recording, const char *glob, bool *matched)
{
    for (uint32_t binary = 0; binary < recording->binaries.count; binary++)
        if (binary_matches(glob, recording, binary) || build_matches(glob, recording, binary))
            matched[binary] = true;
    /* The recorded paths are absolute, so "./app" is too. */
    AUTO_FREE char *resolved = strchr(glob, '/') ? realpath(glob, NULL) : NULL;
    HASH_TABLE_FOR_EACH (struct recording_path, path, recording->paths) {
        const char *recorded_path = recording_get_string(recording, path->path);
        if ((resolved && strcmp(resolved, recorded_path) == 0) || glob_matches_name(glob, recorded_path) ||
            glob_matches_name(glob, lbasename(recorded_path)))
            matched[path->binary] = true;
    }
}

bool *binary_globs_match(const struct recording *recording, const struct string_list *globs)
{
    if (!globs->count)
        return NULL;
    bool *matched = xcalloc(recording->binaries.count, sizeof(*matched));
    ARRAY_FOR_EACH (glob, *globs)
        mark_matches(recording, *glob, matched);
    return matched;
}

bool binary_globs_match_kernel(const struct string_list *globs)
{
    ARRAY_FOR_EACH (glob, *globs)
        if (glob_matches_name(*glob, KERNEL_BINARY_NAME))
            return true;
    return false;
}

char *binary_globs_list_candidates(const struct recording *recording)
{
    AUTO_FREE bool *sampled = xcalloc(recording->binaries.count, sizeof(*sampled));
    bool kernel_sampled = false;
    HASH_TABLE_FOR_EACH (struct recording_sample, sample, recording->samples) {
        if (sample_is_in_kernel(sample))
            kernel_sampled = true;
        else
            sampled[recording_get_leaf(recording, sample)->binary] = true;
    }
    CLEANUP(string_table_deinit) struct string_table distinct = {0};
    for (uint32_t i = 0; i < recording->binaries.count; i++)
        if (sampled[i])
            string_table_intern(&distinct, recording_get_binary_name(recording, i));
    if (kernel_sampled)
        string_table_intern(&distinct, KERNEL_BINARY_NAME);
    struct string_list names = {(const char **)distinct.items, .count = distinct.count};
    return names.count ? name_list_format(&names, MAX_LISTED_BINARIES) : xstrdup("none");
}

struct error *binary_globs_require_match(const struct recording *recording, const char *glob)
{
    AUTO_FREE bool *matched = binary_globs_match(recording, &(struct string_list){.items = &glob, .count = 1});
    if (memchr(matched, true, recording->binaries.count))
        return NULL;
    AUTO_FREE char *sampled = binary_globs_list_candidates(recording);
    return error_create("--binary %s: no samples fell in such a binary (sampled: %s)", glob, sampled);
}

static size_t get_unversioned_length(const char *name)
{
    const char *suffix = strstr(name, ".so.");
    return suffix ? (size_t)(suffix - name) + strlen(".so") : strlen(name);
}

bool binary_globs_is_same_program(const char *left, const char *right)
{
    return get_unversioned_length(left) == get_unversioned_length(right) &&
           strncmp(left, right, get_unversioned_length(left)) == 0;
}
