#include "util/process/cgroup_limits.h"

#include <sys/param.h>

#include "util/file.h"

/* "max" reads as 0, and version 1's "-1" as UINT64_MAX. */
static void apply_directory(const char *root, const char *mount, const char *path, struct cgroup_limits *limits)
{
    AUTO_FREE char *full_path = string_format("%s/%s%s", root, mount, path);
    AUTO_CLOSE int directory = open(full_path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    uint64_t quota =
        file_read_number(directory, "cpu.max", "", 0) ?: file_read_number(directory, "cpu.cfs_quota_us", "", 0);
    uint64_t period =
        file_read_number(directory, "cpu.max", " ", 0) ?: file_read_number(directory, "cpu.cfs_period_us", "", 0);
    uint64_t bytes =
        file_read_number(directory, "memory.max", "", 0) ?: file_read_number(directory, "memory.limit_in_bytes", "", 0);
    if (quota && quota != UINT64_MAX && period)
        limits->cpu_count = MIN(limits->cpu_count, (quota + period - 1) / period);
    if (bytes)
        limits->memory_bytes = MIN(limits->memory_bytes, bytes);
}

struct cgroup_limits cgroup_limits_read(const char *membership_file, const char *root)
{
    struct cgroup_limits limits = {UINT64_MAX, UINT64_MAX};
    AUTO_FREE struct bytes list = {0};
    error_destroy(file_read(AT_FDCWD, membership_file, &list));
    /* A line is ID:CONTROLLERS:PATH. Version 1 is mounted under the names of its controllers; version 2 has none. */
    for (char *rest = list.data, *path; (path = strsep(&rest, "\n"));) {
        strsep(&path, ":");
        const char *controllers = strsep(&path, ":");
        if (!path || (*controllers && !strstr(controllers, "cpu") && !strstr(controllers, "memory")))
            continue;
        for (char *end = path + strlen(path); end; end = strrchr(path, '/')) {
            *end = '\0';
            apply_directory(root, controllers, path, &limits);
        }
    }
    return limits;
}
