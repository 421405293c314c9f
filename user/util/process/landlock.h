/* Restricts a process's file system writes with Landlock, since seccomp cannot filter by path. */
#pragma once

#include "util/error.h"

/* Denies writing, creating and removing files except below the descriptor `directory`, which may be -1 for
 * none. Landlock also denies access to other processes through /proc/PID/mem, environ and fd. Needs
 * no_new_privs. Does nothing where the kernel, or a container's seccomp filter, offers no Landlock. */
struct error *landlock_restrict_writes(int directory);
