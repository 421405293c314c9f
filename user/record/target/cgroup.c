#include "record/target/cgroup.h"

#include <ctype.h>
#include <fts.h>
#include <linux/magic.h>
#include <mntent.h>
#include <stdio.h>
#include <sys/sysinfo.h>
#include <sys/vfs.h>

#include "util/file.h"

enum {
    SHORT_ID_LENGTH = 12
};

static char *find_mount(void)
{
    FILE *mounts = setmntent("/proc/self/mounts", "re");
    char *path = NULL;
    for (const struct mntent *mount; mounts && !path && (mount = getmntent(mounts));)
        if (strcmp(mount->mnt_type, "cgroup2") == 0)
            path = xstrdup(mount->mnt_dir);
    if (mounts)
        endmntent(mounts);
    return path;
}

static struct error *require_mount(char **mount)
{
    *mount = find_mount();
    return *mount ? NULL : error_create("cgroup v2 is not mounted; mount it, or use --pid");
}

static long get_file_system_type(const char *path)
{
    AUTO_CLOSE int directory = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct statfs status;
    return directory >= 0 && fstatfs(directory, &status) == 0 ? status.f_type : 0;
}

struct error *cgroup_find_path(const char *given, char **path)
{
    long file_system = given[0] == '/' ? get_file_system_type(given) : 0;
    if (file_system == CGROUP2_SUPER_MAGIC) {
        *path = xstrdup(given);
        return NULL;
    }
    AUTO_FREE char *mount = NULL;
    TRY(require_mount(&mount));
    if (file_system == CGROUP_SUPER_MAGIC)
        return error_create("%s is a cgroup v1; give a cgroup v2, from under %s", given, mount);
    AUTO_FREE char *joined = string_format("%s/%s", mount, given);
    if (!*given || get_file_system_type(joined) != CGROUP2_SUPER_MAGIC)
        return error_create("no such cgroup: %s; give a full path, or one relative to %s", given, mount);
    *path = TAKE(joined);
    return NULL;
}

static FTS *open_walk(const char *path)
{
    return fts_open((char *[]){(char *)path, NULL}, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR | FTS_NOSTAT, NULL);
}

/* The next directory, before (FTS_D) or after (FTS_DP) those below it. */
static FTSENT *read_next_directory(FTS *walk, int order)
{
    FTSENT *entry;
    do
        entry = walk ? fts_read(walk) : NULL;
    while (entry && entry->fts_info != order);
    return entry;
}

static void close_walk(FTS **walk)
{
    if (*walk)
        fts_close(*walk);
}

/* `rank` is 0 for a cgroup that does not match. Exactly one must have the highest. */
static struct error *find_unique_cgroup(const char *kind, const char *name_to_find,
                                        int (*rank)(const FTSENT *, const char *), char **path)
{
    AUTO_FREE char *mount = NULL, *best = NULL, *ambiguous_match = NULL;
    TRY(require_mount(&mount));
    CLEANUP(close_walk) FTS *walk = open_walk(mount);
    int best_rank = 0;
    for (FTSENT *entry; (entry = read_next_directory(walk, FTS_D));) {
        int entry_rank = entry->fts_level && *name_to_find ? rank(entry, name_to_find) : 0;
        if (entry_rank)
            fts_set(walk, entry, FTS_SKIP);
        if (!entry_rank || entry_rank < best_rank)
            continue;
        free(TAKE(ambiguous_match));
        if (entry_rank == best_rank)
            ambiguous_match = TAKE(best);
        free(best);
        best = xstrdup(entry->fts_path);
        best_rank = entry_rank;
    }
    if (!best)
        return error_create("no running %s '%s' has a cgroup under %s", kind, name_to_find, mount);
    if (ambiguous_match)
        return error_create("more than one %s matches '%s', among them %s and %s; be more exact, or use --cgroup", kind,
                            name_to_find, ambiguous_match, best);
    *path = TAKE(best);
    return NULL;
}

/* Runtimes name the cgroup ID, RUNTIME-ID.scope, or SLICE:RUNTIME:ID. A "conmon" one holds only the monitor.
 */
