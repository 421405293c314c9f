/* The options and steps that are shared by the commands that read recordings: directories, event and filters. */
#pragma once

#include <argp.h>

#include "pipeline/analyzer.h"
#include "recording/filter/part_filter.h"
#include "recording/selection.h"

struct input_options {
    struct string_list directories; /* Empty for the newest profile-* in the working directory. */
    struct part_filter_options filter;
    const char *event;
    struct string_list binaries, commands, cgroups, debug_directories;
    struct hash_table pids, tids; /* Of uint32_t. */
};

/* A child parser for DIR... and the filters. Its input is a struct input_options. */
extern const struct argp input_parser;

void input_options_deinit(struct input_options *options);

/* Points into itself and into its struct input_options, so neither may be moved. */
struct input {
    char *name;            /* For messages: the directory, or a list of them. */
    const char *directory; /* NULL if there are several, and for a bucket. */
    struct archive_index archives;
    struct recording recording;
    struct binary_locator locator;
    struct sample_selection selection;
};

/* Several inputs, and a directory of intervals, are read as their sum. Deinitialize `input` even after a failure.
 */
struct error *input_init(struct input *input, const struct input_options *options);
void input_deinit(struct input *input);

/* Adds the inline stacks that the recording lacks, and logs the binaries that remain unsymbolized. Fails if no
 * sample passes the filters. */
struct error *input_symbolize(struct input *input, enum analyzer_scope scope);
