/* The source files of a build, found below a directory by the paths in its debug info. */
#pragma once

#include "pgo/alignment/sequence.h"
#include "util/container/hash_table.h"
#include "util/text/ascii.h"

struct source_file {
    struct bytes content;
    ARRAY(const char *) lines; /* Without line ends. */
};

/* Set `directory` and zero the rest. */
struct source_tree {
    const char *directory;
    struct string_table paths;         /* As in the debug info. */
    ARRAY(struct source_file *) files; /* For each path; NULL if the tree lacks the file. */
};

void source_tree_deinit(struct source_tree *tree);

/* Returns the file whose path in the tree is the longest suffix of `path`, or NULL. The tree owns it. */
const struct source_file *source_tree_find_file(struct source_tree *tree, const char *path);

/* Returns line `number`, counted from 1, or NULL. */
const char *source_file_get_line(const struct source_file *file, uint32_t number);

/* Whether a token of `line` begins at `column`, which is counted from 1 and modulo 256. */
bool source_line_has_token_at(const char *line, uint32_t column);

/* Adds the features of the text of `line` to the item at `position`. White space does not count. */
void source_line_add_features(const char *line, struct sequence *sequence, uint32_t position);

static inline bool source_is_identifier_character(char character)
{
    return ascii_is_alpha(character) || ascii_is_digit(character) || character == '_';
}
