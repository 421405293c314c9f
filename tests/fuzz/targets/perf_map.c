/* A runtime's list of generated functions. */
#include "binary/perf_map.h"
#include "fuzz/harness.h"
#include "util/file.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    harness_store(HARNESS_INPUT, data, size);
    AUTO_CLOSE int file = file_open_regular(AT_FDCWD, HARNESS_INPUT);
    CLEANUP(perf_map_deinit) struct perf_map list;
    REQUIRE(!perf_map_init(&list, file));
    /* The first edge begins a function, and the last ends one. */
    for (size_t i = 0; i < list.ranges.boundaries.count; i++) {
        const char *name = perf_map_find(&list, list.ranges.boundaries.items[i]);
        REQUIRE(name ? !strpbrk(name, "\r\n") && i + 1 < list.ranges.boundaries.count : i > 0);
    }
    return 0;
}
