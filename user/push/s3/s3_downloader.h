/* Downloads objects on several threads of a worker. */
#pragma once

#include <pthread.h>

#include "push/s3/s3_session.h"
#include "recording/storage.h"
#include "store/parts/input_part.h"

struct s3_download {
    struct input_part_list parts;
    /* Called for each object, on as many threads at once as there are CPUs. An error skips the object, unless
     * `is_fatal` is set too. */
    struct error *(*consume)(void *context, struct input_part *part, struct recording_reader reader, bool *is_fatal);
    void *context;
    const char *activity;           /* For the progress line, as are the counts. */
    size_t done_count, total_count; /* The objects before `parts`, and those of the whole activity. */
};

/* An object that is corrupt or gone is logged, and marked as failed. Any other failure ends the download, since a sum
 * must not depend on the network. */
struct error *s3_downloader_run(struct s3_session *session, const struct s3_download *download);
