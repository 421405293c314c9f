#include "cli/export/binary_export.h"

#include "cli/binary_role.h"
#include "cli/build_flags.h"
#include "cli/export/target_selection.h"
#include "pgo/profile_quality.h"
#include "recording/binary_globs.h"
#include "store/profile_files.h"
#include "util/log.h"
#include "util/text/name_list.h"

/* The arrays have one entry for each binary. */
struct binary_export {
    const struct export_destination *destination;
    const struct analyzer_request *request;
    const char *input_name;
    const struct recording *recording;
    const struct profile_results *results;
    const struct weight *weights;
    const enum binary_role *roles;
    struct string_list file_names; /* Of all profiles that are to be written. */
};

static bool needs_diagnostic(const struct binary_export *export, uint32_t binary)
{
    const struct profile_result *result = &export->results->items[binary];
    /* A histogram's warning is about its content, and applies to any number of samples. */
    if (result->file_name)
        return export->roles[binary] == BINARY_ROLE_USER ||
               (export->roles[binary] == BINARY_ROLE_FEW_SAMPLES && export->request->format->write_samples);
    /* The warning of a sum names its missing parts. */
    const struct profile_sum *sum = profile_results_find_sum(export->results, binary);
    if (!export->weights[binary].count || (sum && sum->result.file_name))
        return false;
    /* Too few samples are no reason to hide the cause of a failed export. */
    if (export->roles[binary] == BINARY_ROLE_FEW_SAMPLES)
        return !export->file_names.count;
    return export->roles[binary] == BINARY_ROLE_USER;
}

static void print_diagnostics(const struct binary_export *export)
{
    for (uint32_t i = 0; i < export->results->count; i++) {
        const struct profile_result *result = &export->results->items[i];
        const char *message = result->file_name ? result->warning : result->error_message;
        if (message && needs_diagnostic(export, i))
            log_message("%s: %s", recording_get_binary_name(export->recording, i), message);
    }
}

/* If two builds have the same name, the one that got a profile may not be the intended one. */
static struct error *check_single_build(const struct binary_export *export, uint32_t written)
{
    const struct recording *recording = export->recording;
    for (uint32_t i = 0; i < recording->binaries.count; i++) {
        if (i == written || !export->weights[i].count || recording_get_binary(recording, i)->kind != BINARY_ELF ||
            recording_get_binary(recording, i)->name != recording_get_binary(recording, written)->name ||
            export->roles[i] == BINARY_ROLE_EXCLUDED)
            continue;
        AUTO_FREE char *written_name = binary_globs_make_build_name(recording, written),
                       *other_name = binary_globs_make_build_name(recording, i);
        return error_usage("-o writes one file, but several builds were sampled; select one, as with --binary %s or "
                           "--binary %s",
                           written_name, other_name);
    }
    return NULL;
}

static struct error *create_no_profile_error(const struct binary_export *export)
{
    AUTO_FREE struct string_list names = {0};
    for (uint32_t i = 0; i < export->results->count; i++)
        if (export->roles[i] == BINARY_ROLE_SYSTEM && export->weights[i].count)
            ARRAY_PUSH(names, recording_get_binary_name(export->recording, i));
    const char *directory = export->input_name;
    if (!names.count)
        return error_create("%s: no binary got a profile", directory);
    AUTO_FREE char *list = name_list_format(&names, EXPORT_MAX_LISTED_NAMES);
    return error_create("%s: no binary got a profile; --binary NAME gives the reason for a system binary (%s)",
                        directory, list);
}

static struct error *check_profile_count(const struct binary_export *export)
{
    if (!export->file_names.count)
        return create_no_profile_error(export);
    if (!export->destination->output)
        return NULL;
    uint32_t first = 0;
    while (!export->results->items[first].file_name)
        first++;
    if (!export->request->format->write_source)
        TRY(check_single_build(export, first));
    if (export->file_names.count == 1)
        return NULL;
    AUTO_FREE char *list = name_list_format(&export->file_names, EXPORT_MAX_LISTED_NAMES);
    return error_usage("-o writes one file, but there are %zu profiles (%s); select %s with --binary",
                       export->file_names.count, list,
                       export->request->format->write_source ? "one or several" : "one");
}

/* `details` may be NULL. */
static void print_written_file(const struct binary_export *export, const char *path, const char *details,
                               bool is_for_user)
{
    const char *format_option = export->request->format->option;
    AUTO_FREE char *details_suffix = details ? string_format(" (%s)", details) : xstrdup("");
    AUTO_FREE char *option = format_option && is_for_user ? build_flags_format_option(format_option, path) : NULL;
    log_message("wrote %s%s%s%s", path, details_suffix, option ? "; use it with " : "", option ?: "");
}

static void print_binary_form(const struct binary_export *export, const struct profile_result *result)
{
    if (!result->binary_form)
        return;
    AUTO_FREE char *path = export_destination_get_path(export->destination, result->binary_form->file_name);
    print_written_file(export, path, "use this one in a build with flow-sensitive discriminators", false);
}

/* Returns NULL for a histogram without execution counts, which has no split-half overlap. */
static char *describe_quality(const struct binary_export *export, uint32_t binary)
{
    const struct profile_result *result = &export->results->items[binary];
    bool has_quality = !export->request->format->write_samples || result->split_half_overlap > 0;
    return has_quality ? profile_quality_describe(result, export->weights[binary].count) : NULL;
}

