#include "record/signals.h"

#include <sys/signalfd.h>

struct error *signals_catch(int *descriptor, sigset_t *original_mask)
{
    sigset_t caught;
    sigemptyset(&caught);
    sigaddset(&caught, SIGINT);
    sigaddset(&caught, SIGTERM);
    struct sigaction hangup;
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN) /* As under nohup. */
        sigaddset(&caught, SIGHUP);

    /* A closed standard error or a file size limit then makes one write fail, and no more. */
    sigset_t blocked = caught;
    sigaddset(&blocked, SIGPIPE);
    sigaddset(&blocked, SIGXFSZ);
    sigprocmask(SIG_BLOCK, &blocked, original_mask);
    *descriptor = signalfd(-1, &caught, SFD_CLOEXEC | SFD_NONBLOCK);
    return *descriptor < 0 ? error_system("cannot catch signals") : NULL;
}

bool signals_read(int descriptor, struct signals_event *caught)
{
    struct signalfd_siginfo signal_info;
    if (read(descriptor, &signal_info, sizeof(signal_info)) != sizeof(signal_info))
        return false;
    *caught = (struct signals_event){signal_info.ssi_signo,
                                     signal_info.ssi_code == SI_KERNEL && signal_info.ssi_signo == SIGINT};
    return true;
}
