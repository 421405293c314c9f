#include "pgo/match/name_match.h"

#include "pgo/source_name.h"

struct name_matcher {
    const struct source_map *map;
    struct string_table plain_names;       /* Undecorated names of the binaries' functions; filled on first use. */
    ARRAY(const char *) rename_candidates; /* For each of `plain_names`, one function with that name. */
};

/* Only functions that are not in the profile can be renamed functions. */
static void index_rename_candidates(struct name_matcher *matcher)
{
    ARRAY_FOR_EACH (name, matcher->map->unprofiled_names) {
        AUTO_FREE char *plain_name = source_name_make_plain(*name);
        if (string_table_intern(&matcher->plain_names, plain_name) == matcher->rename_candidates.count)
            ARRAY_PUSH(matcher->rename_candidates, *name);
    }
}

static enum match_status match_absent_name(struct name_matcher *matcher, const char *name)
{
    if (!matcher->plain_names.count)
        index_rename_candidates(matcher);
    AUTO_FREE char *plain_name = source_name_make_plain(name);
    uint32_t candidate = string_table_find(&matcher->plain_names, plain_name);
    if (candidate >= matcher->rename_candidates.count)
        return MATCH_FUNCTION_MISSING;
    const char *old_suffix = source_name_find_unique_suffix(name);
    const char *new_suffix = source_name_find_unique_suffix(matcher->rename_candidates.items[candidate]);
    if (old_suffix && new_suffix)
        return strcmp(old_suffix, new_suffix) != 0 ? MATCH_OTHER_PATH : MATCH_RENAMED;
    if (old_suffix)
        return MATCH_UNIQUE_IN_PROFILE;
    return new_suffix ? MATCH_UNIQUE_IN_BINARY : MATCH_RENAMED;
}

enum match_status *name_match_compute(const struct parsed_profile *profile, const struct source_map *map)
{
    struct name_matcher matcher = {.map = map};
    enum match_status *statuses = xcalloc(profile->names.count, sizeof(*statuses));
    for (size_t name = 0; name < profile->names.count; name++)
        statuses[name] = MATCH_COUNT;
    ARRAY_FOR_EACH (body, profile->bodies) {
        enum source_map_availability availability = map->availability.items[body->name];
        if (availability != FUNCTION_ABSENT && profile->header.has_probes)
            statuses[body->name] = availability == FUNCTION_WITH_PROBES ? MATCH_MATCHED : MATCH_NO_PROBES;
        else if (availability != FUNCTION_ABSENT)
            statuses[body->name] = availability == FUNCTION_WITH_DEBUG_INFO ? MATCH_MATCHED : MATCH_NO_DEBUG_INFO;
        else if (statuses[body->name] == MATCH_COUNT)
            statuses[body->name] = match_absent_name(&matcher, profile->names.items[body->name]);
    }
    string_table_deinit(&matcher.plain_names);
    free(matcher.rename_candidates.items);
    return statuses;
}
