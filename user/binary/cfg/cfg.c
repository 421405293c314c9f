#include "binary/cfg/cfg.h"

#include "binary/cfg/jump_tables.h"

struct cfg_builder {
    struct cfg *cfg;
    const struct cfg_source *source;
    struct jump_tables tables;
    uint32_t first_dispatch;      /* The dispatch node of the first jump table. */
    uint32_t unresolved_dispatch; /* For unresolved jumps; CFG_OUTSIDE_BLOCK until one is found. */
    bool *is_patched_nop;         /* For each instruction; NULL for user code. */
};

uint32_t cfg_find_instruction(const struct cfg *cfg, uint64_t address)
{
    const struct instruction *found = instruction_list_find(&cfg->instructions, address);
    return found ? (uint32_t)(found - cfg->instructions.items) : CFG_NONE;
}

uint32_t cfg_find_block(const struct cfg *cfg, uint64_t address)
{
    uint32_t index = cfg_find_instruction(cfg, address);
    return index == CFG_NONE ? CFG_OUTSIDE_BLOCK : cfg->block_of[index];
}

static bool is_noreturn(const struct symbol *callee)
{
    static const char *const names[] = {
        "_Unwind_Resume", "__assert_fail", "__cxa_rethrow", "__cxa_throw", "__longjmp_chk", "__stack_chk_fail", "_exit",
        "_longjmp",       "abort",         "exit",          "longjmp",     "pthread_exit",  "siglongjmp",
    };
    if (!callee)
        return false;
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        size_t length = strlen(names[i]);
        if (callee->name[0] == names[i][0] && strncmp(callee->name, names[i], length) == 0 &&
            (!callee->name[length] || callee->name[length] == '@'))
            return true;
    }
    return false;
}

static bool falls_through(const struct cfg_builder *builder, uint32_t index)
{
    const struct instruction_list *list = &builder->cfg->instructions;
    const struct instruction *instruction = &list->items[index];
    if (index + 1 == list->count || instruction[1].address != instruction->address + instruction->size)
        return false;
    if (instruction->kind == INSTRUCTION_CALL)
        return !is_noreturn(symbols_find(builder->source->symbols, instruction->target));
    return instruction_can_fall_through(instruction);
}

/* Returns, for each instruction, whether it is the `entry` or a jump target. The caller frees the array. */
static bool *find_labels(const struct cfg_builder *builder, uint64_t entry)
{
    const struct cfg *cfg = builder->cfg;
    bool *labels = xcalloc(cfg->instructions.count, sizeof(*labels));
    labels[cfg_find_instruction(cfg, entry)] = true;
    ARRAY_FOR_EACH (target, builder->tables.targets)
        labels[*target] = true;
    ARRAY_FOR_EACH (instruction, cfg->instructions) {
        if (instruction->kind != INSTRUCTION_JUMP && instruction->kind != INSTRUCTION_CONDITIONAL_JUMP)
            continue;
        uint32_t target = cfg_find_instruction(cfg, instruction->target);
        if (target != CFG_NONE)
            labels[target] = true;
    }
    return labels;
}

static uint32_t add_block(struct cfg *cfg, uint32_t first)
{
    ARRAY_PUSH(cfg->blocks, (struct cfg_block){.first = first});
    return cfg->blocks.count - 1;
}

static void split_into_blocks(struct cfg_builder *builder, uint64_t entry)
{
    struct cfg *cfg = builder->cfg;
    AUTO_FREE bool *labels = find_labels(builder, entry);
    cfg->block_of = xcalloc(cfg->instructions.count, sizeof(*cfg->block_of));
    add_block(cfg, 0);
    bool reached = false, after_jump = false;
    for (uint32_t i = 0; i < cfg->instructions.count; i++) {
        enum instruction_kind kind = cfg->instructions.items[i].kind;
        if (!reached && !labels[i] && (kind == INSTRUCTION_NOP || kind == INSTRUCTION_TRAP))
            continue;
        if (!reached || labels[i] || after_jump)
            add_block(cfg, i);
        cfg->block_of[i] = cfg->blocks.count - 1;
        cfg->blocks.items[cfg->block_of[i]].count++;
        reached = falls_through(builder, i);
        after_jump = kind == INSTRUCTION_CONDITIONAL_JUMP;
    }
}

static void add_edge(struct cfg *cfg, uint32_t from, uint32_t to, enum cfg_edge_kind kind)
{
    ARRAY_PUSH(cfg->edges, (struct cfg_edge){from, to, kind});
}

static void add_table_dispatch_nodes(struct cfg_builder *builder)
{
    struct cfg *cfg = builder->cfg;
    builder->first_dispatch = cfg->blocks.count;
    ARRAY_FOR_EACH (table, builder->tables.tables) {
        uint32_t dispatch = add_block(cfg, 0);
        for (size_t i = table->first; i < table->first + table->count; i++)
            add_edge(cfg, dispatch, cfg->block_of[builder->tables.targets.items[i]], CFG_EDGE_TAKEN);
    }
}

/* Returns the dispatch node for the indirect jump that ends `block`: that of the last jump table that the block
 * references. If there is none, the jump is unresolved, and may use any table or be a tail call. */
