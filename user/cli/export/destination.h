/* Where `export` writes: the one file of -o, or files with default names in a directory. */
#pragma once

#include "cli/input.h"
#include "util/file.h"

struct export_destination {
    const char *output;    /* The value of -o, or NULL. */
    const char *directory; /* The input, or the working directory if there are several. */
    bool is_input;         /* `directory` lists its files in a manifest. */
};

struct export_destination export_destination_create(const char *output, const struct input *input);

/* The caller frees the result. */
char *export_destination_get_path(const struct export_destination *destination, const char *default_name);

/* Returns a descriptor of `destination->directory`, or -1. */
int export_destination_open_directory(const struct export_destination *destination);

/* Writes the file of -o. A regular file is replaced atomically. Anything else, such as a pipe or /dev/stdout, is
 * written to. */
struct error *export_destination_write_output(const struct export_destination *destination, file_filler *fill,
                                              const void *context);

/* Call it after writing the files `names` into the directory. */
void export_destination_register(const struct export_destination *destination, const struct string_list *names);
