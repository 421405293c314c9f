/* The text of `perf script`, and the search for its addresses in a binary. */
#include "import/perf/perf_script.h"

#include "fuzz/harness.h"
#include "import/perf/perf_reader.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    harness_store(HARNESS_INPUT, data, size);
    struct perf_source source = {.is_perf_data = harness_choice(data, size) % 3 == 0};
    struct perf_search search = {.elf = harness_choice(data, size) % 2 ? HARNESS_PROGRAM : NULL, .source = &source};
    CLEANUP(recording_deinit) struct recording recording;
    recording_init(&recording);
    CLEANUP(line_reader_deinit) struct line_reader lines;
    AUTO_ERROR struct error *error = line_reader_init(&lines, HARNESS_INPUT);
    if (error || !perf_reader_recognize(&lines, search.elf))
        return 0;
    error = perf_script_read(&lines, &search, NULL, &recording);
    if (!error)
        harness_check_import(&recording);
    return 0;
}