static uint32_t get_dispatch_node(struct cfg_builder *builder, struct cfg_block block)
{
    struct cfg *cfg = builder->cfg;
    for (uint32_t i = block.first + block.count; i-- > block.first;) {
        const struct jump_table *table = jump_tables_find(&builder->tables, cfg->instructions.items[i].target);
        if (table)
            return builder->first_dispatch + (table - builder->tables.tables.items);
    }
    if (builder->unresolved_dispatch == CFG_OUTSIDE_BLOCK) {
        builder->unresolved_dispatch = add_block(cfg, 0);
        add_edge(cfg, builder->unresolved_dispatch, CFG_OUTSIDE_BLOCK, CFG_EDGE_TAKEN);
        for (uint32_t dispatch = builder->first_dispatch; dispatch < builder->unresolved_dispatch; dispatch++)
            add_edge(cfg, builder->unresolved_dispatch, dispatch, CFG_EDGE_TAKEN);
    }
    return builder->unresolved_dispatch;
}

static void add_edges_of_block(struct cfg_builder *builder, uint32_t index)
{
    struct cfg *cfg = builder->cfg;
    struct cfg_block block = cfg->blocks.items[index];
    uint32_t last = block.first + block.count - 1, taken = CFG_NONE;
    const struct instruction *instruction = &cfg->instructions.items[last];
    if (instruction->kind == INSTRUCTION_JUMP || instruction->kind == INSTRUCTION_CONDITIONAL_JUMP)
        taken = cfg_find_block(cfg, instruction->target);
    else if (instruction->kind == INSTRUCTION_INDIRECT_JUMP)
        taken = get_dispatch_node(builder, block);
    else if (instruction->kind == INSTRUCTION_RETURN)
        taken = CFG_OUTSIDE_BLOCK;

    bool continues = falls_through(builder, last);
    /* Most static keys keep their initial state. */
    bool is_rarely_taken = builder->is_patched_nop && builder->is_patched_nop[last];
    if (continues)
        add_edge(cfg, index, index + 1, CFG_EDGE_FALLTHROUGH);
    if (taken != CFG_NONE && !(continues && taken == index + 1))
        add_edge(cfg, index, taken, is_rarely_taken ? CFG_EDGE_RARE : CFG_EDGE_TAKEN);
    if (taken == CFG_NONE && !continues)
        add_edge(cfg, index, CFG_OUTSIDE_BLOCK, CFG_EDGE_RARE);
}

/* A depth-first search of the CFG, forward or backward. */
struct cfg_search {
    uint32_t *first_edge, *next_edge; /* For each block, a linked list. */
    uint32_t *stack;
    bool *visited;
    bool backward;
};

static void search_init(struct cfg_search *search, const struct cfg *cfg, bool backward)
{
    *search = (struct cfg_search){
        .first_edge = xmalloc(cfg->blocks.count * sizeof(uint32_t)),
        .next_edge = xmalloc(cfg->edges.count * sizeof(uint32_t)),
        .stack = xmalloc(cfg->blocks.count * sizeof(uint32_t)),
        .visited = xcalloc(cfg->blocks.count, sizeof(bool)),
        .backward = backward,
    };
    memset(search->first_edge, 0xff, cfg->blocks.count * sizeof(uint32_t));
    for (uint32_t i = 0; i < cfg->edges.count; i++) {
        uint32_t block = backward ? cfg->edges.items[i].to : cfg->edges.items[i].from;
        search->next_edge[i] = search->first_edge[block];
        search->first_edge[block] = i;
    }
}

static void search_deinit(struct cfg_search *search)
{
    free(search->first_edge);
    free(search->next_edge);
    free(search->stack);
    free(search->visited);
}

static void search_from(struct cfg_search *search, const struct cfg *cfg, uint32_t start)
{
    size_t count = 0;
    search->visited[start] = true;
    search->stack[count++] = start;
    while (count) {
        uint32_t block = search->stack[--count];
        for (uint32_t i = search->first_edge[block]; i != CFG_NONE; i = search->next_edge[i]) {
            uint32_t other = search->backward ? cfg->edges.items[i].from : cfg->edges.items[i].to;
            if (!search->visited[other])
                search->stack[count++] = other;
            search->visited[other] = true;
        }
    }
}

/* Adds edges to unreachable blocks: from the unresolved indirect jumps if any, otherwise as to landing pads. */
static void connect_unreachable_blocks(struct cfg_builder *builder)
{
    struct cfg *cfg = builder->cfg;
    CLEANUP(search_deinit) struct cfg_search search;
    search_init(&search, cfg, false);
    search_from(&search, cfg, CFG_OUTSIDE_BLOCK);
    AUTO_FREE bool *has_predecessor = xcalloc(cfg->blocks.count, sizeof(*has_predecessor));
    ARRAY_FOR_EACH (edge, cfg->edges)
        has_predecessor[edge->to] = true;
    /* Blocks without predecessors come first, because most other unreachable blocks are reachable from them. */
    for (int pass = 0; pass < 2; pass++)
        for (uint32_t block = 0; block < cfg->blocks.count; block++) {
            if (search.visited[block] || (pass == 0 && has_predecessor[block]))
                continue;
            uint32_t from =
                search.visited[builder->unresolved_dispatch] ? builder->unresolved_dispatch : CFG_OUTSIDE_BLOCK;
            add_edge(cfg, from, block, from == CFG_OUTSIDE_BLOCK ? CFG_EDGE_RARE : CFG_EDGE_TAKEN);
            search_from(&search, cfg, block);
        }
}

