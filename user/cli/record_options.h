/* Parses the command line of `record`. */
#pragma once

#include "cli/output.h"
#include "pipeline/record_writer.h"
#include "push/push.h"

struct record_options {
    struct record_writer_config config;
    struct output_options output;
    struct push_options push;
};

/* `options` points into `argv`. Deinitialize it even after a failure. */
struct error *record_options_init(struct record_options *options, int argc, char **argv);
void record_options_deinit(struct record_options *options);
