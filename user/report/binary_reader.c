#include "report/binary_reader.h"

static struct error *run_in_worker(void *argument, FILE *output)
{
    const struct binary_reader *reader = argument;
    CLEANUP(binary_deinit) struct binary binary = {0};
    AUTO_ERROR struct error *error = binary_locator_load(reader->report->locator, reader->report->selection->recording,
                                                         reader->binary, reader->descriptor, &binary);
    struct sample_selection selection = *reader->report->selection;
    const struct binary_row_index *row_index = reader->report->row_index;
    CLEANUP(binary_slice_deinit) struct binary_slice slice;
    binary_slice_init(&slice, selection.recording, row_index ? &row_index->items[reader->binary] : NULL);
    CLEANUP(rebased_recording_deinit)
    struct rebased_recording rebased =
        kernel_frames_rebase(&slice.recording, reader->binary, error ? 0 : binary.address_base);
    selection.recording = &rebased.recording;
    return reader->write_reply(reader->argument, &selection, error ? NULL : &binary, error, output);
}

struct error *binary_reader_run(struct binary_reader reader, struct reply *reply)
{
    AUTO_CLOSE int descriptor =
        binary_locator_open(reader.report->locator, reader.report->selection->recording, reader.binary);
    reader.descriptor = descriptor;
    return reply_run_job(reply,
                         &(struct worker_job){run_in_worker, &reader, descriptor, .sandbox = SANDBOX_DOWNLOADER});
}
