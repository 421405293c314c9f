/* The uploader: the sandboxed process that drains the spool directory, with retries and backoff. No other process reads
 * the credentials or connects to the server. */
#pragma once

#include "push/backend.h"

/* The server of one uploader. */
struct uploader_target {
    const struct push_backend *backend;
    const char *url;
    struct push_options options;
};

/* Stops the uploader after the response to its current request, which the next run would otherwise repeat. */
#define UPLOADER_STOP_SIGNAL SIGUSR1

/* At the end of a run, the uploader is stopped after this long without an accepted upload. */
#define UPLOADER_IDLE_TIMEOUT_MILLISECONDS 10000

/* The exit status when a sent upload cannot be removed from the spool directory. */
#define UPLOADER_EXIT_FATAL 3

enum uploader_status_kind {
    UPLOADER_READY,
    UPLOADER_START_FAILED,   /* `message` has the reason. */
    UPLOADER_DROPPED_UPLOAD, /* Sent for the first upload that is removed without being accepted. */
};

struct uploader_status {
    enum uploader_status_kind kind;
    char message[1024];
};

struct uploader_descriptors {
    int spool;
    int control; /* A message signals new uploads; end of file signals the end of the run. */
    int status;  /* The uploader sends struct uploader_status. */
    int secrets; /* See push_secrets_load(). */
};

/* The main function of a forked process. Returns its exit status. */
int uploader_main(const struct uploader_target *target, const struct uploader_descriptors *descriptors);
