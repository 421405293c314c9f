#include "pgo/statements.h"

/* A marker has no size, so it may belong to the instruction at its address (index 0) or the preceding one (1). */
struct marker_neighbor {
    const struct execution_instruction_count *instruction;
    struct inline_stack stack;
};

/* DWARF does not say which inline instance a marker is in. Chooses, among the frames of both `neighbors`, the
 * function that is declared last before the marker's line. */
static bool find_frame(const struct marker_neighbor neighbors[2], const struct inline_statement *marker,
                       struct statement_count *statement)
{
    uint32_t best_line = 0;
    for (const struct marker_neighbor *neighbor = neighbors; neighbor < neighbors + 2; neighbor++)
        ARRAY_FOR_EACH (frame, neighbor->stack)
            if (frame->declared_line > best_line && frame->declared_line <= marker->line &&
                strcmp(frame->declared_file, marker->file) == 0) {
                best_line = frame->declared_line;
                statement->address = neighbor->instruction->address;
                statement->level = frame - neighbor->stack.items;
            }
    return best_line;
}

/* Returns for each instruction the count of the fall-through edge into it, or -1 if there is no such edge. */
static double *get_fallthrough_counts(const struct function_counts *function)
{
    double *fallthrough_counts = xmalloc(function->instructions.count * sizeof(*fallthrough_counts));
    for (size_t i = 0; i < function->instructions.count; i++)
        fallthrough_counts[i] = -1;
    ARRAY_FOR_EACH (edge, function->edges)
        if (edge->to == edge->from + 1)
            fallthrough_counts[edge->to] = edge->count;
    return fallthrough_counts;
}

/* At a join, a marker may be the last of the block that falls through. GCC gives a block the maximum count of its
 * statements, so the smaller estimate is safer. */
static bool ends_previous_block(const struct marker_neighbor neighbors[2], const struct inline_statement *marker,
                                double fallthrough_count)
{
    const struct inline_frame *frame = neighbors[0].stack.items;
    return fallthrough_count >= 0 && fallthrough_count < neighbors[0].instruction->count &&
           (frame->line != marker->line || frame->discriminator.base != marker->discriminator.base);
}

struct statement_counts statement_counts_compute(const struct function_counts *function, struct inline_index *index)
{
    struct statement_counts statements = {0};
    struct marker_neighbor neighbors[2] = {0};
    AUTO_FREE struct inline_statement_list markers = {0};
    AUTO_FREE double *fallthrough_counts = get_fallthrough_counts(function);
    uint64_t block = 0, previous_block = 0;
    ARRAY_FOR_EACH (instruction, function->instructions) {
        struct inline_stack reused_stack = neighbors[1].stack;
        neighbors[1] = neighbors[0];
        neighbors[0] = (struct marker_neighbor){instruction, reused_stack};
        inline_index_lookup(index, instruction->address, &neighbors[0].stack);
        previous_block = block;
        if (instruction->starts_block)
            block = instruction->address;
        if (neighbors[0].stack.producer != PRODUCER_GCC)
            continue;
        inline_index_list_statements(index, instruction->address,
                                     neighbors[0].stack.items[neighbors[0].stack.count - 1].declared_line, &markers);
        ARRAY_FOR_EACH (marker, markers) {
            double fallthrough_count = fallthrough_counts[instruction - function->instructions.items];
            bool in_previous_block = ends_previous_block(neighbors, marker, fallthrough_count);
            struct statement_count statement = {
                .line = marker->line,
                .discriminator = marker->discriminator,
                .block = in_previous_block ? previous_block : block,
                .count = in_previous_block ? fallthrough_count : instruction->count,
            };
            if (find_frame(neighbors, marker, &statement))
                ARRAY_PUSH(statements, statement);
        }
    }
    free(neighbors[0].stack.items);
    free(neighbors[1].stack.items);
    return statements;
}
