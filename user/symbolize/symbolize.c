#include "symbolize/symbolize.h"

#include <sys/param.h>

#include "binary/function_index.h"
#include "recording/limits.h"
#include "recording/merge.h"

struct symbolized_location {
    uint64_t address;
    uint32_t location; /* An index into the recording. */
    uint32_t frame;    /* The innermost frame, or RECORDING_NONE. */
};

struct interned_frame {
    struct inline_frame source;
    uint32_t function, frame;
};

/* The tables have the recording's row types, and their indexes refer to each other. */
struct symbolizer {
    /* Keyed by pointer: lookups return the same pointers repeatedly, and hashing the text costs more. */
    struct hash_table strings;
    struct hash_table functions, frames;
    /* The last inline stack, outermost first. Adjacent addresses share most of their frames. */
    ARRAY(struct interned_frame) last_stack;
};

static void symbolizer_deinit(struct symbolizer *symbolizer)
{
    hash_table_deinit(&symbolizer->strings);
    hash_table_deinit(&symbolizer->functions);
    hash_table_deinit(&symbolizer->frames);
    free(symbolizer->last_stack.items);
}

static uint32_t intern_function(struct symbolizer *symbolizer, const struct inline_frame *source)
{
    struct recording_function function = {hash_table_intern(&symbolizer->strings, &source->name),
                                          hash_table_intern(&symbolizer->strings, &source->declared_file),
                                          source->declared_line};
    return hash_table_intern(&symbolizer->functions, &function);
}

static bool is_same_function(const struct inline_frame *left, const struct inline_frame *right)
{
    return left->name == right->name && left->declared_file == right->declared_file &&
           left->declared_line == right->declared_line;
}

/* Returns the innermost frame, or RECORDING_NONE if `stack` is empty. */
static uint32_t intern_inline_stack(struct symbolizer *symbolizer, const struct inline_stack *stack)
{
    uint32_t outer = RECORDING_NONE;
    for (size_t depth = 0; depth < stack->count; depth++) {
        const struct inline_frame *source = &stack->items[stack->count - 1 - depth];
        const struct interned_frame *last =
            depth < symbolizer->last_stack.count ? &symbolizer->last_stack.items[depth] : NULL;
        bool same_function = last && is_same_function(&last->source, source);
        if (!same_function || last->source.file != source->file || last->source.line != source->line) {
            uint32_t function = same_function ? last->function : intern_function(symbolizer, source);
            struct recording_frame frame = {outer, function, hash_table_intern(&symbolizer->strings, &source->file),
                                            source->line};
            symbolizer->last_stack.count = depth;
            ARRAY_PUSH(symbolizer->last_stack,
                       (struct interned_frame){*source, function, hash_table_intern(&symbolizer->frames, &frame)});
        }
        outer = symbolizer->last_stack.items[depth].frame;
    }
    return outer;
}

/* Whether `symbols` has the function at `location` that the running kernel named there. The module loader resizes
 * some sections, which moves those after them. */
static bool agrees_with_kernel(const struct recording *recording, const struct recording_location *location,
                               const struct symbols *symbols)
{
    struct recording_frame frame = recording_get_frame_or_unknown(recording, location->frame);
    if (frame.function == RECORDING_NONE)
        return true;
    const char *name = recording_get_string(recording, recording_get_function(recording, frame.function)->name);
    const struct symbol *symbol = symbols_find(symbols, location->address);
    size_t alias_count = 0;
    const struct symbol_alias *aliases = symbol ? symbols_find_aliases(symbols, symbol, &alias_count) : NULL;
    for (size_t i = 0; i < alias_count; i++)
        if (symbols_compare_source_names(aliases[i].name, name) == 0)
            return true;
    return symbol && symbols_compare_source_names(symbol->name, name) == 0;
}

/* Looks addresses up in `binary`, or in `perf_map` if `binary` is NULL. */
static void write_inline_stacks(const struct recording *recording, uint32_t binary_index,
                                const struct row_indexes *location_indexes, const struct binary *binary,
                                struct perf_map *perf_map, FILE *output)
{
    bool has_lines = recording_get_binary(recording, binary_index)->symbols == SYMBOLS_LINES;
    bool is_module = recording_get_binary(recording, binary_index)->kind == BINARY_KERNEL_MODULE;
    AUTO_ARRAY(struct symbolized_location, locations);
    ARRAY_FOR_EACH (location_index, *location_indexes) {
        const struct recording_location *location = recording_get_location(recording, *location_index);
        if ((!has_lines || location->frame == RECORDING_NONE) &&
            (!is_module || agrees_with_kernel(recording, location, &binary->symbols)))
            ARRAY_PUSH(locations, (struct symbolized_location){location->address, *location_index, RECORDING_NONE});
    }
    ARRAY_SORT(locations, compare_uint64);
    CLEANUP(symbolizer_deinit)
    struct symbolizer symbolizer = {.strings = HASH_TABLE_OF_KEYS(const char *),
                                    .functions = HASH_TABLE_OF_KEYS(struct recording_function),
                                    .frames = HASH_TABLE_OF_KEYS(struct recording_frame)};
    CLEANUP(function_index_deinit) struct function_index index;
    function_index_init(&index, binary, recording_get_binary_name(recording, binary_index));
    AUTO_FREE struct inline_stack stack = {0};
    ARRAY_FOR_EACH (location, locations) {
        stack.count = 0;
        const char *jit_name = binary ? NULL : perf_map_find(perf_map, location->address);
        if (binary)
            function_index_lookup(&index, location->address, &stack);
        else if (jit_name)
            ARRAY_PUSH(stack, (struct inline_frame){.name = jit_name, .file = "", .declared_file = ""});
        location->frame = intern_inline_stack(&symbolizer, &stack);
    }
    reply_write(output, &symbolizer.strings.count, sizeof(size_t));
    HASH_TABLE_FOR_EACH (const char *, string, symbolizer.strings)
        reply_write_string(output, *string);
    reply_write(output, symbolizer.functions.entries, symbolizer.functions.count * sizeof(struct recording_function));
    reply_write(output, symbolizer.frames.entries, symbolizer.frames.count * sizeof(struct recording_frame));
    reply_write(output, locations.items, locations.count * sizeof(*locations.items));
}

