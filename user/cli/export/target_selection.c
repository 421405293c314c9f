#include "cli/export/target_selection.h"

#include "cli/binary_role.h"
#include "recording/binary_globs.h"
#include "util/log.h"
#include "util/text/name_list.h"

static bool add_same_programs(const struct recording *recording, const struct weight *weights, const char *target,
                              struct string_table *globs)
{
    bool is_found = false;
    for (uint32_t i = 0; i < recording->binaries.count; i++) {
        if (!weights[i].count ||
            !binary_globs_is_same_program(recording_get_binary_name(recording, i), lbasename(target)))
            continue;
        string_table_intern(globs, recording_get_binary_name(recording, i));
        is_found = true;
    }
    return is_found;
}

static void add_user_binaries(const struct sample_selection *selection, struct string_table *globs)
{
    const struct recording *recording = selection->recording;
    AUTO_FREE struct profile_result *unknown = xcalloc(recording->binaries.count, sizeof(*unknown));
    AUTO_FREE enum binary_role *roles = binary_role_classify(
        recording, selection->event, &(struct profile_results){unknown, .count = recording->binaries.count});
    for (uint32_t i = 0; i < recording->binaries.count; i++)
        if (roles[i] == BINARY_ROLE_USER)
            string_table_intern(globs, recording_get_binary_name(recording, i));
    AUTO_FREE char *list = name_list_format(&(struct string_list){(const char **)globs->items, .count = globs->count},
                                            EXPORT_MAX_LISTED_NAMES);
    if (globs->count > 1)
        log_message("using %s; --binary selects others", list);
}

struct error *target_selection_choose_binaries(const struct sample_selection *selection,
                                               const struct string_list *targets, struct string_table *globs)
{
    AUTO_FREE struct weight *weights = selection_sum_by_binary(selection);
    bool has_all = targets->count;
    ARRAY_FOR_EACH (target, *targets)
        has_all &= add_same_programs(selection->recording, weights, *target, globs);
    if (!has_all)
        add_user_binaries(selection, globs);
    if (globs->count)
        return NULL;
    AUTO_FREE char *sampled = binary_globs_list_candidates(selection->recording);
    return error_usage("select the recorded program with --binary (sampled: %s)", sampled);
}