static void connect_infinite_loops(struct cfg *cfg)
{
    CLEANUP(search_deinit) struct cfg_search search;
    search_init(&search, cfg, true);
    search_from(&search, cfg, CFG_OUTSIDE_BLOCK);
    for (uint32_t block = cfg->blocks.count; block-- > 0;)
        if (!search.visited[block]) {
            add_edge(cfg, block, CFG_OUTSIDE_BLOCK, CFG_EDGE_RARE);
            search_from(&search, cfg, block);
        }
}

static int compare_edges(const void *left_edge, const void *right_edge)
{
    const struct cfg_edge *left = left_edge, *right = right_edge;
    return left->from != right->from ? COMPARE(left->from, right->from) : COMPARE(left->to, right->to);
}

/* Sorts the edges, except CFG_ENTRY_EDGE, and sets each block's edge range. */
static void index_edges(struct cfg *cfg)
{
    qsort(cfg->edges.items + 1, cfg->edges.count - 1, sizeof(struct cfg_edge), compare_edges);
    for (uint32_t i = cfg->edges.count; i-- > 0;) {
        struct cfg_block *block = &cfg->blocks.items[cfg->edges.items[i].from];
        block->first_edge = i;
        block->edge_count++;
    }
}

/* Returns, for each instruction, whether it was a NOP and is now a branch. The caller frees the array. */
static bool *patch_instructions(struct instruction_list *list, const struct patched_text *kernel)
{
    bool *is_patched_nop = xcalloc(list->count, sizeof(*is_patched_nop));
    for (size_t i = 0; i < list->count; i++) {
        bool was_nop = list->items[i].kind == INSTRUCTION_NOP;
        patched_text_patch_instruction(kernel, &list->items[i]);
        is_patched_nop[i] = was_nop && instruction_is_branch(&list->items[i]);
    }
    return is_patched_nop;
}

bool cfg_init(struct cfg *cfg, const struct cfg_source *source, const struct symbol *function)
{
    *cfg = (struct cfg){0};
    if (!function->size || function_is_too_large(function) ||
        !elf_file_get_code(source->file, function->address, function->size))
        return false;
    bool cold_first = function->cold && function->cold->address < function->address;
    const struct symbol *parts[] = {cold_first ? function->cold : function, cold_first ? function : function->cold};
    for (size_t i = 0; i < ARRAY_SIZE(parts) && parts[i]; i++)
        instruction_set_decode(source->set, source->file, source->symbols, parts[i], &cfg->instructions);
    AUTO_FREE bool *is_patched_nop = source->kernel ? patch_instructions(&cfg->instructions, source->kernel) : NULL;

    struct cfg_builder builder = {.cfg = cfg, .source = source, .is_patched_nop = is_patched_nop};
    jump_tables_init(&builder.tables, source->file, source->set, &cfg->instructions, function->address);
    split_into_blocks(&builder, function->address);
    add_edge(cfg, CFG_OUTSIDE_BLOCK, cfg_find_block(cfg, function->address), CFG_EDGE_TAKEN);
    add_table_dispatch_nodes(&builder);
    for (uint32_t block = 1; block < builder.first_dispatch; block++)
        add_edges_of_block(&builder, block);
    connect_unreachable_blocks(&builder);
    connect_infinite_loops(cfg);
    index_edges(cfg);
    jump_tables_deinit(&builder.tables);
    return true;
}

void cfg_deinit(struct cfg *cfg)
{
    free(cfg->instructions.items);
    free(cfg->block_of);
    free(cfg->blocks.items);
    free(cfg->edges.items);
}

uint32_t cfg_find_edge(const struct cfg *cfg, uint32_t from, uint32_t to)
{
    const struct cfg_block *block = &cfg->blocks.items[from];
    struct cfg_edge key = {.from = from, .to = to};
    const struct cfg_edge *found =
        bsearch(&key, cfg->edges.items + block->first_edge, block->edge_count, sizeof(key), compare_edges);
    return found ? (uint32_t)(found - cfg->edges.items) : CFG_NONE;
}

bool *cfg_find_reachable(const struct cfg *cfg, const bool *starts, bool backward)
{
    CLEANUP(search_deinit) struct cfg_search search;
    search_init(&search, cfg, backward);
    search.visited[CFG_OUTSIDE_BLOCK] = true;
    ARRAY_FOR_EACH (edge, cfg->edges) {
        uint32_t start = backward ? edge->to : edge->from, next = backward ? edge->from : edge->to;
        if (starts[start] && !search.visited[next])
            search_from(&search, cfg, next);
    }
    search.visited[CFG_OUTSIDE_BLOCK] = false;
    return TAKE(search.visited);
}