static void warn_about_quality(const struct binary_export *export, uint32_t binary)
{
    AUTO_FREE char *quality = describe_quality(export, binary);
    if (quality &&
        profile_quality_get_duration_factor(&export->results->items[binary], export->weights[binary].count) > 1)
        log_message("%s: %s", recording_get_binary_name(export->recording, binary), quality);
}

static void print_binary_profiles(const struct binary_export *export)
{
    AUTO_FREE struct string_list minor_names = {0};
    for (uint32_t i = 0; i < export->results->count; i++) {
        const struct profile_result *result = &export->results->items[i];
        if (!result->file_name || !result->content.size)
            continue;
        AUTO_FREE char *path = export_destination_get_path(export->destination, result->file_name);
        AUTO_FREE char *quality = describe_quality(export, i);
        bool is_for_user = export->roles[i] == BINARY_ROLE_USER;
        if (strcmp(path, "-") == 0)
            warn_about_quality(export, i);
        else if (is_for_user || export->destination->output)
            print_written_file(export, path, quality, is_for_user && !profile_results_find_sum(export->results, i));
        else
            ARRAY_PUSH(minor_names, result->file_name);
        print_binary_form(export, result);
    }
    AUTO_FREE char *list = name_list_format(&minor_names, EXPORT_MAX_LISTED_NAMES);
    if (minor_names.count)
        log_message("wrote %s in %s (system binaries, or not enough samples)", list, export->destination->directory);
}

static void print_sum(const struct binary_export *export, const struct profile_sum *sum)
{
    AUTO_FREE char *path = export_destination_get_path(export->destination, sum->result.file_name);
    const char *name = strcmp(path, "-") == 0 ? "standard output" : path;
    uint32_t largest = sum->binaries.items[0];
    size_t part_count = 0;
    ARRAY_FOR_EACH (binary, sum->binaries)
        if (export->results->items[*binary].file_name &&
            (!part_count++ || export->weights[*binary].count > export->weights[largest].count))
            largest = *binary;
    AUTO_FREE char *details =
        part_count > 1 ? string_format("the sum of %zu builds", part_count) : describe_quality(export, largest);
    if (name == path)
        print_written_file(export, path, details, true);
    print_binary_form(export, &sum->result);
    if (name != path || part_count > 1)
        warn_about_quality(export, largest);
    AUTO_FREE char *matched = retarget_weights_describe(sum->weights);
    if (matched)
        log_message("%s: %s: %s", name,
                    sum_options_move_counts(&export->request->sum) ? "matched to the new sources"
                                                                   : "older builds matched to the newest",
                    matched);
    if (sum->result.warning)
        log_message("%s: %s", name, sum->result.warning);
}

static struct error *write_profiles(const struct binary_export *export, const struct profile_files *files)
{
    const struct export_destination *destination = export->destination;
    if (destination->output) {
        TRY(export_destination_write_output(destination, file_fill_with_bytes, &files->items[0]->content));
    } else {
        AUTO_CLOSE int directory = export_destination_open_directory(destination);
        TRY(error_context(profile_files_write(export->results, directory), destination->directory));
        export_destination_register(destination, &export->file_names);
    }
    print_binary_profiles(export);
    ARRAY_FOR_EACH (sum, export->results->sums) {
        if (sum->result.file_name)
            print_sum(export, sum);
        else if (sum->result.error_message)
            log_message("the builds of %s have no sum: %s", sum->name, sum->result.error_message);
    }
    return NULL;
}

struct error *binary_export_run(const struct input *input, struct analyzer_request request,
                                const struct export_destination *destination)
{
    const struct recording *recording = &input->recording;
    CLEANUP(string_table_deinit) struct string_table default_globs = {0};
    if (sum_options_move_counts(&request.sum) && !request.binaries.count) {
        TRY(target_selection_choose_binaries(&input->selection, &request.sum.targets, &default_globs));
        request.binaries = (struct string_list){(const char **)default_globs.items, .count = default_globs.count};
    }
    CLEANUP(profile_results_deinit) struct profile_results results = {0};
    TRY(analyzer_build_profiles(recording, &request, &results));
    if (!default_globs.count)
        TRY(analyzer_check_globs(recording, &request.binaries, &results));
    /* NAME.prof must not lose the builds that --binary excludes. */
    ARRAY_FOR_EACH (sum, results.sums)
        if (sum->is_partial && !sum_options_move_counts(&request.sum))
            profile_result_deinit(&sum->result);
    AUTO_FREE struct weight *weights = selection_sum_by_binary(&input->selection);
    AUTO_FREE enum binary_role *roles = binary_role_classify(recording, input->selection.event, &results);
    AUTO_FREE struct profile_files files = profile_results_list_files(&results);
    AUTO_FREE struct string_list file_names = {0};
    ARRAY_FOR_EACH (file, files)
        ARRAY_PUSH(file_names, (*file)->file_name);
    struct binary_export export = {destination, &request, input->name, recording, &results, weights, roles, file_names};
    print_diagnostics(&export);
    TRY(check_profile_count(&export));
    return write_profiles(&export, &files);
}
