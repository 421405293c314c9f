#include "report/source_files.h"

#include <sys/stat.h>

#include "util/file.h"

enum {
    MAX_FILE_SIZE = 64 << 20,
    MAX_LINE_LENGTH = 240,
};

struct source_file {
    struct bytes content;
    ARRAY(const char *) lines;
};

static int open_source(const struct source_files *files, const char *path)
{
    int descriptor = file_open_regular(AT_FDCWD, path);
    for (const char *suffix = path; descriptor < 0 && suffix; suffix = strchr(suffix + 1, '/')) {
        for (size_t i = 0; descriptor < 0 && i < files->directories->count; i++) {
            AUTO_FREE char *candidate = concat(files->directories->items[i], "/", suffix, NULL);
            descriptor = file_open_regular(AT_FDCWD, candidate);
        }
    }
    return descriptor;
}

static struct source_file read_source(struct source_files *files, const char *path)
{
    struct source_file file = {0};
    AUTO_CLOSE int descriptor = open_source(files, path);
    struct stat status = {0};
    /* The files of /proc, some of which never end, have a size of 0. */
    if (descriptor >= 0 && fstat(descriptor, &status) == 0 && status.st_size > 0 && status.st_size <= MAX_FILE_SIZE)
        error_destroy(file_read_descriptor(descriptor, path, &file.content));
    if (!file.content.size) {
        files->missing_path = files->missing_path ?: path;
        return file;
    }
    if (files->build_time && status.st_mtime > files->build_time)
        files->modified_path = files->modified_path ?: path;
    char *end = file.content.data + file.content.size;
    for (char *line = file.content.data, *next; line < end; line = next + 1) {
        next = memchr(line, '\n', end - line) ?: end;
        *next = '\0';
        ARRAY_PUSH(file.lines, line);
    }
    return file;
}

char *source_files_read_line(struct source_files *files, const char *path, uint32_t line)
{
    if (!*path || !line)
        return NULL;
    uint32_t index = string_table_intern(&files->paths, path);
    if (index == files->files.count) {
        struct source_file loaded = read_source(files, files->paths.items[index]);
        ARRAY_PUSH(files->files, loaded);
    }
    const struct source_file *file = &files->files.items[index];
    if (line > file->lines.count)
        return NULL;
    const char *start = file->lines.items[line - 1];
    char *copy = xstrndup(start + strspn(start, " \t"), MAX_LINE_LENGTH);
    copy[strcspn(copy, "\r")] = '\0';
    for (char *tab = copy; (tab = strchr(tab, '\t'));)
        *tab = ' ';
    return copy;
}

void source_files_deinit(struct source_files *files)
{
    ARRAY_FOR_EACH (file, files->files) {
        free(file->content.data);
        free(file->lines.items);
    }
    free(files->files.items);
    string_table_deinit(&files->paths);
}
