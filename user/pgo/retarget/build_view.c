#include "pgo/retarget/build_view.h"

#include "pgo/source_name.h"

/* In the right file, nearly all columns are at a token. In another version of it, about a quarter are. */
#define MIN_TOKEN_SHARE 0.8

struct column_counts {
    uint32_t total, at_token;
};

uint32_t build_view_locate_line(const struct build_view *view, uint32_t function, uint32_t offset, uint32_t *number)
{
    const struct indexed_function *indexed = feature_index_get_function(view->index, function);
    *number = indexed->declared_line + offset;
    struct feature_rows rows = indexed_function_find_line(indexed, offset);
    uint32_t file = indexed->file;
    ARRAY_FOR_EACH (row, rows)
        if (feature_get_kind(*row) == FEATURE_KIND_FILE)
            file = feature_get_value(*row);
    if (file != indexed->file || offset > INT16_MAX)
        *number &= UINT16_MAX;
    return file;
}

static void count_columns(struct build_view *view, struct source_tree *tree, uint32_t function,
                          struct column_counts *counts)
{
    uint32_t offset = SOURCE_NONE, path = 0, number = 0;
    ARRAY_FOR_EACH (row, feature_index_get_function(view->index, function)->rows) {
        if (feature_row_get_location(*row).offset != offset) {
            offset = feature_row_get_location(*row).offset;
            path = build_view_locate_line(view, function, offset, &number);
            view->files[path] = view->files[path] ?: source_tree_find_file(tree, view->index->strings.items[path]);
        }
        if (!view->files[path] || feature_get_kind(*row) != FEATURE_KIND_COLUMN)
            continue;
        const char *line = source_file_get_line(view->files[path], number);
        counts[path].total++;
        counts[path].at_token += line && source_line_has_token_at(line, feature_get_value(*row));
    }
}

/* The text of another version would move counts to wrong lines, so each file is verified by the line table's columns.
 */
static void find_files(struct build_view *view, struct source_tree *tree)
{
    AUTO_FREE struct column_counts *counts = xcalloc(view->index->strings.count, sizeof(*counts));
    for (uint32_t i = 0; i < view->index->functions.count; i++)
        count_columns(view, tree, i, counts);
    for (size_t path = 0; path < view->index->strings.count; path++) {
        if (counts[path].at_token >= MIN_TOKEN_SHARE * counts[path].total) {
            view->verified_count += view->files[path] != NULL;
            continue;
        }
        view->files[path] = NULL;
        if (!view->rejected_count++)
            view->rejected_path = view->index->strings.items[path];
    }
}

void build_view_init(struct build_view *view, const struct feature_index *index, struct source_tree *tree)
{
    *view = (struct build_view){index, .lines = xcalloc(index->functions.count, sizeof(*view->lines)),
                                .name_hashes = xcalloc(index->strings.count, sizeof(*view->name_hashes)),
                                .files = xcalloc(index->strings.count, sizeof(void *))};
    if (tree)
        find_files(view, tree);
}

void build_view_deinit(struct build_view *view)
{
    for (size_t i = 0; i < view->index->functions.count; i++)
        sequence_deinit(&view->lines[i]);
    free(view->lines);
    free(view->name_hashes);
    free(view->files);
    free(view->definitions);
}

/* Removes template arguments, and the parameters of a function that encloses a lambda or a local class. The brackets
 * of an operator's name are kept. */
static size_t strip_arguments(char *name)
{
    size_t length = 0, depth = 0;
    for (const char *next = name; *next; next++) {
        size_t operator_length = strncmp(next, "operator", 8) == 0 ? 8 + strspn(next + 8, "<>-=()") : 0;
        if (operator_length && !depth) {
            memmove(name + length, next, operator_length);
            length += operator_length;
        }
        if (operator_length)
            next += operator_length - 1;
        else if (*next == '<' || *next == '(')
            depth++;
        else if (depth)
            depth -= (*next == '>' && next[-1] != '-') || *next == ')';
        else if (*next != ' ')
            name[length++] = *next;
    }
    return length;
}

/* Rust names a method `<Type as Trait>::method`, where the brackets hold no arguments. */
static uint32_t hash_name(const char *name)
{
    AUTO_FREE char *plain = source_name_make_plain(name);
    char *start = plain + (*plain == '<');
    return feature_get_value(hash_table_hash_bytes(start, strip_arguments(start))) ?: 1;
}

struct definition {
    uint32_t name_hash, file, declared_line;
    uint32_t checksum; /* Its low half, which is a CRC. */

    uint32_t function;
};

