/* Encodes and decodes a recording as one uncompressed protobuf message: the body of a chunk in the `recording` file. */
#pragma once

#include "recording/recording.h"
#include "util/error.h"

/* The caller frees the bytes. */
struct bytes recording_encode(const struct recording *recording);

/* Fills a freshly initialised recording. Checks every index, so the bytes need not be trusted. */
struct error *recording_decode(struct recording *recording, const void *data, size_t size);

/* Holds a message's three times, each a tag and a varint, and the tag and the length of its provenance. */
#define RECORDING_HEAD_PREFIX_SIZE 39

/* The size of a message's head, from the first `size` bytes of the message. It exceeds a malformed message's size. */
size_t recording_measure_head(const uint8_t *data, size_t size);

/* Fills a zeroed `head` from that many bytes. `times.end` is 0 if it is not stored. */
struct error *recording_decode_head(struct recording_head *head, const uint8_t *data, size_t size);
