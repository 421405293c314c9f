/* The client side of Grafana Pyroscope's POST /ingest: its default limits, series names, and the meaning of its
 * responses. */
#pragma once

#include "push/backend.h"
#include "recording/recording.h"
#include "util/clock.h"

extern const struct push_backend pyroscope_backend;

/* The errors never show the URL, which may hold a secret. `tenant` may be NULL. Each label is KEY=VALUE. */
struct error *pyroscope_check(const char *url, const char *tenant, const struct string_list *labels);

/* The caller frees the result. */
char *pyroscope_make_series_name(const struct string_list *labels);

/* Writes the samples of every event to `spool`, as uploads within the server's limits. */
struct error *pyroscope_spool_recording(const struct recording *recording, const char *series_name, int spool,
                                        uint64_t spool_time);