void symbolize_binary(const struct recording *recording, uint32_t binary_index,
                      const struct row_indexes *location_indexes, const struct binary *binary, FILE *output)
{
    write_inline_stacks(recording, binary_index, location_indexes, binary, NULL, output);
    /* If a .dwo file is missing, a later run must look the addresses up again. */
    bool is_complete = binary->dwarf && !inline_index_get_dwo_errors(binary->index)->count;
    reply_write(output, &(uint32_t){is_complete ? SYMBOLS_LINES : SYMBOLS_NAMES}, sizeof(uint32_t));
}

void symbolize_jit_code(const struct recording *recording, uint32_t binary_index,
                        const struct row_indexes *location_indexes, struct perf_map *perf_map, FILE *output)
{
    write_inline_stacks(recording, binary_index, location_indexes, NULL, perf_map, output);
    reply_write(output, &(uint32_t){SYMBOLS_NAMES}, sizeof(uint32_t));
}

/* For each entry of a reply's tables, its index in the recording. */
struct index_maps {
    ARRAY(uint32_t) strings, functions, frames;
};

static void index_maps_deinit(struct index_maps *maps)
{
    free(maps->strings.items);
    free(maps->functions.items);
    free(maps->frames.items);
}

/* Adds the strings, functions and frames of `reply` to `recording`. Returns false if one of them is invalid. */
static bool read_tables(struct recording *recording, struct reply *reply, struct index_maps *maps)
{
    size_t count;
    reply_read_value(reply, &count, sizeof(count));
    while (maps->strings.count < count && !reply->is_malformed)
        ARRAY_PUSH(maps->strings, recording_intern(recording, reply_read_string(reply)));
    const uint32_t *strings = maps->strings.items;
    for (const struct recording_function *row = reply_read_array(reply, sizeof(*row), &count); count; count--, row++) {
        if (row->name >= maps->strings.count || row->file >= maps->strings.count)
            return false;
        struct recording_function function = {strings[row->name], strings[row->file], row->line};
        ARRAY_PUSH(maps->functions, hash_table_intern(&recording->functions, &function));
    }
    AUTO_ARRAY(uint32_t, depths);
    for (const struct recording_frame *row = reply_read_array(reply, sizeof(*row), &count); count; count--, row++) {
        if (row->function >= maps->functions.count || row->file >= maps->strings.count)
            return false;
        struct recording_frame frame = {RECORDING_NONE, maps->functions.items[row->function], strings[row->file],
                                        row->line};
        /* Not `is_inlined ? depths[outer] + 1 : 1`, which GCC 14.2 miscompiles to an unconditional load. */
        uint32_t depth = 1;
        if (row->outer != RECORDING_NONE) {
            if (row->outer >= depths.count || depths.items[row->outer] == RECORDING_INLINE_LIMIT)
                return false;
            depth += depths.items[row->outer];
            frame.outer = maps->frames.items[row->outer];
        }
        ARRAY_PUSH(depths, depth);
        ARRAY_PUSH(maps->frames, hash_table_intern(&recording->frames, &frame));
    }
    return true;
}

struct error *symbolize_apply_reply(struct recording *recording, uint32_t binary_index, struct reply *reply)
{
    CLEANUP(index_maps_deinit) struct index_maps maps = {0};
    TRY(reply_check(reply, read_tables(recording, reply, &maps)));
    struct recording_binary *binary = recording_get_binary(recording, binary_index);
    size_t count;
    for (const struct symbolized_location *row = reply_read_array(reply, sizeof(*row), &count); count; count--, row++) {
        if (row->frame == RECORDING_NONE)
            continue;
        if (row->frame >= maps.frames.count || row->location >= recording->locations.count ||
            recording_get_location(recording, row->location)->binary != binary_index)
            return reply_check(reply, false);
        uint32_t *frame = &recording_get_location(recording, row->location)->frame;
        /* A JIT compiler reuses addresses, so the latest read of its perf map has the current names. */
        if (binary->kind == BINARY_ANONYMOUS ||
            recording_prefers_frame(recording, maps.frames.items[row->frame], *frame))
            *frame = maps.frames.items[row->frame];
    }
    uint32_t detail;
    reply_read_value(reply, &detail, sizeof(detail));
    TRY(reply_check(reply, detail <= SYMBOLS_LINES));
    binary->symbols = MAX(binary->symbols, detail);
    return NULL;
}
