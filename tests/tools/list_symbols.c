/* list_symbols BINARY: prints "ADDRESS SIZE NAME HOT FORWARDS_TO" for each function. The last two are the
 * addresses of the linked symbols, or 0. */
#include <inttypes.h>
#include <stdio.h>

#include "binary/elf/symbols.h"
#include "util/file.h"

int main(int argc, char **argv)
{
    AUTO_CLOSE int descriptor = argc == 2 ? file_open_regular(AT_FDCWD, argv[1]) : -1;
    CLEANUP(elf_file_deinit) struct elf_file file;
    AUTO_ERROR struct error *error = elf_file_init(&file, descriptor);
    if (error) {
        fprintf(stderr, "%s\n", error->message);
        return EXIT_FAILURE;
    }
    CLEANUP(symbols_deinit) struct symbols symbols;
    symbols_init(&symbols, &file, NULL, NULL);
    ARRAY_FOR_EACH (symbol, symbols)
        printf("%" PRIx64 " %" PRIx64 " %s %" PRIx64 " %" PRIx64 "\n", symbol->address, symbol->size, symbol->name,
               symbol->hot ? symbol->hot->address : 0, symbol->forwards_to ? symbol->forwards_to->address : 0);
    return EXIT_SUCCESS;
}
