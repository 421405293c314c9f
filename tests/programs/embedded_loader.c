/* Usage: embedded_loader (FILE OFFSET)... Maps the library at each OFFSET in place, as Android's loader does, and calls
 * their entry points in a loop. With -DWORK=NAME, this is such a library: one segment that needs no relocation. */
#include "known_paths.h"

#ifdef WORK

NOINLINE static void WORK(void)
{
    for (volatile int i = 0; i < 100000; i++)
        continue;
}

void enter_library(void)
{
    WORK();
    AFTER_CALL;
}

#else

#include <elf.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>

int main(int argc, char **argv)
{
    char *images[argc];
    for (int i = 2; i < argc; i += 2)
        images[i] = mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, open(argv[i - 1], O_RDONLY),
                         strtol(argv[i], NULL, 10));
    for (;;)
        for (int i = 2; i < argc; i += 2)
            ((void (*)(void))(images[i] + ((Elf64_Ehdr *)images[i])->e_entry))();
}

#endif
