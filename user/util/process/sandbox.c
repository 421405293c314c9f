#include "util/process/sandbox.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <signal.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "util/container/array.h"
#include "util/process/account.h"
#include "util/process/landlock.h"
#include "util/process/system_call_filter.h"

enum {
    NOBODY_ID = 65534, /* Of the user and of the group. */
};

#define CAPABILITY_BIT(name) (1U << CAP_##name)

static struct error *set_capabilities(uint64_t capabilities, uint64_t inheritable)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {
        {.effective = capabilities, .permitted = capabilities, .inheritable = inheritable},
        {.effective = capabilities >> 32, .permitted = capabilities >> 32, .inheritable = inheritable >> 32}};
    return syscall(SYS_capset, &header, sets) ? error_system("cannot drop capabilities") : NULL;
}

/* Keeps the permitted capabilities. Fails in a user namespace that does not map NOBODY_ID, and without the
 * capabilities to change ids. Without CAP_KILL it is not tried: the parent could no longer end the process,
 * not even by the parent-death signal. */
static bool try_become_nobody(void)
{
    return sys_get_capabilities(false) & CAPABILITY_BIT(KILL) && !prctl(PR_SET_KEEPCAPS, 1, 0, 0, 0) &&
           !setgroups(0, NULL) && !setresgid(NOBODY_ID, NOBODY_ID, NOBODY_ID) &&
           !setresuid(NOBODY_ID, NOBODY_ID, NOBODY_ID);
}

/* The file system ids apply to file permissions alone, and cannot be turned back into the other ids. They
 * open the files that root owns, whereas CAP_DAC_READ_SEARCH would open those of every user. */
static struct error *keep_file_ownership(gid_t group)
{
    TRY(set_capabilities(CAPABILITY_BIT(SETUID) | CAPABILITY_BIT(SETGID), 0));
    setfsgid(group);
    setfsuid(0);
    return set_capabilities(0, 0);
}

/* execve() resets the file system ids, but keeps an ambient capability. */
static struct error *keep_ambient_capability(int number)
{
    uint64_t capability = sys_get_capabilities(false) & UINT64_C(1) << number;
    AUTO_ERROR struct error *outside_bounding_set = set_capabilities(capability, capability);
    if (outside_bounding_set || prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, number, 0, 0))
        return set_capabilities(0, 0);
    return NULL;
}

/* A change of ids resets the dumpable flag to fs.suid_dumpable, so the flag is cleared again. */
static struct error *drop_privileges(enum sandbox_profile profile)
{
    gid_t group = getegid();
    prctl(PR_SET_DUMPABLE, 0);
    bool is_tool = profile == SANDBOX_TOOL || profile == SANDBOX_TOOL_SCRIPT;
    if (is_tool)
        prctl(PR_SET_KEEPCAPS, 1, 0, 0, 0);
    TRY(account_become_invoking());
    if (is_tool)
        TRY(keep_ambient_capability(CAP_SYSLOG));
    else if (geteuid() == 0 && try_become_nobody())
        TRY(profile == SANDBOX_PROGRAM ? keep_ambient_capability(CAP_DAC_READ_SEARCH) : keep_file_ownership(group));
    else
        TRY(set_capabilities(0, 0));
    if (prctl(PR_SET_DUMPABLE, 0) || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
        return error_system("cannot drop the worker's privileges");
    return NULL;
}

/* As debuginfod-find(1) describes it. The caller frees the result. */
static char *find_debuginfod_cache(void)
{
    const char *chosen = getenv("DEBUGINFOD_CACHE_PATH"), *caches = getenv("XDG_CACHE_HOME");
    if (chosen)
        return xstrdup(chosen);
    const char *home = getenv("HOME") ?: "/";
    AUTO_FREE char *legacy = concat(home, "/.debuginfod_client_cache", NULL);
    if (stat(legacy, &(struct stat){0}) == 0)
        return TAKE(legacy);
    AUTO_FREE char *parent = caches && *caches ? xstrdup(caches) : concat(home, "/.cache", NULL);
    mkdir(parent, 0700);
    return concat(parent, "/debuginfod_client", NULL);
}

/* A Landlock rule needs the directory to exist. Returns -1 if it cannot be created. */
static int open_debuginfod_cache(void)
{
    AUTO_FREE char *path = find_debuginfod_cache();
    setenv("DEBUGINFOD_CACHE_PATH", path, true);
    mkdir(path, 0700);
    return open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

static struct error *restrict_access(enum sandbox_profile profile, int spool_directory)
{
    static const unsigned groups[] = {
        [SANDBOX_EXPORTER] = SYSTEM_CALLS_FORK,
        [SANDBOX_CONVERTER] = SYSTEM_CALLS_FORK | SYSTEM_CALLS_EXECUTE,
        [SANDBOX_PROGRAM] = SYSTEM_CALLS_EXECUTE,
        [SANDBOX_TOOL] = SYSTEM_CALLS_EXECUTE,
        [SANDBOX_TOOL_SCRIPT] = SYSTEM_CALLS_FORK | SYSTEM_CALLS_EXECUTE,
        [SANDBOX_CLIENT] = SYSTEM_CALLS_NETWORK,
        [SANDBOX_UPLOADER] = SYSTEM_CALLS_NETWORK | SYSTEM_CALLS_REMOVE,
    };
    const char *servers = getenv("DEBUGINFOD_URLS");
    if ((profile == SANDBOX_DOWNLOADER || profile == SANDBOX_CONVERTER) && servers && *servers) {
        AUTO_CLOSE int cache = open_debuginfod_cache();
        TRY(landlock_restrict_writes(cache));
        return system_call_filter_load(groups[profile] | SYSTEM_CALLS_NETWORK | SYSTEM_CALLS_CREATE |
                                       SYSTEM_CALLS_REMOVE);
    }
    TRY(landlock_restrict_writes(profile == SANDBOX_UPLOADER ? spool_directory : -1));
    return system_call_filter_load(groups[profile]);
}

struct error *sandbox_enter(enum sandbox_profile profile, int *preserved, size_t count)
{
    pid_t parent = getppid();
    int first_descriptor = count ? preserved[0] : -1;
    if (sys_close_all_except(STDERR_FILENO + 1, preserved, count))
        return error_system("cannot close the worker's descriptors");
    TRY(drop_privileges(profile));
    /* A change of ids clears the parent-death signal. */
    if (prctl(PR_SET_PDEATHSIG, SIGKILL))
        return error_system("cannot set the parent-death signal");
    if (getppid() != parent)
        return error_create("the parent process %d has exited", parent);
    return restrict_access(profile, first_descriptor);
}
