#include "store/profile_files.h"

#include <stdio.h>

#include "recording/binary_globs.h"
#include "store/manifest.h"
#include "util/file.h"
#include "util/log.h"
#include "util/text/text.h"

static char *make_file_name(const struct recording *recording, uint32_t binary, bool with_build_id, const char *suffix)
{
    AUTO_FREE char *stem = with_build_id ? binary_globs_make_build_name(recording, binary)
                                         : text_make_file_name(recording_get_binary_name(recording, binary));
    return concat(stem, suffix, NULL);
}

/* The row of `sum` for a binary of `previous`, whose code hash may be unknown. */
static uint32_t find_binary(const struct recording *sum, const struct recording *previous, uint32_t binary)
{
    const struct recording_binary *row = recording_get_binary(previous, binary);
    uint32_t build_id = string_table_find(&sum->strings, recording_get_string(previous, row->build_id));
    uint32_t code_hash = string_table_find(&sum->strings, recording_get_string(previous, row->code_hash));
    for (uint32_t i = 0; i < sum->binaries.count; i++)
        if (recording_get_binary(sum, i)->build_id == build_id &&
            (!code_hash || recording_get_binary(sum, i)->code_hash == code_hash))
            return i;
    return RECORDING_NONE;
}

/* The binaries of a recording, grouped by the stem of their file names. */
struct profile_names {
    struct string_table stems;
    uint32_t *stem_indexes; /* For each binary. */
    uint32_t *build_counts; /* For each stem. */
};

static void profile_names_init(struct profile_names *names, const struct recording *recording,
                               const struct binary_stats *stats)
{
    *names = (struct profile_names){.stem_indexes = xcalloc(recording->binaries.count, sizeof(uint32_t)),
                                    .build_counts = xcalloc(recording->binaries.count, sizeof(uint32_t))};
    for (uint32_t i = 0; i < recording->binaries.count; i++) {
        AUTO_FREE char *stem = make_file_name(recording, i, false, "");
        names->stem_indexes[i] = string_table_intern(&names->stems, stem);
        names->build_counts[names->stem_indexes[i]] += profile_files_is_build(recording, stats, i);
    }
}

static void profile_names_deinit(struct profile_names *names)
{
    string_table_deinit(&names->stems);
    free(names->stem_indexes);
    free(names->build_counts);
}

static bool has_several_builds(const struct profile_names *names, uint32_t binary)
{
    return names->build_counts[names->stem_indexes[binary]] > 1;
}

