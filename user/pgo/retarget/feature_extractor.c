#include "pgo/retarget/feature_extractor.h"

#include "pgo/retarget/probe_features.h"

/* Adjacent instructions mostly share their inline stack, whose rows then exist already. */
struct indexed_frame {
    struct inline_frame frame;
    uint32_t function, callee;
};

struct feature_extractor {
    struct feature_index *index;
    uint32_t binary;
    const struct symbols *symbols;
    struct source_names names;
    ARRAY(struct indexed_frame) frames; /* Of the previous instruction, outermost first. */
    ARRAY(uint32_t) sizes;              /* For each function, its instructions in the current symbol. */
    ARRAY(uint32_t) seen_functions;     /* Those whose size is not 0. */
};

static void add_row(struct feature_extractor *extractor, uint32_t function, const struct inline_frame *frame,
                    enum feature_kind kind, uint32_t value)
{
    struct source_location location = source_location_from_frame(frame, extractor->names.dialect);
    if (frame->line && frame->declared_line)
        ARRAY_PUSH(feature_index_get_function(extractor->index, function)->rows,
                   feature_row_create(location, feature_create(kind, value)));
}

static uint32_t add_function(struct feature_extractor *extractor, const struct inline_frame *frame)
{
    return feature_index_add_function(extractor->index, source_names_intern(&extractor->names, frame->name),
                                      frame->declared_line, extractor->binary, frame->declared_file);
}

static void add_location(struct feature_extractor *extractor, uint32_t function, const struct inline_frame *frame)
{
    add_row(extractor, function, frame, frame->column ? FEATURE_KIND_COLUMN : FEATURE_KIND_DISCRIMINATOR,
            frame->column);
    if (frame->file != frame->declared_file && strcmp(frame->file, frame->declared_file) != 0)
        add_row(extractor, function, frame, FEATURE_KIND_FILE,
                string_table_intern(&extractor->index->strings, frame->file));
}

static void count_instruction(struct feature_extractor *extractor, uint32_t function)
{
    while (extractor->sizes.count <= function)
        ARRAY_PUSH(extractor->sizes, 0);
    if (!extractor->sizes.items[function]++)
        ARRAY_PUSH(extractor->seen_functions, function);
}

/* Adds the frame at `depth` from the outermost, which calls `callee` or SOURCE_NONE. Returns its function. */
static uint32_t add_frame(struct feature_extractor *extractor, const struct inline_frame *frame, size_t depth,
                          uint32_t callee)
{
    while (extractor->frames.count <= depth)
        ARRAY_PUSH(extractor->frames, (struct indexed_frame){0});
    struct indexed_frame *cached = &extractor->frames.items[depth];
    bool is_same_function = cached->frame.name == frame->name && cached->frame.declared_file == frame->declared_file &&
                            cached->frame.declared_line == frame->declared_line;
    bool is_same_location = is_same_function && cached->frame.line == frame->line &&
                            cached->frame.column == frame->column &&
                            cached->frame.discriminator.base == frame->discriminator.base;
    uint32_t function = is_same_function ? cached->function : add_function(extractor, frame);
    if (!is_same_location)
        add_location(extractor, function, frame);
    if (callee != SOURCE_NONE && (!is_same_location || callee != cached->callee))
        add_row(extractor, function, frame, FEATURE_KIND_CALLEE, callee);
    *cached = (struct indexed_frame){*frame, function, callee};
    return function;
}

static void add_site(void *context, const struct code_site *site)
{
    struct feature_extractor *extractor = context;
    if (!code_site_is_declared(site) || (site->instruction && site->instruction->kind == INSTRUCTION_NOP))
        return;
    uint32_t callee = feature_extractor_get_callee(&extractor->names, site);
    for (size_t level = 0; level < site->frame_count; level++) {
        uint32_t function = add_frame(extractor, &site->frames[level], site->frame_count - 1 - level, callee);
        callee = feature_index_get_function(extractor->index, function)->name;
        count_instruction(extractor, function);
        if (!level && site->instruction && site->instruction->signature)
            add_row(extractor, function, site->frames, FEATURE_KIND_OPERATION, site->instruction->signature);
    }
}

