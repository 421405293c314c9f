/* The one protocol in which workers return results: a sequence of sized fields. The worker's job writes them to its
 * output, and the parent reads them in the same order. A reply is as untrusted as the files that the job parsed: the
 * readers check sizes, and the caller must check values. */
#pragma once

#include "util/container/hash_table.h"
#include "util/process/worker.h"

void reply_write(FILE *output, const void *data, size_t size);
/* NULL is written as an empty string. */
void reply_write_string(FILE *output, const char *string);
void reply_write_strings(FILE *output, const struct string_table *strings);
/* Makes a field of what has been printed since `output` was at offset `start`, without copying it. */
void reply_end_field(FILE *output, off_t start);

/* A zeroed reply is empty. */
struct reply {
    struct bytes buffer;
    ARRAY(struct bytes) fields; /* Those not yet read, the last first. */
    bool is_malformed;
};

/* Waits for `worker`, releases it, and fills a zeroed `reply`. */
struct error *reply_receive(struct reply *reply, struct worker *worker);
/* The same for a new worker that runs `job`. */
struct error *reply_run_job(struct reply *reply, const struct worker_job *job);
void reply_deinit(struct reply *reply);

/* Each reads the next field. Pointers are aligned for any integer, and valid until reply_deinit(). A field that is
 * missing or has the wrong size reads as empty or zero, and makes reply_check() fail. */
struct bytes reply_read_bytes(struct reply *reply);
const char *reply_read_string(struct reply *reply);
/* Fills the empty table `strings`. */
void reply_read_strings(struct reply *reply, struct string_table *strings);
void reply_read_value(struct reply *reply, void *value, size_t size);
void *reply_read_array(struct reply *reply, size_t item_size, size_t *count);

/* Fails if a read has failed, or if `has_valid_values` is false. */
struct error *reply_check(const struct reply *reply, bool has_valid_values);
