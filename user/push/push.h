/* Implements --push to Grafana Pyroscope and to S3. For each, recordings are written to a spool directory, which a
 * separate uploader process drains, so that no server can block sampling or local output. */
#pragma once

#include "push/push_options.h"
#include "recording/storage.h"
#include "store/output_directory.h"

struct push;

/* Sets the URL for its kind of server. */
void push_set_url(struct push_options *options, const char *url);

/* Each label is KEY=VALUE. */
struct error *push_check_options(const struct push_options *options, const struct string_list *labels);

/* Call this before sampling or launching starts, even without a URL, in which case `created` stays NULL: it also wipes
 * the credentials from the environment, but for those of AWS if the run `has_command`. Uploads left by an earlier run
 * are sent first. Destroy `created` even after a failure, and before `directory`. */
struct error *push_create(const struct push_options *options, const struct string_list *labels, bool has_command,
                          const struct output_directory *directory, struct push **created);
void push_destroy(struct push *push);

/* Each spools an upload, without waiting for the server. `context` is the struct push. A forked process may call them.
 * The first needs Pyroscope's URL, and the second that of S3. */
struct error *push_add_profile(void *context, const struct recording *recording);
struct error *push_add_object(void *context, const struct recording_excerpt *excerpt);

/* Restarts a dead uploader after a back-off. Never blocks. Call it about twice a second from the thread that
 * called push_create(). `context` is the struct push, or NULL. */
void push_supervise(void *context);

/* Waits while the uploaders make progress, or until `interruption` is readable. Fails unless all uploads were
 * accepted. */
struct error *push_finish(struct push *push, int interruption);
