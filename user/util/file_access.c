#include "util/file_access.h"

#include <sys/stat.h>

#include "util/file.h"
#include "util/process/account.h"
#include "util/process/worker.h"

/* Returns UINT64_MAX on failure. */
static uint64_t get_mount_id(int descriptor)
{
    AUTO_FREE char *path = string_format("/proc/self/fdinfo/%d", descriptor);
    return file_read_number(AT_FDCWD, path, "mnt_id:", UINT64_MAX);
}

/* The path of a file in another mount namespace leads to another mount here, or nowhere. */
static bool can_search_directory(int descriptor)
{
    AUTO_FREE char *path = file_get_path(descriptor);
    AUTO_FREE char *directory_path = string_format("%.*s.", (int)(lbasename(path) - path), path);
    AUTO_CLOSE int directory = *path == '/' ? open(directory_path, O_PATH | O_CLOEXEC) : -1;
    uint64_t mount_id = get_mount_id(directory);
    return mount_id != UINT64_MAX && mount_id == get_mount_id(descriptor);
}

static struct error *check_as_invoking_user(void *argument, FILE *output)
{
    (void)output;
    int descriptor = *(const int *)argument;
    uid_t own_user = getuid();
    TRY(account_become_invoking());
    if (getuid() == own_user)
        return NULL;
    AUTO_CLOSE int reopened = file_reopen_regular(descriptor);
    struct stat status;
    if (reopened >= 0 && fstat(descriptor, &status) == 0 &&
        (status.st_uid == getuid() || can_search_directory(descriptor)))
        return NULL;
    return error_create("user %u may not read the file", getuid());
}

bool file_access_is_permitted(int descriptor)
{
    struct worker worker;
    AUTO_FREE struct bytes output = {0};
    struct worker_job job = {check_as_invoking_user, &descriptor, .privileged = true};
    AUTO_ERROR struct error *error = worker_start(&worker, &job) ?: worker_finish(&worker, &output);
    return !error;
}
