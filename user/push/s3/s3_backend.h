/* Implements --push s3://BUCKET/PREFIX. */
#pragma once

#include "push/backend.h"
#include "recording/storage.h"

extern const struct push_backend s3_backend;

/* Writes `excerpt` to `spool` as one upload. Its key identifies its chunks, so sending it twice is harmless. */
struct error *s3_spool_recording(const struct recording_excerpt *excerpt, int spool, uint64_t spool_time);
