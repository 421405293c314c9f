/* The options --since, --until, --half-life and --label of the commands that read recordings. */
#pragma once

#include <argp.h>

#include "recording/filter/part_filter.h"

/* A child parser. Its input is a zeroed struct part_filter_options, whose `labels.items` the caller frees. */
extern const struct argp filter_options_parser;
