/* Finds an installed tool, and runs it in a sandbox in which it can read files and write only to its standard output
 * and standard error. */
#pragma once

#include "util/container/array.h"
#include "util/process/sandbox.h"

/* Returns the path of `name` in PATH, or else that of the NAME-VERSION with the highest version, as Debian installs
 * LLVM's tools; or NULL. The caller frees it. */
char *program_find_versioned(const char *name);

/* Both outputs are NUL-terminated, and as untrusted as the files that the program read. */
struct program_result {
    struct bytes output, error_output;
    int wait_status; /* From waitpid(). */
};

/* Runs the NULL-terminated `arguments` with execvp(), waits, and fills a zeroed `result`. The program inherits the
 * `descriptor_count` `descriptors`, which get sorted and must not be close-on-exec. Fails only if the program cannot be
 * started. */
struct error *program_run(const char *const *arguments, int *descriptors, size_t descriptor_count,
                          struct program_result *result);

struct program {
    const char *name;
    pid_t process;
    int output, error_output;
};

/* The two steps of program_run(), in the profile `sandbox`. Unless `stream` is -1, it becomes the standard output, and
 * that of `result` stays empty. */
struct error *program_start(struct program *program, const char *const *arguments, enum sandbox_profile sandbox,
                            int stream, int *descriptors, size_t descriptor_count);
struct error *program_finish(const struct program *program, struct program_result *result);

void program_result_deinit(struct program_result *result);
