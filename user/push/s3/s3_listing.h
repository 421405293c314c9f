/* Finds the recordings and roll-ups of a time range in a bucket. */
#pragma once

#include "recording/filter/time_filter.h"
#include "store/parts/input_part.h"

/* The `list` of struct object_store. Also adds the recordings that are in a roll-up which overlaps `range`. */
struct error *s3_listing_add_parts(const char *url, struct time_range range, struct input_parts *parts);
