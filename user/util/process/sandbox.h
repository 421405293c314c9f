/* Drops the privileges of a forked process that handles untrusted data. */
#pragma once

#include "util/error.h"

/* What the process may still do. */
enum sandbox_profile {
    SANDBOX_PARSER,      /* Reads files and writes to its open descriptors. */
    SANDBOX_DOWNLOADER,  /* A parser that may also fetch files from debuginfod servers into its cache. */
    SANDBOX_EXPORTER,    /* A parser that may start workers of its own, as for demangling. */
    SANDBOX_CONVERTER,   /* A downloader that may also call program_run(). */
    SANDBOX_PROGRAM,     /* Executes one program, such as a dynamic linker. */
    SANDBOX_TOOL,        /* Executes perf, which may read the kernel's symbols. */
    SANDBOX_TOOL_SCRIPT, /* A tool that may fork, since it is a shell script. */
    SANDBOX_CLIENT,      /* A parser that may connect to a server. */
    SANDBOX_UPLOADER,    /* Connects to a server, and removes files from its spool directory. */
};

/* Closes all descriptors but the standard ones and the `count` in `preserved`, which it sorts. For
 * SANDBOX_UPLOADER, `kept[0]` is the spool directory. The process is killed when its parent exits, and cannot
 * be traced or dumped.
 *
 * It becomes the invoking user. If that is root, it becomes nobody but keeps root's file system ids, so use
 * stat() or open() in place of access(), which checks with the real ids. A tool stays root then, because
 * execve() would reset the file system ids. It has no capability but CAP_SYSLOG. */
struct error *sandbox_enter(enum sandbox_profile profile, int *preserved, size_t count);
