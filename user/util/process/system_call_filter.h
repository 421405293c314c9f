/* The seccomp allow-list of a sandboxed process. */
#pragma once

#include "util/error.h"

/* Every filter lets a process read files, use its open descriptors, manage its memory, start threads and
 * signal itself. These flags allow more. */
enum system_call_group {
    SYSTEM_CALLS_NETWORK = 1, /* Client sockets for IPv4 and IPv6. */
    SYSTEM_CALLS_CREATE = 2,  /* Creating, writing and renaming files. */
    SYSTEM_CALLS_REMOVE = 4,
    SYSTEM_CALLS_EXECUTE = 8,
    SYSTEM_CALLS_FORK = 16, /* Starting, sandboxing and waiting for a worker, which inherits the filter. */
};

/* Makes every other system call fail with EPERM or ENOSYS. Needs no_new_privs. `groups` is a set of enum
 * system_call_group. Loads no filter where there is no seccomp, as under qemu-user. */
struct error *system_call_filter_load(unsigned groups);
