/* Lists of program counters, debuggers' logs and gmon files, read in each of the ways that the options allow. */
#include "import/pc_list/pc_list.h"

#include "fuzz/harness.h"
#include "util/file.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const columns[] = {NULL, NULL, NULL, "pc,count", "skip,caller,pc,skip"};
    harness_store(HARNESS_INPUT, data, size);
    uint32_t choice = harness_choice(data, size);
    AUTO_CLOSE int program = file_open_regular(AT_FDCWD, HARNESS_PROGRAM);
    REQUIRE(program >= 0);
    struct pc_list_request request = {HARNESS_PROGRAM, program, columns[choice / 8 % ARRAY_SIZE(columns)],
                                      .pairs = choice % 4 == 0, .frequency = choice & 4 ? 1000 : 0};
    CLEANUP(recording_deinit) struct recording recording;
    recording_init(&recording);
    CLEANUP(line_reader_deinit) struct line_reader lines;
    AUTO_ERROR struct error *error =
        line_reader_init(&lines, HARNESS_INPUT) ?: pc_list_read(&lines, &request, &recording);
    if (!error)
        harness_check_import(&recording);
    return 0;
}
