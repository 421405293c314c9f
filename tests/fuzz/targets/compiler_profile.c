/* An LLVM, GCC or pprof profile, as `check` reads it and matches it with one or two binaries. */
#include "cli/commands.h"
#include "fuzz/harness.h"

#define GO_PROGRAM "program.go" /* HARNESS_PROGRAM with a .go.buildinfo section. */

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    harness_store(HARNESS_INPUT, data, size);
    /* A pprof profile is matched only if one binary seems to be Go's. */
    if (harness_choice(data, size) % 2)
        HARNESS_RUN(command_check, HARNESS_PROGRAM, "--profile", HARNESS_INPUT);
    else
        HARNESS_RUN(command_check, HARNESS_PROGRAM, GO_PROGRAM, "--profile", HARNESS_INPUT, "--json");
    return 0;
}