/* An interrupted append may have renamed the file already, and put a sum in its place. */
static bool rename_unless_present(int directory, const char *old_name, const char *name)
{
    return faccessat(directory, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0 ||
           renameat(directory, old_name, directory, name) == 0;
}

static void retain_stale_files(int directory, const struct recording *previous, const struct recording *sum,
                               const char *suffix, bool is_binary_form, const struct profile_results *results)
{
    CLEANUP(string_table_deinit) struct string_table written = {0}, stale = {0}, sums = {0};
    manifest_read(directory, &written);
    manifest_read_sums(directory, &sums);
    AUTO_FREE struct binary_stats *binary_stats = binary_stats_compute(sum, recording_get_counting_event(sum));
    CLEANUP(profile_names_deinit) struct profile_names names;
    profile_names_init(&names, sum, binary_stats);
    for (uint32_t i = 0; i < 2 * previous->binaries.count; i++) {
        AUTO_FREE char *old_name = make_file_name(previous, i / 2, i % 2, suffix);
        bool is_written = string_table_find(&written, old_name) != HASH_TABLE_NONE &&
                          string_table_find(&sums, old_name) == HASH_TABLE_NONE;
        uint32_t binary = is_written ? find_binary(sum, previous, i / 2) : RECORDING_NONE;
        /* A build without a binary form may have a file of that name from `export`. */
        if (binary == RECORDING_NONE ||
            (is_binary_form && results->items[binary].file_name && !results->items[binary].binary_form))
            continue;
        AUTO_FREE char *name = make_file_name(sum, binary, has_several_builds(&names, binary), suffix);
        if (rename_unless_present(directory, old_name, name) && !results->items[binary].file_name) {
            log_message("%s could not be regenerated, and lacks the new samples", name);
            string_table_intern(&stale, name);
        }
    }
    manifest_add(directory, &(struct string_list){.items = (const char **)stale.items, .count = stale.count});
}

/* A sum loses its binary form when a build without flow-sensitive discriminators becomes the newest. */
static void remove_stale_binary_forms(int directory, const char *suffix, const struct profile_results *results)
{
    CLEANUP(string_table_deinit) struct string_table previous_sums = {0};
    manifest_read_sums(directory, &previous_sums);
    ARRAY_FOR_EACH (sum, results->sums) {
        AUTO_FREE char *stem = text_make_file_name(sum->name);
        AUTO_FREE char *name = concat(stem, suffix, NULL);
        if (sum->result.file_name && !sum->result.binary_form &&
            string_table_find(&previous_sums, name) != HASH_TABLE_NONE && unlinkat(directory, name, 0) == 0)
            log_message("removed %s: the newest build has no flow-sensitive discriminators; use %s", name,
                        sum->result.file_name);
    }
}

void profile_files_retain_stale(int directory, const struct recording *previous, const struct recording *sum,
                                const struct export_format *format, const struct profile_results *results)
{
    retain_stale_files(directory, previous, sum, format->suffix, false, results);
    if (!format->binary_form)
        return;
    retain_stale_files(directory, previous, sum, format->binary_form->suffix, true, results);
    remove_stale_binary_forms(directory, format->binary_form->suffix, results);
}

static char *make_unique_name(struct string_table *used_names, const char *stem, const char *suffix)
{
    char *name = concat(stem, suffix, NULL);
    for (size_t name_count = used_names->count, number = 2; string_table_intern(used_names, name) != name_count;
         number++) {
        free(name);
        name = string_format("%s.%zu%s", stem, number, suffix);
    }
    return name;
}

static void assign_name(struct string_table *used_names, const char *stem, const struct export_format *format,
                        struct profile_result *result)
{
    for (; result && format; result = result->binary_form, format = format->binary_form)
        result->file_name = make_unique_name(used_names, stem, format->suffix);
}

void profile_files_assign_names(const struct recording *recording, const struct binary_stats *binary_stats,
                                const struct export_format *format, struct profile_results *results)
{
    CLEANUP(string_table_deinit) struct string_table used_names = {0};
    CLEANUP(profile_names_deinit) struct profile_names names;
    profile_names_init(&names, recording, binary_stats);
    ARRAY_FOR_EACH (sum, results->sums) {
        AUTO_FREE char *stem = text_make_file_name(sum->name);
        if (sum->result.content.size)
            assign_name(&used_names, stem, format, &sum->result);
    }
    for (uint32_t i = 0; i < results->count; i++) {
        if (!results->items[i].flags)
            continue;
        AUTO_FREE char *stem = make_file_name(recording, i, has_several_builds(&names, i), "");
        assign_name(&used_names, stem, format, &results->items[i]);
    }
}

struct error *profile_files_write(const struct profile_results *results, int directory)
{
    AUTO_FREE struct profile_files files = profile_results_list_files(results);
    struct error *error = NULL;
    ARRAY_FOR_EACH (file, files)
        if (!error)
            error = file_stage(directory, (*file)->file_name, FILE_OWNER_INVOKING_USER, file_fill_with_bytes,
                               &(*file)->content);
    /* The staged files are committed even if staging the others failed. */
    ARRAY_FOR_EACH (file, files)
        error_keep_first(&error, file_commit(directory, (*file)->file_name));
    return error ?: file_sync_parent(directory, ".");
}