const uint32_t *build_view_get_definitions(struct build_view *view)
{
    if (view->definitions)
        return view->definitions;
    view->definitions = xcalloc(view->index->functions.count, sizeof(*view->definitions));
    CLEANUP(hash_table_deinit) struct hash_table definitions = HASH_TABLE_OF(struct definition, function);
    for (uint32_t i = 0; i < view->index->functions.count; i++) {
        const struct indexed_function *function = feature_index_get_function(view->index, i);
        size_t old_count = definitions.count;
        struct definition *definition =
            hash_table_upsert(&definitions, (uint32_t[]){build_view_get_name_hash(view, function->name), function->file,
                                                         function->declared_line, (uint32_t)function->checksum});
        if (definitions.count > old_count)
            definition->function = i;
        view->definitions[i] = definition->function;
    }
    return view->definitions;
}

uint32_t build_view_get_name_hash(struct build_view *view, uint32_t name)
{
    if (name == FEATURE_INDIRECT_CALLEE)
        return name;
    if (!view->name_hashes[name])
        view->name_hashes[name] = hash_name(view->index->strings.items[name]);
    return view->name_hashes[name];
}

static void add_code_features(struct build_view *view, struct feature_rows rows, struct sequence *sequence,
                              uint32_t position)
{
    uint64_t columns[(UINT8_MAX + 1) / 64] = {0};
    ARRAY_FOR_EACH (row, rows) {
        enum feature_kind kind = feature_get_kind(*row);
        uint32_t value = feature_get_value(*row);
        if (kind == FEATURE_KIND_COLUMN)
            columns[(uint8_t)value / 64] |= UINT64_C(1) << value % 64;
        else if (kind == FEATURE_KIND_OPERATION)
            sequence_add_feature(sequence, position, *row);
        else if (kind == FEATURE_KIND_CALLEE)
            sequence_add_feature(sequence, position, feature_create(kind, build_view_get_name_hash(view, value)));
    }
    uint32_t previous = 0;
    for (uint32_t word = 0; word < ARRAY_SIZE(columns); word++)
        for (uint64_t bits = columns[word]; bits; bits &= bits - 1) {
            uint32_t column = 64 * word + __builtin_ctzll(bits);
            sequence_add_feature(sequence, position, feature_create(FEATURE_KIND_COLUMN, column));
            if (previous)
                sequence_add_feature(sequence, position, feature_create(FEATURE_KIND_COLUMN_GAP, column - previous));
            previous = column;
        }
}

/* Removes from `rows` and returns the leading ones whose bits from `shift` upward are equal. */
static struct feature_rows take_group(struct feature_rows *rows, int shift)
{
    struct feature_rows group = {.items = rows->items};
    while (group.count < rows->count && rows->items[group.count] >> shift == rows->items[0] >> shift)
        group.count++;
    rows->items += group.count;
    rows->count -= group.count;
    return group;
}

static void add_line(struct build_view *view, uint32_t function, struct feature_rows rows, struct sequence *sequence)
{
    uint32_t offset = feature_row_get_location(rows.items[0]).offset, number;
    add_code_features(view, rows, sequence, offset);
    while (rows.count) {
        struct source_location location =
            feature_row_get_location(take_group(&rows, FEATURE_ROW_LOCATION_SHIFT).items[0]);
        sequence_add_feature(sequence, offset, feature_create(FEATURE_KIND_DISCRIMINATOR, location.discriminator));
    }
    const struct source_file *file =
        view->verified_count ? view->files[build_view_locate_line(view, function, offset, &number)] : NULL;
    const char *line = file ? source_file_get_line(file, number) : NULL;
    if (line)
        source_line_add_features(line, sequence, offset);
}

const struct sequence *build_view_get_lines(struct build_view *view, uint32_t function)
{
    struct sequence *lines = &view->lines[function];
    if (lines->count)
        return lines;
    for (struct feature_rows rows = feature_index_get_function(view->index, function)->rows; rows.count;)
        add_line(view, function, take_group(&rows, FEATURE_ROW_OFFSET_SHIFT), lines);
    sequence_finish(lines);
    lines->has_probes = feature_index_get_function(view->index, function)->checksum != 0;
    return lines;
}

void build_view_get_discriminators(struct build_view *view, uint32_t function, uint32_t offset,
                                   struct sequence *sequence)
{
    struct feature_rows rows = indexed_function_find_line(feature_index_get_function(view->index, function), offset);
    while (rows.count) {
        struct feature_rows group = take_group(&rows, FEATURE_ROW_LOCATION_SHIFT);
        uint32_t discriminator = feature_row_get_location(group.items[0]).discriminator;
        /* Only the first block of a line has discriminator 0. Other numbers shift with each edit. */
        sequence_add_feature(sequence, discriminator, feature_create(FEATURE_KIND_DISCRIMINATOR, discriminator != 0));
        add_code_features(view, group, sequence, discriminator);
    }
    sequence_finish(sequence);
}