/* A function's own symbol is its main one: every inline instance may lack some paths. */
static void update_main_symbols(void *context, const struct symbol *symbol)
{
    struct feature_extractor *extractor = context;
    ARRAY_FOR_EACH (seen, extractor->seen_functions) {
        struct indexed_function *function = feature_index_get_function(extractor->index, *seen);
        bool is_outermost = *seen == extractor->frames.items[0].function;
        uint32_t size = extractor->sizes.items[*seen] | (is_outermost ? UINT32_C(1) << 31 : 0);
        if (size > function->main_symbol_size) {
            function->main_symbol_size = size;
            function->main_symbol = symbol - extractor->symbols->items;
        }
        extractor->sizes.items[*seen] = 0;
    }
    extractor->seen_functions.count = 0;
}

static void add_symbols(struct feature_index *index, const struct binary *binary, uint32_t binary_index,
                        const struct profile_dialect *dialect, const struct code_symbols *symbols)
{
    if (dialect->has_probes) {
        probe_features_add_symbols(index, binary, binary_index, dialect, symbols);
        return;
    }
    struct feature_extractor extractor = {index, binary_index, .symbols = &binary->symbols};
    source_names_init(&extractor.names, &index->strings, dialect);
    CLEANUP(code_walker_deinit) struct code_walker walker;
    code_walker_init(&walker, binary, dialect);
    code_walker_visit(&walker, symbols, (struct code_visitor){&extractor, add_site, update_main_symbols});
    source_names_deinit(&extractor.names);
    free(extractor.frames.items);
    free(extractor.sizes.items);
    free(extractor.seen_functions.items);
}

uint32_t feature_extractor_get_callee(struct source_names *names, const struct code_site *site)
{
    if (site->callee)
        return source_names_intern(names, site->callee);
    return code_site_is_indirect_call(site) ? FEATURE_INDIRECT_CALLEE : SOURCE_NONE;
}

static const char *add_name(struct feature_index *index, const char *name, const struct profile_dialect *dialect)
{
    AUTO_FREE char *normalized = source_name_normalize(name, dialect);
    uint32_t string = string_table_intern(&index->symbols, normalized);
    return index->symbols.items[string];
}

/* Adds the names of all functions, and returns the symbols that have a name that `filter` accepts. */
static struct code_symbols add_names(struct feature_index *index, const struct binary *binary,
                                     const struct profile_dialect *dialect, feature_extractor_filter *filter,
                                     void *context)
{
    const struct symbols *symbols = &binary->symbols;
    for (size_t i = 0; dialect->has_probes && i < binary->probes.names.count; i++)
        add_name(index, binary->probes.names.items[i], dialect);
    struct code_symbols accepted = {0};
    size_t alias = 0;
    ARRAY_FOR_EACH (symbol, *symbols) {
        if (symbol->hot || symbol_is_plt_stub(symbol))
            continue;
        const char *name = add_name(index, symbol->name, dialect);
        bool is_accepted = filter && filter(context, name);
        for (; alias < symbols->aliases.count && symbols->aliases.items[alias].address <= symbol->address; alias++) {
            name = add_name(index, symbols->aliases.items[alias].name, dialect);
            is_accepted |= filter && filter(context, name);
        }
        if (is_accepted)
            ARRAY_PUSH(accepted, symbol);
    }
    return accepted;
}

void feature_extractor_add_symbols(struct feature_index *index, const struct binary *binary,
                                   const struct profile_dialect *dialect, const struct code_symbols *symbols)
{
    if (!index->symbols.count)
        free(add_names(index, binary, dialect, NULL, NULL).items);
    add_symbols(index, binary, 0, dialect, symbols);
}

void feature_extractor_add_filtered(struct feature_index *index, const struct binary *binary, uint32_t binary_index,
                                    const struct profile_dialect *dialect, feature_extractor_filter *filter,
                                    void *context)
{
    AUTO_FREE struct code_symbols symbols = add_names(index, binary, dialect, filter, context);
    add_symbols(index, binary, binary_index, dialect, &symbols);
}
