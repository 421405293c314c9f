#include "util/process/program.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "util/file.h"

enum {
    EXIT_NOT_STARTED = 127, /* As from a shell, and from the dynamic linker if a library is missing. */
    OUTPUT_GIBIBYTES_LIMIT = 16,
};

static bool is_executable(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && status.st_mode & (S_IXUSR | S_IXGRP | S_IXOTH);
}

static bool is_versioned_name(const char *file_name, const char *name)
{
    size_t length = strlen(name);
    if (strncmp(file_name, name, length) != 0 || file_name[length] != '-')
        return false;
    const char *version = file_name + length + 1;
    return *version && !version[strspn(version, "0123456789.")];
}

/* Replaces `newest_path`, which may point to NULL, if `directory_path` has a higher version of `name`. */
static void find_newer_version(const char *directory_path, const char *name, char **newest_path)
{
    AUTO_CLOSE int directory = open(directory_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    CLEANUP(file_names_deinit) struct file_names file_names = file_list(directory);
    ARRAY_FOR_EACH (file_name, file_names) {
        if (!is_versioned_name(*file_name, name) ||
            (*newest_path && strverscmp(*file_name, lbasename(*newest_path)) <= 0))
            continue;
        AUTO_FREE char *path = concat(directory_path, "/", *file_name, NULL);
        if (is_executable(path)) {
            free(*newest_path);
            *newest_path = TAKE(path);
        }
    }
}

char *program_find_versioned(const char *name)
{
    AUTO_FREE char *search_path = xstrdup(getenv("PATH") ?: "/usr/bin:/bin"), *newest_path = NULL;
    for (char *rest = search_path, *entry; (entry = strsep(&rest, ":"));) {
        const char *directory_path = *entry ? entry : ".";
        AUTO_FREE char *path = concat(directory_path, "/", name, NULL);
        if (is_executable(path))
            return TAKE(path);
        find_newer_version(directory_path, name, &newest_path);
    }
    return TAKE(newest_path);
}

static struct error *execute_program(const char *const *arguments, enum sandbox_profile sandbox, int *descriptors,
                                     size_t descriptor_count)
{
    TRY(sandbox_enter(sandbox, descriptors, descriptor_count));
    execvp(arguments[0], (char **)arguments);
    return error_create("%s", strerror(errno));
}

static struct error *read_output(int descriptor, const char *program, struct bytes *content)
{
    lseek(descriptor, 0, SEEK_SET);
    return file_read_up_to(descriptor, program, OUTPUT_GIBIBYTES_LIMIT, content);
}

struct error *program_start(struct program *program, const char *const *arguments, enum sandbox_profile sandbox,
                            int stream, int *descriptors, size_t descriptor_count)
{
    AUTO_CLOSE int output = memfd_create("stdout", MFD_CLOEXEC), error_output = memfd_create("stderr", MFD_CLOEXEC);
    pid_t process = output < 0 || error_output < 0 ? -1 : fork();
    if (process < 0)
        return error_system("cannot start %s", arguments[0]);
    if (process == 0) {
        if (dup2(stream < 0 ? output : stream, STDOUT_FILENO) >= 0 && dup2(error_output, STDERR_FILENO) >= 0)
            dprintf(STDERR_FILENO, "%s", execute_program(arguments, sandbox, descriptors, descriptor_count)->message);
        _exit(EXIT_NOT_STARTED);
    }
    *program = (struct program){arguments[0], process, TAKE_DESCRIPTOR(output), TAKE_DESCRIPTOR(error_output)};
    return NULL;
}

struct error *program_finish(const struct program *program, struct program_result *result)
{
    AUTO_CLOSE int output = program->output, error_output = program->error_output;
    if (TEMP_FAILURE_RETRY(waitpid(program->process, &result->wait_status, 0)) < 0)
        return error_system("cannot wait for %s", program->name);
    TRY(read_output(output, program->name, &result->output));
    TRY(read_output(error_output, program->name, &result->error_output));
    if (WIFEXITED(result->wait_status) && WEXITSTATUS(result->wait_status) == EXIT_NOT_STARTED)
        return error_create("cannot run %s: %.*s", program->name, (int)strcspn(result->error_output.data, "\n"),
                            result->error_output.data);
    return NULL;
}

struct error *program_run(const char *const *arguments, int *descriptors, size_t descriptor_count,
                          struct program_result *result)
{
    struct program program = {0};
    TRY(program_start(&program, arguments, SANDBOX_PROGRAM, -1, descriptors, descriptor_count));
    return program_finish(&program, result);
}

void program_result_deinit(struct program_result *result)
{
    free(result->output.data);
    free(result->error_output.data);
}
