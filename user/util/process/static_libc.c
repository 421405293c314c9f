/* The static executable's replacements for functions of glibc that load shared libraries: name service
 * modules and character set converters. The host's libraries belong to another glibc, and can crash the
 * process. The linker's --wrap option redirects the calls; other builds do not link this file. */
#include <grp.h>
#include <langinfo.h>
#include <locale.h>
#include <pwd.h>
#include <stdio.h>

#include "util/container/array.h"
#include "util/log.h"

char *__real_setlocale(int category, const char *name);

/* Reads only /etc/passwd. */
struct passwd *__wrap_getpwuid(uid_t user)
{
    FILE *file = fopen("/etc/passwd", "re");
    struct passwd *entry = NULL;
    while (file && (entry = fgetpwent(file)) && entry->pw_uid != user)
        continue;
    if (file)
        fclose(file);
    if (!entry)
        log_message("user %u is not in /etc/passwd, and the static executable has no other name service; a "
                    "launched command gets no supplementary groups, and HOME is unchanged",
                    user);
    return entry;
}

/* Reads only /etc/group. */
int __wrap_initgroups(const char *user_name, gid_t primary_group)
{
    AUTO_ARRAY(gid_t, groups);
    ARRAY_PUSH(groups, primary_group);
    FILE *file = fopen("/etc/group", "re");
    for (const struct group *entry; file && (entry = fgetgrent(file));)
        for (char **member = entry->gr_mem; *member; member++)
            if (entry->gr_gid != primary_group && strcmp(*member, user_name) == 0)
                ARRAY_PUSH(groups, entry->gr_gid);
    if (file)
        fclose(file);
    return setgroups(groups.count, groups.items);
}

/* Falls back to ASCII unless the locale is UTF-8, since only the converters for these two are built in. */
char *__wrap_setlocale(int category, const char *name)
{
    char *result = __real_setlocale(category, name);
    return result && strcmp(nl_langinfo(CODESET), "UTF-8") != 0 ? __real_setlocale(category, "C") : result;
}