static int rank_container(const FTSENT *entry, const char *id)
{
    AUTO_FREE char *name = xstrdup(entry->fts_name);
    char *suffix = strrchr(name, '.');
    if (suffix && strcmp(suffix, ".scope") == 0)
        *suffix = '\0';
    if (strstr(name, "-conmon-"))
        return 0;
    const char *last = name + strlen(name);
    while (last > name && last[-1] != '-' && last[-1] != ':')
        last--;
    bool is_id = strlen(last) >= SHORT_ID_LENGTH && !last[strspn(last, "0123456789abcdef")];
    /* Kubernetes names a pod's cgroup "pod" and a UUID, whose last group looks like a short id. */
    if (is_id && strncmp(name, "pod", 3) != 0 && strncmp(last, id, strlen(id)) == 0)
        return 1;
    return strcmp(name, id) == 0;
}

struct error *cgroup_find_container(const char *id, char **path)
{
    return find_unique_cgroup("container", id, rank_container, path);
}

/* As with systemctl, the system's unit comes before a user's or a container's of the same name. */
static int rank_unit(const FTSENT *entry, const char *name)
{
    AUTO_FREE char *service = string_format("%s.service", name);
    if (strcmp(entry->fts_name, service) != 0 && !(strchr(name, '.') && strcmp(entry->fts_name, name) == 0))
        return 0;
    for (const FTSENT *above = entry->fts_parent; above->fts_level > 0; above = above->fts_parent)
        if (!strstr(above->fts_name, ".slice"))
            return 1;
    return 2;
}

struct error *cgroup_find_unit(const char *name, char **path)
{
    return find_unique_cgroup("unit", name, rank_unit, path);
}

static void for_each_member(const char *path, void (*visit)(void *context, pid_t process), void *context)
{
    AUTO_FREE char *list_path = string_format("%s/cgroup.procs", path);
    AUTO_FREE struct bytes list = {0};
    AUTO_ERROR struct error *error = file_read(AT_FDCWD, list_path, &list);
    for (char *rest = list.data, *line; (line = strsep(&rest, "\n"));) {
        /* Processes of other PID namespaces are listed as 0. */
        pid_t process = strtol(line, NULL, 10);
        if (process)
            visit(context, process);
    }
}

static void mark_if_own_process(void *found, pid_t process)
{
    *(bool *)found |= process == getpid();
}

char *cgroup_find_own(void)
{
    AUTO_FREE char *mount = find_mount();
    AUTO_FREE struct bytes list = {0};
    AUTO_ERROR struct error *error = file_read(AT_FDCWD, "/proc/self/cgroup", &list);
    for (char *rest = list.data, *line; mount && (line = strsep(&rest, "\n"));) {
        if (strncmp(line, "0::", 3) != 0)
            continue;
        /* The mount may show only a part of the hierarchy, and then the path leads elsewhere. */
        AUTO_FREE char *path = string_format("%s%s", mount, line + 3);
        bool found = false;
        for_each_member(path, mark_if_own_process, &found);
        return found ? TAKE(path) : NULL;
    }
    return NULL;
}

void cgroup_for_each_process(const char *path, void (*visit)(void *context, pid_t process), void *context)
{
    CLEANUP(close_walk) FTS *walk = open_walk(path);
    for (const FTSENT *entry; (entry = read_next_directory(walk, FTS_D));)
        for_each_member(entry->fts_path, visit, context);
}

void cgroup_remove(const char *path)
{
    CLEANUP(close_walk) FTS *walk = open_walk(path);
    for (const FTSENT *entry; (entry = read_next_directory(walk, FTS_DP));)
        rmdir(entry->fts_path);
}

size_t cgroup_count_cpus(int directory)
{
    AUTO_FREE struct bytes list = {0};
    AUTO_ERROR struct error *error = file_read(directory, "cpuset.cpus.effective", &list);
    size_t count = 0;
    for (char *rest = error ? NULL : list.data, *range;
         (range = strsep(&rest, ",")) && isdigit((unsigned char)*range);) {
        size_t first = strtoul(range, &range, 10);
        count += *range == '-' ? strtoul(range + 1, NULL, 10) - first + 1 : 1;
    }
    return count ?: (size_t)get_nprocs();
}
