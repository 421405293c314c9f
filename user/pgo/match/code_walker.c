#include "pgo/match/code_walker.h"

#include "binary/dwarf/folded_functions.h"
#include "pgo/coroutines.h"
#include "pgo/statements.h"
#include "util/process/parallel.h"

#define BATCH_BYTES (64 << 10)

void code_walker_init(struct code_walker *walker, const struct binary *binary, const struct profile_dialect *dialect)
{
    *walker = (struct code_walker){binary, dialect, .callee_names = xcalloc(binary->symbols.count, sizeof(char *))};
    if (binary->files.code.path)
        error_destroy(instruction_set_find(&binary->files.code.elf, &walker->set));
}

void code_walker_deinit(struct code_walker *walker)
{
    free(walker->callee_names);
    free(walker->stack.items);
}

/* The debug info has the alias that the compiler knows. */
static const char *get_callee_name(struct code_walker *walker, const struct symbol *callee)
{
    const struct symbols *symbols = &walker->binary->symbols;
    const char **name = &walker->callee_names[callee - symbols->items];
    if (!*name && (walker->resolves_all_callees || symbols_find_aliases(symbols, callee, &(size_t){0}))) {
        inline_index_lookup(walker->binary->index, callee->address, &walker->stack);
        *name = walker->stack.count ? walker->stack.items[walker->stack.count - 1].name : NULL;
    }
    return *name = *name ?: callee->name;
}

static const char *find_callee(struct code_walker *walker, const struct symbol *caller,
                               const struct instruction *instruction)
{
    bool is_call = instruction->kind == INSTRUCTION_CALL;
    if (!instruction_is_direct(instruction) || (!is_call && instruction->target - caller->address < caller->size))
        return NULL;
    const struct symbol *callee = symbols_find(&walker->binary->symbols, instruction->target);
    /* Go calls into the middle of its routines for copying and zeroing. */
    if (!callee || callee->hot || (callee->address != instruction->target && !is_call))
        return NULL;
    return get_callee_name(walker, callee->forwards_to ?: callee);
}

struct code_site code_walker_locate(struct code_walker *walker, const struct symbol *symbol,
                                    const struct instruction *instruction)
{
    const char *callee = find_callee(walker, symbol, instruction);
    inline_index_lookup(walker->binary->index, instruction->address, &walker->stack);
    if (walker->dialect->merges_coroutines)
        coroutine_offline_continuation(&walker->stack);
    return (struct code_site){instruction, walker->stack.items, walker->stack.count, callee};
}

/* A symbol, and the instructions of it and of its cold part. */
struct decoded_symbol {
    const struct symbol *symbol;
    struct instruction_list parts[2];
};

static const struct symbol *get_part(const struct decoded_symbol *decoded, size_t part)
{
    return part ? decoded->symbol->cold : decoded->symbol;
}

static void decode_symbol(const struct code_walker *walker, struct decoded_symbol *decoded)
{
    const struct binary *binary = walker->binary;
    for (size_t i = 0; walker->set && i < ARRAY_SIZE(decoded->parts) && get_part(decoded, i); i++)
        instruction_set_decode(walker->set, &binary->files.code.elf, &binary->symbols, get_part(decoded, i),
                               &decoded->parts[i]);
}

/* Without a decoder, or with only a debug file, every byte that has debug info stands for an instruction. */
static void add_bytes(struct code_walker *walker, const struct symbol *symbol, struct instruction_list *instructions)
{
    inline_index_lookup(walker->binary->index, symbol->address, &walker->stack);
    uint64_t size = function_is_too_large(symbol) || !walker->stack.has_compile_unit ? 1 : symbol->size;
    for (uint64_t i = 0; i < size; i++)
        ARRAY_PUSH(*instructions, (struct instruction){symbol->address + i, .size = 1});
}

