/* Loads one binary of a report in a sandboxed worker, and runs a callback on it there. */
#pragma once

#include "binary/binary.h"
#include "report/report.h"
#include "util/process/reply.h"

struct binary_reader {
    const struct report *report;
    uint32_t binary;
    /* Writes reply fields to `output`. If loading failed, `binary` is NULL and `load_error` is set. `selection` is
     * the report's, with the addresses that `binary` has. It may lack the samples of other binaries. */
    struct error *(*write_reply)(void *argument, const struct sample_selection *selection, const struct binary *binary,
                                 const struct error *load_error, FILE *output);
    void *argument;
    int descriptor; /* Set by binary_reader_run(). */
};

/* Fills the zeroed `reply`, which is as untrusted as the binary. */
struct error *binary_reader_run(struct binary_reader reader, struct reply *reply);
