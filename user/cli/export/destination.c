#include "cli/export/destination.h"

#include <sys/stat.h>

#include "store/manifest.h"

struct export_destination export_destination_create(const char *output, const struct input *input)
{
    return (struct export_destination){output, input->directory ?: ".", input->directory};
}

char *export_destination_get_path(const struct export_destination *destination, const char *default_name)
{
    return destination->output ? xstrdup(destination->output) : concat(destination->directory, "/", default_name, NULL);
}

int export_destination_open_directory(const struct export_destination *destination)
{
    return open(destination->directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

struct error *export_destination_write_output(const struct export_destination *destination, file_filler *fill,
                                              const void *context)
{
    const char *path = destination->output;
    if (strcmp(path, "-") == 0)
        return fill(context, STDOUT_FILENO, "standard output");
    struct stat status;
    if (lstat(path, &status) || S_ISREG(status.st_mode))
        return file_write_with(AT_FDCWD, path, fill, context);
    AUTO_CLOSE int descriptor = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    return descriptor < 0 ? error_system("cannot write %s", path) : fill(context, descriptor, path);
}

void export_destination_register(const struct export_destination *destination, const struct string_list *names)
{
    AUTO_CLOSE int directory = export_destination_open_directory(destination);
    if (destination->is_input)
        manifest_add(directory, names);
}
