/* A file of --new-source or --old-source, beside the program's own source. */
#include "cli/commands.h"
#include "fuzz/harness.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    harness_store("edited/inline_levels.c", data, size);
    uint32_t choice = harness_choice(data, size);
    HARNESS_RUN(command_export, ".", "--format=llvm", "--output=/dev/null", "--binary", HARNESS_PROGRAM, "--old-source",
                choice % 4 ? "original" : "edited", "--new-source=edited",
                choice / 4 % 4 ? "--event=cpu-clock" : ("--target=" HARNESS_PROGRAM));
    return 0;
}
