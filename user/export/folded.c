/* Writes folded (collapsed) stacks for flame graph tools: "root;...;leaf COUNT", one line for each distinct path,
 * sorted by path. The tree is traversed in that order, so only one line is in memory at a time. */
#include <inttypes.h>

#include "callgraph/call_tree.h"
#include "export/formats.h"

/* A function's token in a line: "name" as the leaf, "name;" as a caller. Functions whose names collide, and a
 * function's inlined and out-of-line frames, share their tokens. */
enum token_kind {
    TOKEN_LEAF,
    TOKEN_CALLER,
    TOKEN_KIND_COUNT
};

/* A node whose own line, or whose callees' lines, are still to be printed. */
struct pending_node {
    size_t column; /* The offset of `token` in the line. */
    uint32_t token;
    uint32_t node;
};

struct folded_writer {
    const struct call_tree *tree;
    struct string_table tokens;
    uint32_t (*function_tokens)[TOKEN_KIND_COUNT]; /* For each function. */
    ARRAY(struct pending_node) pending;            /* A stack. */
    ARRAY(uint32_t) merged_nodes;
    ARRAY(char) line;
    uint64_t period_unit; /* The period that a count of 1 stands for. */
};

/* Readers split at semicolons and parse a number after the last space as a count, so both are escaped. */
static void add_tokens(struct folded_writer *writer, uint32_t function)
{
    AUTO_FREE char *name = xstrdup(call_tree_get_function(writer->tree, function)->name);
    for (char *next = name; (next = strchr(next, ';'));)
        *next = ':';
    char *space = strrchr(name, ' ');
    if (space && !space[1 + strspn(space + 1, "0123456789.")])
        *space = '_';
    AUTO_FREE char *caller = concat(name, ";", NULL);
    writer->function_tokens[function][TOKEN_LEAF] = string_table_intern(&writer->tokens, name);
    writer->function_tokens[function][TOKEN_CALLER] = string_table_intern(&writer->tokens, caller);
}

static int compare_pending_nodes(const void *left, const void *right, void *tokens)
{
    char **strings = tokens;
    return strcmp(strings[((const struct pending_node *)right)->token],
                  strings[((const struct pending_node *)left)->token]);
}

static void push_callees(struct folded_writer *writer, size_t column)
{
    const struct hash_table *nodes = &writer->tree->nodes;
    size_t first = writer->pending.count;
    ARRAY_FOR_EACH (caller, writer->merged_nodes)
        for (uint32_t index = call_tree_get_node(nodes, *caller)->first_child; index != CALL_NONE;
             index = call_tree_get_node(nodes, index)->next_sibling) {
            const struct call_node *node = call_tree_get_node(nodes, index);
            const uint32_t *tokens = writer->function_tokens[node->function];
            if (node->self.count)
                ARRAY_PUSH(writer->pending, (struct pending_node){column, tokens[TOKEN_LEAF], index});
            if (node->first_child != CALL_NONE)
                ARRAY_PUSH(writer->pending, (struct pending_node){column, tokens[TOKEN_CALLER], index});
        }
    if (writer->pending.count > first + 1)
        qsort_r(writer->pending.items + first, writer->pending.count - first, sizeof(struct pending_node),
                compare_pending_nodes, writer->tokens.items);
}

/* Pops the top pending node, and all with the same token and column, into `merged_nodes`. */
static struct pending_node pop_equal_nodes(struct folded_writer *writer)
{
    const struct pending_node *items = writer->pending.items, next = items[writer->pending.count - 1];
    writer->merged_nodes.count = 0;
    for (size_t i = writer->pending.count; i-- && items[i].column == next.column && items[i].token == next.token;)
        ARRAY_PUSH(writer->merged_nodes, items[i].node);
    writer->pending.count -= writer->merged_nodes.count;
    return next;
}

static void write_next_token(struct folded_writer *writer, FILE *output)
{
    struct pending_node item = pop_equal_nodes(writer);
    const char *token = writer->tokens.items[item.token];
    size_t length = item.column + strlen(token);
    ARRAY_RESERVE(writer->line, length);
    memcpy(writer->line.items + item.column, token, length - item.column);
    if (item.token ==
        writer->function_tokens[call_tree_get_node(&writer->tree->nodes, item.node)->function][TOKEN_CALLER]) {
        push_callees(writer, length);
        return;
    }
    struct weight weight = {0};
    ARRAY_FOR_EACH (node, writer->merged_nodes)
        weight_add(&weight, call_tree_get_node(&writer->tree->nodes, *node)->self);
    fwrite(writer->line.items, 1, length, output);
    fprintf(output, " %" PRIu64 "\n", writer->period_unit ? weight.period / writer->period_unit : weight.count);
}

void folded_write(const struct sample_selection *selection, FILE *output)
{
    CLEANUP(call_tree_deinit) struct call_tree tree;
    call_tree_init(&tree, selection, (struct call_tree_options){.without_truncation_frame = true});
    struct folded_writer writer = {
        &tree, .function_tokens = xcalloc(tree.functions.entries.count, sizeof(*writer.function_tokens)),
        .period_unit = selection_find_period_unit(selection)};
    for (uint32_t function = 0; function < tree.functions.entries.count; function++)
        add_tokens(&writer, function);
    ARRAY_PUSH(writer.merged_nodes, CALL_ROOT);
    for (push_callees(&writer, 0); writer.pending.count;)
        write_next_token(&writer, output);
    string_table_deinit(&writer.tokens);
    free(writer.function_tokens);
    free(writer.pending.items);
    free(writer.merged_nodes.items);
    free(writer.line.items);
}
