/* disassemble ELF: prints "ADDRESS KIND TARGET TEXT" for each instruction of each function. */
#include <inttypes.h>
#include <stdio.h>

#include "binary/arch/instructions.h"
#include "util/file.h"

static struct error *disassemble(const char *path)
{
    static const char *const kinds[] = {"plain",       "nop",  "trap",          "call",  "indirect_call",
                                        "conditional", "jump", "indirect_jump", "return"};
    AUTO_CLOSE int descriptor = file_open_regular(AT_FDCWD, path);
    CLEANUP(elf_file_deinit) struct elf_file file = {0};
    TRY(elf_file_init(&file, descriptor));
    const struct instruction_set *set;
    TRY(instruction_set_find(&file, &set));
    CLEANUP(symbols_deinit) struct symbols symbols;
    symbols_init(&symbols, &file, NULL, NULL);
    AUTO_FREE struct instruction_list list = {0};
    ARRAY_FOR_EACH (symbol, symbols)
        instruction_set_decode(set, &file, &symbols, symbol, &list);
    ARRAY_FOR_EACH (next, list) {
        AUTO_FREE char *text = set->disassemble(elf_file_get_code(&file, next->address, next->size), next);
        printf("%" PRIx64 " %s %" PRIx64 " %s\n", next->address, next->in_jump_table ? "entry" : kinds[next->kind],
               next->target, text ?: "?");
    }
    return NULL;
}

int main(int argc, char **argv)
{
    AUTO_ERROR struct error *error = argc == 2 ? disassemble(argv[1]) : error_create("name one ELF file");
    if (error)
        fprintf(stderr, "%s\n", error->message);
    return error != NULL;
}
