/* The calling context tree of the selected samples, and its inverted (caller) and per-function forms. It keeps complete
 * call chains, so every path in it was sampled. Building takes time linear in the recording's size. */
#pragma once

#include "callgraph/function_table.h"
#include "recording/selection.h"

#define CALL_ROOT 0 /* The parent of the outermost frames. It has no function, and its total is the tree's. */
#define CALL_NONE HASH_TABLE_NONE

struct call_node {
    uint32_t parent;   /* A smaller index. CALL_NONE in the root. */
    uint32_t function; /* In the tree's function table. CALL_NONE in the root. */
    uint32_t inlined;  /* 1 if this frame is an inline instance of `function`. */

    uint32_t first_child, next_sibling; /* Unordered; CALL_NONE ends the list. */
    struct weight self;                 /* Samples whose path ends at this node. */
    struct weight total;                /* `self` of this node and of all its descendants. */
};

/* The defaults are one tree for all commands, with inlined frames and the truncation frame. */
struct call_tree_options {
    bool by_command;               /* Give a function a separate entry for each command. */
    bool without_inlined;          /* Attribute inlined code to the function that contains it. */
    bool without_truncation_frame; /* Attach truncated stacks to the root, not to FUNCTION_TRUNCATED. */
};

struct call_tree {
    struct function_table functions; /* With their self and total weights. */
    struct hash_table nodes;         /* struct call_node; children are callees. Access by index only. */
};

/* The recording must outlive the tree. */
void call_tree_init(struct call_tree *tree, const struct sample_selection *selection, struct call_tree_options options);
void call_tree_deinit(struct call_tree *tree);

/* `keys` gives each function a key below `key_count`. Returns, for each key, the samples whose stacks have a function
 * with it. The caller frees the array. */
struct weight *call_tree_sum_totals_by_key(const struct call_tree *tree, const uint32_t *keys, size_t key_count);

/* Returns the child of `parent` with this key, which it adds if it is new. */
uint32_t call_tree_add_child(struct hash_table *nodes, uint32_t parent, uint32_t function, bool inlined);

/* The next four return a new table of nodes, which the caller passes to hash_table_deinit(). */

/* It has only the root. */
struct hash_table call_tree_create_nodes(void);

/* The bottom-up tree: the root's children are leaf functions, and other nodes' children are their callers. Nodes whose
 * total period is below `min_period` get no children; at 0, the size is the sum of all stack depths. */
struct hash_table call_tree_invert(const struct call_tree *tree, uint64_t min_period);

/* The root holds the inclusive samples of `function`, counted at its outermost call if it is recursive. */
struct hash_table call_tree_build_callers(const struct call_tree *tree, uint32_t function, uint64_t min_period);
struct hash_table call_tree_build_callees(const struct call_tree *tree, uint32_t function);

struct call_node_list {
    uint32_t *items;
    size_t count, capacity;
};

/* Replaces `children` with the children of `node`, sorted by descending total and then by name. Omits those whose
 * total period is below `min_period`, except for the root's FUNCTION_TRUNCATED. */
void call_tree_list_children(const struct call_tree *tree, const struct hash_table *nodes, uint32_t node,
                             uint64_t min_period, struct call_node_list *children);

static inline struct call_node *call_tree_get_node(const struct hash_table *nodes, uint32_t index)
{
    return hash_table_at(nodes, index);
}

static inline struct call_function *call_tree_get_function(const struct call_tree *tree, uint32_t function)
{
    return function_table_get(&tree->functions, function);
}