static void visit_statements(struct code_walker *walker, const struct instruction_list *instructions,
                             struct code_visitor visitor)
{
    CLEANUP(function_counts_deinit) struct function_counts function = {0};
    ARRAY_FOR_EACH (instruction, *instructions)
        ARRAY_PUSH(function.instructions, (struct execution_instruction_count){.address = instruction->address});
    AUTO_FREE struct statement_counts statements = statement_counts_compute(&function, walker->binary->index);
    ARRAY_FOR_EACH (statement, statements) {
        inline_index_lookup(walker->binary->index, statement->address, &walker->stack);
        struct inline_frame *frame = &walker->stack.items[statement->level];
        frame->line = statement->line;
        frame->discriminator = statement->discriminator;
        frame->file = frame->declared_file;
        frame->column = 0;
        visitor.visit_site(visitor.context,
                           &(struct code_site){.frames = frame, .frame_count = walker->stack.count - statement->level});
    }
}

/* Frees the instructions. */
static void visit_symbol(struct code_walker *walker, const struct decoded_symbol *decoded, struct code_visitor visitor)
{
    for (size_t i = 0; i < ARRAY_SIZE(decoded->parts) && get_part(decoded, i); i++) {
        AUTO_FREE struct instruction_list instructions = decoded->parts[i];
        if (!instructions.count)
            add_bytes(walker, get_part(decoded, i), &instructions);
        ARRAY_FOR_EACH (instruction, instructions) {
            struct code_site site = code_walker_locate(walker, get_part(decoded, i), instruction);
            visitor.visit_site(visitor.context, &site);
        }
        if (walker->dialect->counts_statements)
            visit_statements(walker, &instructions, visitor);
    }
    if (visitor.finish_symbol)
        visitor.finish_symbol(visitor.context, decoded->symbol);
}

/* Only one thread can read debug info, so another decodes the next batch of symbols meanwhile. */
struct walk_round {
    struct code_walker *walker;
    struct code_visitor visitor;
    struct decoded_symbol *symbols;
    size_t visited_count, decoded_count, next_count; /* The bounds of the two batches. */
};

static void run_round_step(void *context, size_t step)
{
    const struct walk_round *round = context;
    for (size_t i = round->visited_count; step == 0 && i < round->decoded_count; i++)
        visit_symbol(round->walker, &round->symbols[i], round->visitor);
    for (size_t i = round->decoded_count; step == 1 && i < round->next_count; i++)
        decode_symbol(round->walker, &round->symbols[i]);
}

static void visit_folded_functions(struct code_walker *walker, const struct code_symbols *symbols,
                                   struct code_visitor visitor)
{
    const struct binary *binary = walker->binary;
    AUTO_FREE struct folded_functions folded = {0};
    ARRAY_FOR_EACH (symbol, *symbols)
        folded_functions_add_candidates(&folded, &binary->symbols, *symbol);
    folded_functions_resolve(&folded, binary->index);
    ARRAY_FOR_EACH (function, folded) {
        folded_function_select(function, binary->index);
        struct decoded_symbol decoded = {.symbol = function->symbol};
        decode_symbol(walker, &decoded);
        visit_symbol(walker, &decoded, visitor);
    }
    inline_index_clear_selection(binary->index);
}

void code_walker_visit(struct code_walker *walker, const struct code_symbols *symbols, struct code_visitor visitor)
{
    AUTO_FREE struct decoded_symbol *decoded = xcalloc(symbols->count, sizeof(*decoded));
    for (struct walk_round round = {walker, visitor, .symbols = decoded}; round.visited_count < symbols->count;) {
        for (uint64_t size = 0; round.next_count < symbols->count && size < BATCH_BYTES; round.next_count++)
            size += (decoded[round.next_count].symbol = symbols->items[round.next_count])->size;
        parallel_for(2, 1, run_round_step, &round);
        round.visited_count = round.decoded_count;
        round.decoded_count = round.next_count;
    }
    visit_folded_functions(walker, symbols, visitor);
}
