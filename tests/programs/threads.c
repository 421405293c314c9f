/* Usage: threads pool | threads fork COUNT [stop].
 * pool: of 8 unnamed threads, the sixth calls leaf() 800 times and the others 100 times. Then a child process calls it
 *       50 times in a thread named "worker". Each thread prints its process ID, its thread ID and its count.
 * fork: COUNT child processes call leaf() once each. With `stop`, the parent of this process is stopped meanwhile. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "known_paths.h"

NOINLINE void *call_leaf(void *count)
{
    for (long i = 0; i < (long)count; i++)
        leaf();
    dprintf(STDOUT_FILENO, "%d %ld %ld\n", getpid(), syscall(SYS_gettid), (long)count);
    return NULL;
}

static void *run_worker(void *count)
{
    prctl(PR_SET_NAME, "worker");
    return call_leaf(count);
}

/* Threads run one at a time, since a sample can be lost while another thread changes a mapping. */
static void run_thread(void *(*function)(void *), long count)
{
    pthread_t thread;
    pthread_create(&thread, NULL, function, (void *)count);
    pthread_join(thread, NULL);
}

static void run_pool(void)
{
    for (int i = 0; i < 8; i++)
        run_thread(call_leaf, i == 5 ? 800 : 100);
    if (fork() == 0) {
        run_thread(run_worker, 50);
        _exit(0);
    }
    wait(NULL);
}

static void run_fork_storm(long count, int stops_parent)
{
    if (stops_parent)
        kill(getppid(), SIGSTOP);
    for (long i = 0; i < count; i++) {
        if (fork() == 0) {
            leaf();
            _exit(0);
        }
        wait(NULL);
    }
    if (stops_parent)
        kill(getppid(), SIGCONT);
}

int main(int argc, char **argv)
{
    if (argc > 2 && strcmp(argv[1], "fork") == 0)
        run_fork_storm(strtol(argv[2], NULL, 10), argc > 3);
    else
        run_pool();
    return 0;
}
