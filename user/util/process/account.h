/* The invoking user: under sudo the caller of sudo, otherwise the real user. */
#pragma once

#include "util/error.h"

/* Under sudo, takes on the invoking user's supplementary groups, HOME, USER and LOGNAME. Call it once, before
 * any thread or child starts: name service lookups are slow, and unsafe after a fork. */
void account_init(void);

uid_t account_get_invoking_user(void);

/* Under sudo, permanently takes on the invoking user's uid and gid. */
struct error *account_become_invoking(void);

/* Under sudo, changes the owner of `descriptor` to the invoking user, if the file system supports owners. */
void account_chown_to_invoking(int descriptor);
