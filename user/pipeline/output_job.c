#include "pipeline/output_job.h"

#include "recording/codec.h"
#include "recording/storage.h"
#include "store/intervals.h"
#include "store/manifest.h"
#include "store/profile_files.h"
#include "store/summary.h"

/* An archived binary that `recording` also uses is not removed: it may be the last copy of that build. */
void output_job_remove_replaced(int directory, const struct recording *recording)
{
    manifest_remove_files(directory);
    intervals_remove(directory, 0, UINT64_MAX, 0);
    archive_prune_unrecorded(directory, recording);
}

struct error *output_job_write_results(int directory, const struct recording *recording,
                                       const struct export_format *format, const struct profile_results *results,
                                       const struct recording *previous)
{
    if (previous && previous->binaries.count)
        profile_files_retain_stale(directory, previous, recording, format, results);
    TRY(profile_files_write(results, directory));
    return summary_write(directory, recording, results);
}

/* An import has no provenance. Its run ID also depends on `previous`, so that each --append adds other chunks. */
static void assign_import_provenance(struct recording *imported, const struct provenance *previous)
{
    AUTO_FREE struct bytes body = recording_encode(imported);
    uint64_t run_id = hash_table_hash_bytes(body.data, body.size) ^
                      hash_table_hash_bytes(previous->items, previous->count * sizeof(*previous->items));
    provenance_assign(imported, run_id, 0, PROVENANCE_DERIVED_END);
}

static struct error *add_previous_recording(struct recording *recording, int directory)
{
    CLEANUP(recording_deinit) struct recording added = *recording;
    recording_init(recording);
    struct recording_sum sum = {.recording = recording};
    TRY(recording_read_sum(&sum, directory));
    if (!added.provenance.count)
        assign_import_provenance(&added, &recording->provenance);
    TRY(recording_sum_add(&sum, &added));
    return recording_sum_finish(&sum);
}

static struct error *write_directory(const struct output_directory *directory, struct recording *recording,
                                     const struct analyzer_request *request, struct profile_results *results)
{
    int descriptor = directory->descriptor;
    if (directory->previous_chunk_count)
        TRY(add_previous_recording(recording, descriptor));
    TRY(recording_write(recording, descriptor, directory->previous_sequence));
    if (directory->policy == OUTPUT_OVERWRITE)
        output_job_remove_replaced(descriptor, recording);
    TRY(analyzer_symbolize_and_build_profiles(recording, request, results));
    struct error *error = recording_write(recording, descriptor, directory->previous_sequence);
    error_keep_first(&error,
                     output_job_write_results(descriptor, recording, request->format, results, &directory->previous));
    return error;
}

struct error *output_job_run(const struct output_directory *directory, struct recording *recording,
                             struct analyzer_request request, struct profile_results *results)
{
    TRY(output_directory_check_events(directory, recording));
    request.locator.directory = directory->path;
    return error_context(write_directory(directory, recording, &request, results), directory->path);
}
