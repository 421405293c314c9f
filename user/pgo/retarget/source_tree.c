#include "pgo/retarget/source_tree.h"

#include <fcntl.h>

#include "util/file.h"
#include "util/line_reader.h"

/* Compilers end a line at LF, CRLF or CR, and skip a byte order mark. */
static void split_lines(struct source_file *file)
{
    char *next = file->content.data, *end = next + file->content.size;
    if (strncmp(next, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
        next += strlen(BYTE_ORDER_MARK);
    while (next < end) {
        ARRAY_PUSH(file->lines, next);
        while (next < end && *next != '\r' && *next != '\n')
            next++;
        bool is_crlf = next[0] == '\r' && next[1] == '\n';
        *next = '\0';
        next += 1 + is_crlf;
    }
}

/* Resolves "." and "..", so that no suffix of the result leaves the tree. The result begins with a slash. */
static char *normalize_path(const char *path)
{
    AUTO_FREE char *copy = xstrdup(path);
    char *normalized = xcalloc(strlen(path) + 2, 1), *end = normalized;
    for (char *rest = copy, *component; (component = strsep(&rest, "/"));) {
        if (strcmp(component, "..") == 0)
            *(end = strrchr(normalized, '/') ?: normalized) = '\0';
        else if (*component && strcmp(component, ".") != 0)
            end = stpcpy(stpcpy(end, "/"), component);
    }
    return normalized;
}

static struct source_file *read_file(const char *directory, const char *path)
{
    AUTO_FREE char *normalized = normalize_path(path);
    for (const char *suffix = normalized; suffix && *suffix; suffix = strchr(suffix + 1, '/')) {
        AUTO_FREE char *candidate = concat(directory, suffix, NULL);
        AUTO_CLOSE int descriptor = file_open_regular(AT_FDCWD, candidate);
        struct source_file file = {0};
        AUTO_ERROR struct error *error = file_read_descriptor(descriptor, candidate, &file.content);
        if (error)
            continue;
        split_lines(&file);
        return xmemdup(&file, sizeof(file), sizeof(file));
    }
    return NULL;
}

const struct source_file *source_tree_find_file(struct source_tree *tree, const char *path)
{
    uint32_t index = string_table_intern(&tree->paths, path);
    if (index == tree->files.count) {
        struct source_file *file = read_file(tree->directory, path);
        ARRAY_PUSH(tree->files, file);
    }
    return tree->files.items[index];
}

void source_tree_deinit(struct source_tree *tree)
{
    ARRAY_FOR_EACH (file, tree->files) {
        if (!*file)
            continue;
        free((*file)->content.data);
        free((*file)->lines.items);
        free(*file);
    }
    free(tree->files.items);
    string_table_deinit(&tree->paths);
}

const char *source_file_get_line(const struct source_file *file, uint32_t number)
{
    return number && number <= file->lines.count ? file->lines.items[number - 1] : NULL;
}

bool source_line_has_token_at(const char *line, uint32_t column)
{
    for (size_t i = column - 1, length = strnlen(line, UINT16_MAX); i < length; i += UINT8_MAX + 1)
        if (!ascii_is_blank(line[i]) &&
            !(i && source_is_identifier_character(line[i]) && source_is_identifier_character(line[i - 1])))
            return true;
    return false;
}

void source_line_add_features(const char *line, struct sequence *sequence, uint32_t position)
{
    uint64_t hashes[2] = {0}; /* Of the tokens so far, and of the next one. */
    while (*(line += strspn(line, " \t"))) {
        size_t length = 0;
        while (source_is_identifier_character(line[length]))
            length++;
        hashes[1] = hash_table_hash_bytes(line, length ?: 1);
        if (length)
            sequence_add_feature(sequence, position, feature_create(FEATURE_KIND_TOKEN, hashes[1]));
        hashes[0] = hash_table_hash_bytes(hashes, sizeof(hashes));
        line += length ?: 1;
    }
    sequence_add_feature(sequence, position, feature_create(FEATURE_KIND_TEXT, hashes[0]));
}
