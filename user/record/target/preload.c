#include "record/target/preload.h"

#include "record/files/process_files.h"
#include "record/target/cgroup.h"
#include "record/target/launch.h"
#include "util/file.h"

enum {
    /* A large cgroup is mostly idle processes, whose tables would only crowd out the busy ones'. */
    FILE_COUNT_LIMIT = 256,
    SCRIPT_LINE_LIMIT = 256, /* The kernel's own. */
    SCRIPT_DEPTH_LIMIT = 4,
};

static void preload_path(struct file_cache *files, const char *path)
{
    int descriptor = open(path, O_PATH | O_CLOEXEC);
    if (descriptor >= 0)
        file_cache_preload(files, descriptor);
}

struct listing_request {
    const char *path;
    int descriptor;
};

/* Only the program's own dynamic linker knows which libraries it will choose. Asked to list them, it maps
 * them and runs none of their code. */
static struct error *list_libraries(void *argument, FILE *output)
{
    const struct listing_request *request = argument;
    CLEANUP(elf_file_deinit) struct elf_file file = {0};
    TRY(elf_file_init(&file, request->descriptor));
    AUTO_FREE char *linker = elf_file_get_interpreter(&file);
    if (!linker)
        return NULL;
    if (dup2(fileno(output), STDOUT_FILENO) >= 0 && dup2(STDOUT_FILENO, STDERR_FILENO) >= 0)
        execl(linker, linker, "--list", request->path, NULL);
    return error_system("cannot run %s", linker);
}

/* The Java launcher loads the virtual machine with dlopen(), and its table takes long to build. */
static void preload_library(struct file_cache *files, const char *path)
{
    preload_path(files, path);
    const char *name = lbasename(path);
    if (strcmp(name, "libjli.so") == 0) {
        AUTO_FREE char *machine_path = string_format("%.*sserver/libjvm.so", (int)(name - path), path);
        preload_path(files, machine_path);
    }
}

/* Lines are "NAME => PATH (0xADDRESS)", or "PATH (0xADDRESS)". */
static void preload_listed(struct file_cache *files, char *listing)
{
    for (char *line; (line = strsep(&listing, "\n"));) {
        char *arrow = strstr(line, " => "), *end = strrchr(line, '(');
        char *path = arrow ? arrow + strlen(" => ") : line + strspn(line, "\t ");
        if (end && end > path && strchr(path, '/')) {
            end[-1] = '\0';
            preload_library(files, path);
        }
    }
}

static void preload_executable(struct file_cache *files, const char *path, int descriptor)
{
    /* The linker works out $ORIGIN from the path that it is given. */
    AUTO_FREE char *real_path = file_get_path(descriptor);
    struct listing_request request = {real_path, descriptor};
    struct worker worker;
    AUTO_ERROR struct error *error =
        worker_start(&worker, &(struct worker_job){list_libraries, &request, descriptor, .sandbox = SANDBOX_PROGRAM});
    preload_path(files, path);
    AUTO_FREE struct bytes listing = {0};
    if (!error && !(error = worker_finish(&worker, &listing)))
        preload_listed(files, listing.data);
}

static void preload_runnable(struct file_cache *files, const char *path, int depth)
{
    AUTO_CLOSE int descriptor = file_open_regular(AT_FDCWD, path);
    char line[SCRIPT_LINE_LIMIT + 1] = "";
    if (descriptor < 0 || depth > SCRIPT_DEPTH_LIMIT || pread(descriptor, line, SCRIPT_LINE_LIMIT, 0) < 0)
        return;
    if (strncmp(line, "#!", 2) != 0) {
        preload_executable(files, path, descriptor);
        return;
    }
    line[strcspn(line, "\n")] = '\0';
    char *rest;
    const char *interpreter = strtok_r(line + 2, " \t", &rest), *argument = strtok_r(NULL, " \t", &rest);
    if (!interpreter)
        return;
    preload_runnable(files, interpreter, depth + 1);
    AUTO_FREE char *named =
        argument && strcmp(lbasename(interpreter), "env") == 0 ? launch_find_program(argument) : NULL;
    if (named)
        preload_runnable(files, named, depth + 1);
}

void preload_program(struct file_cache *files, const char *path)
{
    preload_runnable(files, path, 0);
}

void preload_process(struct file_cache *files, pid_t process)
{
    AUTO_FREE char *path = string_format("/proc/%d/maps", process);
    AUTO_FREE struct bytes maps = {0};
    AUTO_ERROR struct error *error =
        files->preloaded.count < FILE_COUNT_LIMIT ? file_read(AT_FDCWD, path, &maps) : NULL;
    /* Lines begin "START-END rwxp". */
    for (char *rest = maps.data, *line; (line = strsep(&rest, "\n")) && *line;) {
        uint64_t start = strtoull(line, &line, 16), end = strtoull(line + 1, &line, 16);
        int descriptor = line[3] == 'x' && strchr(line, '/') ? process_pin_mapping(process, start, end) : -1;
        if (descriptor >= 0)
            file_cache_preload(files, descriptor);
    }
}

static void preload_member(void *files, pid_t process)
{
    preload_process(files, process);
}

void preload_cgroup(struct file_cache *files, const char *path)
{
    cgroup_for_each_process(path, preload_member, files);
}
