#include "pgo/retarget/text_projection.h"

#include "pgo/alignment/sequence_alignment.h"

#define MIN_MOVED_SCORE 8 /* Of a block of lines that moved within its file. */

enum {
    MAX_MOVED_BLOCKS = 16
};

struct text_projector {
    struct feature_index *index;
    struct build_view *view;
    struct source_tree *old_tree, *new_tree;
    uint32_t **line_maps; /* For each path of the old index, the new number of each line, or SEQUENCE_NONE. */
};

static void read_lines(const struct source_file *file, struct sequence *lines)
{
    for (uint32_t number = 1; number <= file->lines.count; number++)
        source_line_add_features(source_file_get_line(file, number), lines, number);
    sequence_finish(lines);
}

/* Aligns the lines that have no match yet. Returns false if no good enough alignment is left. */
static bool match_lines(const struct sequence *old_lines, const struct sequence *new_lines, uint32_t *numbers,
                        bool *is_claimed, bool is_first_pass)
{
    AUTO_FREE struct sequence unmatched = {0}, unclaimed = {0};
    for (size_t i = 0; i < old_lines->count; i++)
        if (numbers[i] == SEQUENCE_NONE)
            ARRAY_PUSH(unmatched, old_lines->items[i]);
    for (size_t i = 0; i < new_lines->count; i++)
        if (!is_claimed[i])
            ARRAY_PUSH(unclaimed, new_lines->items[i]);
    AUTO_FREE struct sequence_alignment alignment = sequence_alignment_compute(&unmatched, &unclaimed, is_first_pass);
    if (!is_first_pass && alignment.score < MIN_MOVED_SCORE)
        return false;
    for (size_t i = 0; i < unmatched.count; i++) {
        if (alignment.matches[i] >= unclaimed.count)
            continue;
        uint32_t number = unclaimed.items[alignment.matches[i]].position;
        numbers[unmatched.items[i].position - 1] = number;
        is_claimed[number - 1] = true;
    }
    return true;
}

static uint32_t *compare_files(const struct source_file *old_file, const struct source_file *new_file)
{
    CLEANUP(sequence_deinit) struct sequence old_lines = {0}, new_lines = {0};
    read_lines(old_file, &old_lines);
    read_lines(new_file, &new_lines);
    uint32_t *numbers = memset(xmalloc(old_lines.count * sizeof(uint32_t)), 0xff, old_lines.count * sizeof(uint32_t));
    AUTO_FREE bool *is_claimed = xcalloc(new_lines.count, sizeof(*is_claimed));
    for (int pass = 0; pass <= MAX_MOVED_BLOCKS; pass++)
        if (!match_lines(&old_lines, &new_lines, numbers, is_claimed, pass == 0))
            break;
    sequence_alignment_interpolate(&old_lines, &new_lines, numbers, is_claimed);
    return numbers;
}

static const struct source_file *find_new_file(const struct text_projector *projector, uint32_t path)
{
    return source_tree_find_file(projector->new_tree, projector->view->index->strings.items[path]);
}

/* Returns the new number of line `number` of the file `path`, or SEQUENCE_NONE. */
static uint32_t project_line(const struct text_projector *projector, uint32_t path, uint32_t number)
{
    if (!source_tree_find_file(projector->old_tree, projector->view->index->strings.items[path]))
        return number;
    const struct source_file *old_file = projector->view->files[path], *new_file = find_new_file(projector, path);
    if (!old_file || !new_file || !source_file_get_line(old_file, number))
        return SEQUENCE_NONE;
    if (!projector->line_maps[path])
        projector->line_maps[path] = compare_files(old_file, new_file);
    return projector->line_maps[path][number - 1];
}

static bool has_identifier(const char *line, const char *identifier)
{
    for (const char *found = line; (found = strstr(found, identifier)); found++)
        if ((found == line || !source_is_identifier_character(found[-1])) &&
            !source_is_identifier_character(found[strlen(identifier)]))
            return true;
    return false;
}

/* Returns the first identifier of `line` that parameters follow and that `other_line` lacks, or an empty string. The
 * caller frees it. */
static char *find_changed_name(const char *line, const char *other_line)
{
    for (const char *start = line, *end; *start; start = end + (end == start)) {
        for (end = start; source_is_identifier_character(*end);)
            end++;
        char next = end[strspn(end, " \t")];
        if (end == start || (next != '(' && next != '<'))
            continue;
        AUTO_FREE char *identifier = xstrndup(start, end - start);
        if (!has_identifier(other_line, identifier))
            return TAKE(identifier);
    }
    return xstrdup("");
}

