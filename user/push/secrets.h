/* The credentials and the CA bundle of --push. The first uploader reads them from their sources, and saves
 * them in a memfd for its successors. The main process holds that descriptor but never reads it, so the
 * processes that it forks inherit no copy in memory. */
#pragma once

#include "push/push_options.h"
#include "util/error.h"

#define PUSH_CREDENTIALS_VARIABLE "BPFSAMPLEPROF_PUSH_CREDENTIALS"

/* Each may be NULL. */
struct push_secrets {
    char *credentials;
    char *ca_bundle;
};

/* Reads the memfd `store`. If that is empty, reads the files of `options` or the environment, and fills it.
 */
struct error *push_secrets_load(const struct push_options *options, int store, struct push_secrets *secrets);
void push_secrets_deinit(struct push_secrets *secrets);

/* Sets the environment variables that `store` has. If it is empty, saves those of `names`, which ends with NULL. */
struct error *push_secrets_restore_variables(int store, const char *const *names);
