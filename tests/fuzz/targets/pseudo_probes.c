/* The sections .pseudo_probe_desc and .pseudo_probe, after the size of the first in two bytes: their probe trees, and
 * the recovery of merged probes in a function whose blocks form a ladder. */
#include "fuzz/harness.h"
#include "pgo/probes/merged_probes.h"

enum {
    FUNCTION_SIZE = 256,
    BLOCK_SIZE = 8,
};

static void recover_probes(const struct probe_tree *tree, const struct symbol *symbol)
{
    CLEANUP(function_counts_deinit) struct function_counts function = {.symbol = symbol};
    for (uint32_t i = 0; i < FUNCTION_SIZE / BLOCK_SIZE; i++) {
        ARRAY_PUSH(function.instructions,
                   (struct execution_instruction_count){symbol->address + (uint64_t)i * BLOCK_SIZE, BLOCK_SIZE, 2,
                                                        .starts_block = true});
        for (uint32_t distance = 1; distance <= 2 && distance <= i; distance++)
            ARRAY_PUSH(function.edges, (struct execution_edge_count){i - distance, i, 1});
    }
    AUTO_FREE struct merged_probes merged = merged_probes_recover(tree, &function);
    ARRAY_FOR_EACH (probe, merged)
        REQUIRE(probe->node < tree->nodes.count && probe->index <= UINT16_MAX);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    size_t split = size < 2 ? SIZE_MAX : 2U + data[0] + (data[1] << 8);
    if (split > size)
        return 0;
    struct symbol items[] = {{0x1100, FUNCTION_SIZE, .name = "outer"},
                             {0x1200, FUNCTION_SIZE, .name = "main"},
                             {0x1300, FUNCTION_SIZE, .name = "outer"}};
    struct symbols symbols = {items, .count = ARRAY_SIZE(items) - size % 2};
    CLEANUP(probe_table_deinit) struct probe_table table;
    error_destroy(probe_table_init(&table, (struct bytes){(void *)(data + 2), split - 2},
                                   (struct bytes){(void *)(data + split), size - split}, &symbols));
    ARRAY_FOR_EACH (symbol, symbols) {
        CLEANUP(probe_tree_deinit) struct probe_tree tree;
        probe_tree_init(&tree, &table, symbol);
        for (size_t i = 0; i < tree.nodes.count; i++)
            REQUIRE(tree.nodes.items[i].parent < i || tree.nodes.items[i].parent == PROBE_NODE_NONE);
        recover_probes(&tree, symbol);
    }
    return 0;
}
