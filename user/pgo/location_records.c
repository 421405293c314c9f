#include "pgo/location_records.h"

#include <math.h>

enum {
    NO_PREDECESSOR = UINT32_MAX,
    MANY_PREDECESSORS = UINT32_MAX - 1,
};

/* Returns, for each instruction, the one instruction from which its block is entered. An edge from instruction `i`
 * counts as one from `sources[i]`, or from `i` itself if `sources` is NULL. */
static uint32_t *find_sole_predecessors(const struct function_counts *function, const uint32_t *sources)
{
    uint32_t *predecessors = xmalloc(function->instructions.count * sizeof(*predecessors));
    for (size_t i = 0; i < function->instructions.count; i++)
        predecessors[i] = NO_PREDECESSOR;
    ARRAY_FOR_EACH (edge, function->edges) {
        uint32_t source = sources ? sources[edge->from] : edge->from, *sole = &predecessors[edge->to];
        *sole = *sole == NO_PREDECESSOR || *sole == source ? source : MANY_PREDECESSORS;
    }
    for (size_t i = 1; i < function->instructions.count; i++)
        if (!function->instructions.items[i].starts_block)
            predecessors[i] = predecessors[i - 1];
    return predecessors;
}

/* Like find_sole_predecessors(), but skips a block that ends without a branch in the location of its own predecessor.
 * So the block that joins the two arms of a branch within one location has that branch as its predecessor. */
static uint32_t *find_preceding_branches(const struct function_counts *function, const uint32_t *record_indexes)
{
    AUTO_FREE uint32_t *sources = find_sole_predecessors(function, NULL);
    for (uint32_t i = 0; i < function->instructions.count; i++)
        if (function->instructions.items[i].role == EXECUTION_ROLE_BRANCH || sources[i] >= MANY_PREDECESSORS ||
            record_indexes[sources[i]] != record_indexes[i])
            sources[i] = i;
    return find_sole_predecessors(function, sources);
}

/* An unrolled loop has one latch but several copies of its body, and all have the same duplication factor. */
static void add_anchor(struct location_record *record, double *sum, double count)
{
    *sum = record->duplication > 1 ? fmax(*sum, count * record->duplication) : *sum + count;
    record->is_anchored = true;
}

void location_records_add_anchors(struct hash_table *records, const struct function_counts *function,
                                  const uint32_t *record_indexes)
{
    AUTO_FREE uint32_t *predecessors = find_preceding_branches(function, record_indexes);
    const struct execution_instruction_count *instructions = function->instructions.items;
    for (size_t i = 0; i < function->instructions.count; i++) {
        if (record_indexes[i] == HASH_TABLE_NONE)
            continue;
        struct location_record *record = hash_table_at(records, record_indexes[i]);
        /* A switch or a compound condition becomes a tree of branches, and divisions become a sequence of them, since
         * each tests for 32-bit operands. Only the first branch counts. */
        uint32_t predecessor = predecessors[i];
        bool is_inner_branch = predecessor < MANY_PREDECESSORS && record_indexes[predecessor] == record_indexes[i] &&
                               instructions[predecessor].role == EXECUTION_ROLE_BRANCH;
        if (instructions[i].role == EXECUTION_ROLE_CALL)
            add_anchor(record, &record->call_count, instructions[i].count);
        else if (instructions[i].role == EXECUTION_ROLE_BRANCH && !is_inner_branch)
            add_anchor(record, &record->branch_count, instructions[i].count);
    }
}

/* A statement that begins in several blocks was duplicated, so its counts are summed. Without discriminators, the
 * markers may belong to different statements of one macro, so the maximum is used. */
void location_record_add_statement(struct location_record *record, uint64_t block_address, double count,
                                   const struct profile_dialect *dialect)
{
    if (!dialect->has_discriminators)
        record->call_count = fmax(record->call_count, count);
    else if (record->last_statement != block_address + 1)
        record->call_count += count;
    record->last_statement = block_address + 1;
    record->is_anchored = true;
}

/* Unanchored records next to an anchored one are skipped: a hoisted instruction may have its own copy ID. A copy that
 * never ran adds nothing, and a flow-sensitive profile needs it. */
void location_records_flush(struct hash_table *records, struct source_counts *result)
{
    CLEANUP(hash_table_deinit) struct hash_table anchored = HASH_TABLE_OF(struct location_record, copy_id);
    HASH_TABLE_FOR_EACH (struct location_record, record, *records)
        if (record->is_anchored)
            hash_table_intern(&anchored, record);
    HASH_TABLE_FOR_EACH (struct location_record, record, *records) {
        double count = record->is_anchored ? fmax(record->call_count, record->branch_count) : record->count;
        if (record->is_anchored || count <= 0 || hash_table_find(&anchored, record) == HASH_TABLE_NONE)
            source_counts_add_record(result,
                                     (struct source_record){record->instance, record->location, record->callee, count},
                                     record->copy_id);
    }
    hash_table_deinit(records);
}
