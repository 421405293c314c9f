/* What the fuzz targets share. Each runs in a directory of its own, which run.py has filled. */
#pragma once

#include "recording/recording.h"
#include "util/error.h"

#define HARNESS_INPUT "input"     /* The file that harness_store() writes. */
#define HARNESS_PROGRAM "program" /* The binary that the seeds' addresses are in. */

/* A violated invariant is a finding, like a crash. */
#define REQUIRE(condition) ((condition) ? (void)0 : abort())

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t limit, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t limit);

void harness_store(const char *name, const void *data, size_t size);

/* A number that follows from the input, to choose what to do with it. */
uint32_t harness_choice(const uint8_t *data, size_t size);

/* Runs a command in this process with these arguments, and lets it fail. */
#define HARNESS_RUN(command, ...) harness_run(command, (const char *[]){#command, __VA_ARGS__, NULL})
void harness_run(struct error *(*command)(int argc, char **argv, int *status), const char **words);

/* Returns false if `recording` is past a limit. */
bool harness_store_recording(const struct recording *recording);

/* Writes the recording, unless it is past a limit, and runs one view or export on it. */
void harness_use(const struct recording *recording, const char *function, uint32_t choice);

/* What an import gives must account for every sample, and survive writing and reading. */
void harness_check_import(const struct recording *recording);
