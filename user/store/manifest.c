#include "store/manifest.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "store/summary.h"
#include "util/clock.h"
#include "util/file.h"
#include "util/json.h"

/* Each line is "SIZE:TIME NAME". */
#define EXPORTS_FILE ".exports"

/* The names come from files that anyone may have edited. */
static bool is_plain_name(const char *name)
{
    return *name && *name != '.' && !strchr(name, '/');
}

/* The manifest line for the file `name`, or NULL if there is no such file. */
static char *make_line(int directory, const char *name)
{
    struct stat status;
    if (!is_plain_name(name) || fstatat(directory, name, &status, AT_SYMLINK_NOFOLLOW))
        return NULL;
    return string_format("%" PRIu64 ":%" PRIu64 " %s", (uint64_t)status.st_size, clock_to_nanoseconds(status.st_mtim),
                         name);
}

/* Returns NULL if the file cannot be read. */
static char *read_text(int directory, const char *name)
{
    AUTO_CLOSE int descriptor = file_open_regular(directory, name);
    struct bytes content = {0};
    error_destroy(file_read_descriptor(descriptor, name, &content));
    return content.data;
}

static void read_exports(int directory, struct string_table *names)
{
    AUTO_FREE char *text = read_text(directory, EXPORTS_FILE);
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        const char *space = strchr(line, ' ');
        AUTO_FREE char *actual = space ? make_line(directory, space + 1) : NULL;
        if (actual && strcmp(actual, line) == 0)
            string_table_intern(names, space + 1);
    }
}

static void read_summary_list(int directory, const char *key, struct string_table *names)
{
    AUTO_FREE char *text = read_text(directory, SUMMARY_FILE);
    AUTO_JSON json_object *summary = text ? json_tokener_parse(text) : NULL;
    for (size_t i = 0; i < json_get_length(summary, key); i++) {
        json_object *row = json_get_item(summary, key, i);
        const char *row_names[] = {json_get_string(row, "profile"), json_get_string(row, "binary_profile")};
        for (size_t j = 0; j < ARRAY_SIZE(row_names); j++)
            if (is_plain_name(row_names[j]))
                string_table_intern(names, row_names[j]);
    }
}

void manifest_read_sums(int directory, struct string_table *names)
{
    read_summary_list(directory, "sums", names);
}

static void read_profiles(int directory, struct string_table *names)
{
    read_summary_list(directory, "binaries", names);
    manifest_read_sums(directory, names);
}

void manifest_read(int directory, struct string_table *names)
{
    read_profiles(directory, names);
    read_exports(directory, names);
}

void manifest_add(int directory, const struct string_list *names)
{
    if (!names->count)
        return;
    CLEANUP(string_table_deinit) struct string_table all = {0};
    read_exports(directory, &all);
    ARRAY_FOR_EACH (name, *names)
        string_table_intern(&all, *name);
    AUTO_FREE char *text = xstrdup("");
    ARRAY_FOR_EACH (name, all) {
        AUTO_FREE char *line = make_line(directory, *name);
        if (line)
            text = reconcat(text, text, line, "\n", NULL);
    }
    error_destroy(file_write(directory, EXPORTS_FILE, text, strlen(text)));
}

/* The file `list` is removed last, so that a crash leaves no file unlisted. */
static void remove_listed(int directory, void (*read_names)(int directory, struct string_table *names),
                          const char *list)
{
    CLEANUP(string_table_deinit) struct string_table names = {0};
    read_names(directory, &names);
    ARRAY_FOR_EACH (name, names)
        unlinkat(directory, *name, 0);
    unlinkat(directory, list, 0);
}

void manifest_remove_results(int directory)
{
    remove_listed(directory, read_profiles, SUMMARY_FILE);
}

void manifest_remove_files(int directory)
{
    remove_listed(directory, read_exports, EXPORTS_FILE);
    manifest_remove_results(directory);
}
