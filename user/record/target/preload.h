/* Preloads the unwind tables of a target's executables and libraries, so that its first samples have callers. These
 * functions only queue jobs; any other file is loaded when it is first sampled. */
#pragma once

#include "record/files/file_cache.h"

/* The program at `path`, its interpreter and the libraries that it needs. */
void preload_program(struct file_cache *files, const char *path);

/* What a running process has mapped. */
void preload_process(struct file_cache *files, pid_t process);

/* The same for the processes in a cgroup and below it. */
void preload_cgroup(struct file_cache *files, const char *path);
