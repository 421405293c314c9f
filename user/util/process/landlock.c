#include "util/process/landlock.h"

#include <errno.h>

/* From <linux/landlock.h>, which kernel headers before 5.13 lack. The same on x86-64 and arm64. */
enum {
    NUMBER_CREATE_RULESET = 444,
    NUMBER_ADD_RULE = 445,
    NUMBER_RESTRICT_SELF = 446,
    RULE_PATH_BENEATH = 1,
};

enum {
    ACCESS_WRITE_FILE = 1 << 1,
    ACCESS_REMOVE_DIRECTORY = 1 << 4,
    ACCESS_REMOVE_FILE = 1 << 5,
    ACCESS_MAKE_DIRECTORY = 1 << 7,
    ACCESS_MAKE_REGULAR = 1 << 8,
};

struct landlock_path_rule {
    uint64_t allowed_access;
    int32_t directory;
} __attribute__((packed));

struct error *landlock_restrict_writes(int directory)
{
    /* No seccomp filter of ours allows making any other type of file. */
    uint64_t access =
        ACCESS_WRITE_FILE | ACCESS_REMOVE_DIRECTORY | ACCESS_REMOVE_FILE | ACCESS_MAKE_DIRECTORY | ACCESS_MAKE_REGULAR;
    AUTO_CLOSE int ruleset = syscall(NUMBER_CREATE_RULESET, &access, sizeof(access), 0);
    if (ruleset < 0 && (errno == ENOSYS || errno == EOPNOTSUPP || errno == EPERM))
        return NULL;
    struct landlock_path_rule rule = {access, directory};
    if (ruleset < 0 || (directory >= 0 && syscall(NUMBER_ADD_RULE, ruleset, RULE_PATH_BENEATH, &rule, 0)) ||
        syscall(NUMBER_RESTRICT_SELF, ruleset, 0))
        return error_system("cannot apply the Landlock ruleset");
    return NULL;
}
