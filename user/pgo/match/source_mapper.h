/* Builds the source map of one binary. Parses untrusted input: call it in a worker. */
#pragma once

#include "binary/binary.h"
#include "pgo/match/parsed_profile.h"
#include "pgo/match/source_map.h"

/* Initializes `map` for the functions of `profile`, with the names and lines that the profile's compiler uses. */
void source_mapper_map_binary(struct source_map *map, const struct binary *binary,
                              const struct parsed_profile *profile);
