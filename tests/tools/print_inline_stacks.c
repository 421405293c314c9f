/* print_inline_stacks BINARY: reads hexadecimal addresses, one a line. For each it prints the inline stack,
 * innermost frame first, and an empty line. A frame is these fields, with tabs between: name, file, line, the
 * function's file and line, base discriminator, duplication factor. */
#include <stdio.h>

#include "open_binary.h"

int main(int argc, char **argv)
{
    CLEANUP(binary_deinit) struct binary binary = {0};
    open_binary(argc, argv, &binary);
    AUTO_FREE struct inline_stack inline_stack = {0};
    for (char line[32]; fgets(line, sizeof(line), stdin);) {
        inline_index_lookup(binary.index, strtoull(line, NULL, 16), &inline_stack);
        ARRAY_FOR_EACH (frame, inline_stack)
            printf("%s\t%s\t%u\t%s\t%u\t%u\t%u\n", frame->name, frame->file, frame->line, frame->declared_file,
                   frame->declared_line, frame->discriminator.base, frame->discriminator.duplication);
        putchar('\n');
    }
    return EXIT_SUCCESS;
}
