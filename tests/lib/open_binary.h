/* For test tools: opens the binary at a path, with its debug files. */
#pragma once

#include <stdio.h>

#include "binary/binary.h"
#include "binary/elf/build_id.h"
#include "util/file.h"

static inline struct error *open_path(const char *path, struct binary *binary)
{
    AUTO_CLOSE int descriptor = file_open_regular(AT_FDCWD, path);
    CLEANUP(elf_file_deinit) struct elf_file file;
    TRY(elf_file_init(&file, descriptor));
    AUTO_FREE char *build_id = build_id_compute(&file);
    return binary_init(
        binary, &(struct file_search){build_id, lbasename(path), descriptor, .paths = {.items = &path, .count = 1}});
}

/* Opens the one argument, or ends the program. */
static inline void open_binary(int argc, char **argv, struct binary *binary)
{
    struct error *error = open_path(argc == 2 ? argv[1] : "", binary);
    if (error) {
        fprintf(stderr, "%s\n", error->message);
        exit(EXIT_FAILURE);
    }
}
