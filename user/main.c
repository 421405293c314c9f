/* The entry point: dispatches to a command, and maps its error to an exit status. */
#include <argp.h>
#include <fcntl.h>
#include <signal.h>

#include "cli/commands.h"
#include "util/log.h"
#include "util/process/account.h"

enum {
    EXIT_USAGE = 2
};

/* argp gives every command --version. The packages take their version from this line. */
const char *argp_program_version = "bpfsampleprof 0.3.0";

struct cli_command {
    const char *name;
    struct error *(*run)(int argc, char **argv, int *status);
};

/* The first is the default. */
static const struct cli_command commands[] = {
    {"record", command_record}, {"report", command_report}, {"export", command_export},
    {"import", command_import}, {"merge", command_merge},   {"check", command_check},
};

static struct error *dispatch_command(int argc, char **argv, int *status)
{
    for (size_t i = 0; argc > 1 && i < ARRAY_SIZE(commands); i++) {
        if (strcmp(argv[1], commands[i].name) == 0) {
            AUTO_FREE char *title = string_format("bpfsampleprof %s", commands[i].name);
            argv[1] = title;
            return commands[i].run(argc - 1, argv + 1, status);
        }
    }
    argv[0] = "bpfsampleprof";
    return commands[0].run(argc, argv, status);
}

/* Otherwise a file could reuse a closed standard descriptor, and receive log messages. Reads and writes of the
 * placeholders still fail, and a launched command finds them closed. */
static void reserve_standard_descriptors(void)
{
    int descriptor;
    do
        descriptor = open("/", O_PATH | O_CLOEXEC);
    while (descriptor >= 0 && descriptor <= STDERR_FILENO);
    descriptor_release(&descriptor);
}

int main(int argc, char **argv)
{
    reserve_standard_descriptors();
    xmalloc_set_program_name("bpfsampleprof");
    argp_err_exit_status = EXIT_USAGE;
    signal(SIGCHLD, SIG_DFL); /* If SIGCHLD is inherited as ignored, waitpid() fails for workers. */
    account_init();
    int status = EXIT_SUCCESS;
    AUTO_ERROR struct error *error = dispatch_command(argc, argv, &status);
    if (!error)
        return status;
    log_message("%s", error->message);
    if (error->usage)
        return EXIT_USAGE;
    return status == EXIT_SUCCESS ? EXIT_FAILURE : status;
}