/* Follows a renamed function, if `name` is its identifier or a mangled name that contains it. */
static char *project_name(const char *name, const char *old_line, const char *new_line)
{
    AUTO_FREE char *old_identifier = find_changed_name(old_line, new_line),
                   *new_identifier = find_changed_name(new_line, old_line);
    if (*new_identifier && strcmp(name, old_identifier) == 0)
        return TAKE(new_identifier);
    AUTO_FREE char *component = string_format("%zu%s", strlen(old_identifier), old_identifier);
    const char *found = *old_identifier && *new_identifier && *name == '_' ? strstr(name, component) : NULL;
    if (!found)
        return xstrdup(name);
    return string_format("%.*s%zu%s%s", (int)(found - name), name, strlen(new_identifier), new_identifier,
                         found + strlen(component));
}

static uint32_t add_function(const struct text_projector *projector, uint32_t old_function)
{
    const struct feature_index *old_index = projector->view->index;
    const struct indexed_function *function = feature_index_get_function(old_index, old_function);
    uint32_t declared_line = project_line(projector, function->file, function->declared_line);
    if (declared_line == SEQUENCE_NONE)
        return SOURCE_NONE;
    const struct source_file *old_file = projector->view->files[function->file];
    const char *old_name = feature_index_get_name(old_index, old_function);
    AUTO_FREE char *name =
        old_file ? project_name(old_name, source_file_get_line(old_file, function->declared_line),
                                source_file_get_line(find_new_file(projector, function->file), declared_line))
                 : xstrdup(old_name);
    return feature_index_add_function(projector->index, string_table_intern(&projector->index->strings, name),
                                      declared_line, 0, old_index->strings.items[function->file]);
}

/* `functions` has the projection of each old function. */
static uint32_t project_feature(const struct text_projector *projector, const uint32_t *functions, feature_row row)
{
    const struct feature_index *old_index = projector->view->index;
    uint32_t callee = feature_index_find_callee(old_index, row);
    if (callee != SOURCE_NONE && functions[callee] != SOURCE_NONE)
        return feature_create(FEATURE_KIND_CALLEE,
                              feature_index_get_function(projector->index, functions[callee])->name);
    if (!feature_row_has_string(row))
        return row;
    return feature_create(feature_get_kind(row), string_table_intern(&projector->index->strings,
                                                                     old_index->strings.items[feature_get_value(row)]));
}

static void add_rows(const struct text_projector *projector, const uint32_t *functions, uint32_t old_function)
{
    struct indexed_function *function = feature_index_get_function(projector->index, functions[old_function]);
    uint32_t offset = SOURCE_NONE, number = SEQUENCE_NONE;
    ARRAY_FOR_EACH (row, feature_index_get_function(projector->view->index, old_function)->rows) {
        struct source_location location = feature_row_get_location(*row);
        if (location.offset != offset) {
            offset = location.offset;
            uint32_t path = build_view_locate_line(projector->view, old_function, offset, &number);
            number = project_line(projector, path, number);
        }
        location.offset = (number - function->declared_line) & UINT16_MAX;
        if (number != SEQUENCE_NONE)
            ARRAY_PUSH(function->rows, feature_row_create(location, project_feature(projector, functions, *row)));
    }
}

bool text_projection_add(struct feature_index *index, struct build_view *old_view, struct source_tree *old_tree,
                         struct source_tree *new_tree)
{
    size_t path_count = old_view->index->strings.count, function_count = old_view->index->functions.count;
    AUTO_FREE uint32_t **line_maps = xcalloc(path_count, sizeof(*line_maps));
    struct text_projector projector = {index, old_view, old_tree, new_tree, line_maps};
    AUTO_FREE uint32_t *functions = xcalloc(function_count, sizeof(*functions));
    for (uint32_t i = 0; i < function_count; i++)
        functions[i] = add_function(&projector, i);
    for (uint32_t i = 0; i < function_count; i++)
        if (functions[i] != SOURCE_NONE)
            add_rows(&projector, functions, i);
    bool has_compared = false;
    for (size_t i = 0; i < path_count; i++) {
        has_compared |= line_maps[i] != NULL;
        free(line_maps[i]);
    }
    return has_compared;
}
