/* The `recording` file as it lies on disk. */
#include <fcntl.h>

#include "fuzz/harness.h"
#include "recording/storage.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    harness_store(RECORDING_FILE, data, size);
    CLEANUP(recording_deinit) struct recording recording;
    recording_init(&recording);
    CLEANUP(recording_head_deinit) struct recording_head head = {0};
    struct recording_reader reader;
    error_destroy(recording_reader_init_in_memory(&reader, (struct bytes){(char *)data, size})
                      ?: recording_reader_read_head(reader, &head));
    error_destroy(recording_read_sum(&(struct recording_sum){.recording = &recording}, AT_FDCWD));
    return 0;
}
