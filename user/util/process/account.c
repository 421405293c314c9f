#include "util/process/account.h"

#include <grp.h>
#include <pwd.h>

struct account {
    uid_t user;
    gid_t group;
    bool through_sudo;
};

static bool parse_id_variable(const char *name, unsigned *id)
{
    const char *text = secure_getenv(name);
    if (!text || !*text)
        return false;
    char *end;
    *id = strtoul(text, &end, 10);
    return !*end;
}

static struct account get_invoking_account(void)
{
    struct account account = {.through_sudo = true};
    if (getuid() == 0 && parse_id_variable("SUDO_UID", &account.user) && account.user != 0 &&
        parse_id_variable("SUDO_GID", &account.group))
        return account;
    return (struct account){getuid(), getgid(), false};
}

void account_init(void)
{
    struct account account = get_invoking_account();
    if (!account.through_sudo)
        return;
    const struct passwd *entry = getpwuid(account.user);
    if (entry) {
        setenv("HOME", entry->pw_dir, true);
        setenv("USER", entry->pw_name, true);
        setenv("LOGNAME", entry->pw_name, true);
    }
    /* Without CAP_SETGID both fail, which account_become_invoking() reports. */
    if (!entry || initgroups(entry->pw_name, account.group))
        (void)!setgroups(0, NULL);
}

uid_t account_get_invoking_user(void)
{
    return get_invoking_account().user;
}

struct error *account_become_invoking(void)
{
    struct account account = get_invoking_account();
    if (account.through_sudo && (setgid(account.group) || setuid(account.user)))
        return error_system("cannot become user %u", account.user);
    return NULL;
}

void account_chown_to_invoking(int descriptor)
{
    struct account account = get_invoking_account();
    /* File systems without owners refuse this, and the file is as usable there as any other. */
    if (account.through_sudo)
        (void)!fchown(descriptor, account.user, account.group);
}
