/* Usage: unmapped_calls MILLISECONDS. Calls an unmapped address again and again, and recovers from each SIGSEGV. */
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>

#include "burn.h"

static sigjmp_buf recovery_point;
static void (*volatile unmapped_function)(void);

static void handle_fault(int signal_number)
{
    siglongjmp(recovery_point, signal_number);
}

__attribute__((noinline)) static void call_unmapped_function(void)
{
    if (!sigsetjmp(recovery_point, 0))
        unmapped_function();
}

int main(int argc, char **argv)
{
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = handle_fault, .sa_flags = SA_NODEFER}, NULL);
    REPEAT_FOR (argc > 1 ? strtod(argv[1], NULL) : 0)
        for (int i = 0; i < 100; i++)
            call_unmapped_function();
    return 0;
}
