/* Starts the uploader from the main process, and restarts it when it dies. */
#pragma once

#include "push/uploader.h"

struct uploader_process {
    struct uploader_target target;
    struct uploader_descriptors descriptors; /* The uploader's. `status` is open only during a start. */
    int control, status;                     /* The main process's ends. */
    int standard_error;                      /* Descriptor 2 as it was at the first start. */
    pid_t process;                           /* 0 while there is none. */
    uint64_t start_time, restart_time, restart_delay;
    bool dropped_upload; /* Some uploader has removed an upload that the server did not accept. */
    bool failed;         /* A restart would repeat uploads; see UPLOADER_EXIT_FATAL. */
};

/* Returns once the first uploader is ready. Borrows the descriptor `spool` and the strings of `target`.
 * Deinitialize it even after a failure. */
struct error *uploader_process_init(struct uploader_process *uploader, const struct uploader_target *target, int spool);
void uploader_process_deinit(struct uploader_process *uploader);

/* Notifies the uploader of new files in the spool directory. Never blocks, and a forked process may call it. */
void uploader_process_notify(const struct uploader_process *uploader);

/* Reaps a dead uploader, and starts the next once its back-off has passed. Never blocks. */
void uploader_process_supervise(struct uploader_process *uploader);

/* Lets the uploader drain the spool and exit, restarting it if necessary. Waits for as long as uploads are
 * accepted, or until `interruption` is readable. */
void uploader_process_finish(struct uploader_process *uploader, int interruption);
