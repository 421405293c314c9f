#include "pgo/match/source_mapper.h"

#include "pgo/match/code_walker.h"
#include "pgo/match/gcc_reader.h"
#include "pgo/source_name.h"
#include "util/text/text.h"

/* Values beside the indexes of the profile's names. */
#define NAME_NONE UINT32_MAX
#define NAME_UNPROFILED (UINT32_MAX - 1)
#define NAME_INDIRECT (UINT32_MAX - 2)

struct resolved_name {
    const char *linkage_name;

    uint32_t name;
};

/* Adjacent instructions mostly share their outer frames, which then add nothing to the map. */
struct mapped_frame {
    const char *linkage_name;
    uint32_t name, callee;
    uint32_t declared_line, line, discriminator;
};

struct source_mapper {
    struct source_map *map;
    const struct parsed_profile *profile;
    struct profile_dialect dialect; /* Unused for Go, which looks up linkage names as they are. */
    struct hash_table resolved_names, entries;
    ARRAY(struct mapped_frame) previous_frames; /* Outermost first. */
};

/* Returns the index of `linkage_name` in the profile's names, or NAME_UNPROFILED. */
static uint32_t resolve_name(struct source_mapper *mapper, const char *linkage_name)
{
    size_t old_count = mapper->resolved_names.count;
    struct resolved_name *resolved = hash_table_upsert(&mapper->resolved_names, &linkage_name);
    if (mapper->resolved_names.count == old_count)
        return resolved->name;
    AUTO_FREE char *name = mapper->profile->header.format == PARSED_PPROF
                               ? text_make_printable(linkage_name)
                               : source_name_normalize(linkage_name, &mapper->dialect);
    resolved->name = string_table_find(&mapper->profile->names, name);
    if (resolved->name != HASH_TABLE_NONE)
        return resolved->name;
    if (!strchr(linkage_name, '@'))
        string_table_intern(&mapper->map->unprofiled_names, name);
    return resolved->name = NAME_UNPROFILED;
}

static void add_frame(struct source_mapper *mapper, struct mapped_frame frame)
{
    if (frame.name == NAME_UNPROFILED)
        return;
    enum source_map_availability *availability = &mapper->map->availability.items[frame.name];
    if (*availability != FUNCTION_WITH_DEBUG_INFO)
        *availability = frame.declared_line ? FUNCTION_WITH_DEBUG_INFO : FUNCTION_WITHOUT_DEBUG_INFO;
    if (!frame.declared_line || !frame.line)
        return;
    struct source_map_entry entry = {FEATURE_DISCRIMINATOR(frame.discriminator), frame.name,
                                     (frame.line - frame.declared_line) & UINT16_MAX};
    size_t old_count = mapper->entries.count;
    if (hash_table_intern(&mapper->entries, &entry) == old_count)
        hash_table_intern(&mapper->entries, &(struct source_map_entry){FEATURE_LINE, entry.function, entry.offset});
    if (frame.callee == NAME_NONE)
        return;
    if (frame.callee == NAME_INDIRECT)
        entry.feature = FEATURE_INDIRECT_CALL;
    else
        entry.feature = frame.callee == NAME_UNPROFILED ? FEATURE_UNPROFILED_CALL : FEATURE_CALL(frame.callee);
    hash_table_intern(&mapper->entries, &entry);
}

static void add_site(void *context, const struct code_site *site)
{
    struct source_mapper *mapper = context;
    uint32_t callee = code_site_is_indirect_call(site) ? NAME_INDIRECT : NAME_NONE;
    if (site->callee)
        callee = resolve_name(mapper, site->callee);
    while (mapper->previous_frames.count < site->frame_count)
        ARRAY_PUSH(mapper->previous_frames, (struct mapped_frame){0});
    for (size_t level = 0; level < site->frame_count; level++) {
        const struct inline_frame *source = &site->frames[level];
        struct mapped_frame *previous = &mapper->previous_frames.items[site->frame_count - 1 - level];
        bool has_same_name = previous->linkage_name == source->name;
        if (!has_same_name || previous->callee != callee || previous->declared_line != source->declared_line ||
            previous->line != source->line || previous->discriminator != source->discriminator.base) {
            uint32_t name = has_same_name ? previous->name : resolve_name(mapper, source->name);
            *previous = (struct mapped_frame){source->name,          name,         callee,
                                              source->declared_line, source->line, source->discriminator.base};
            add_frame(mapper, *previous);
        }
        callee = previous->name;
    }
}

/* A function keeps its descriptor even if it has no code left. */
static void add_descriptors(struct source_mapper *mapper, const struct probe_table *probes)
{
    HASH_TABLE_FOR_EACH (struct probe_descriptor, descriptor, probes->descriptors) {
        uint32_t name = resolve_name(mapper, descriptor->name);
        if (name == NAME_UNPROFILED)
            continue;
        mapper->map->availability.items[name] = FUNCTION_WITH_PROBES;
        hash_table_intern(&mapper->entries,
                          &(struct source_map_entry){FEATURE_CHECKSUM(descriptor->checksum), name, 0});
    }
}

void source_mapper_map_binary(struct source_map *map, const struct binary *binary, const struct parsed_profile *profile)
{
    source_map_init(map, profile->names.count);
    struct source_mapper mapper = {map, profile, profile_dialect_llvm, HASH_TABLE_OF(struct resolved_name, name),
                                   .entries = HASH_TABLE_OF_KEYS(struct source_map_entry)};
    if (profile->header.format == PARSED_GCC)
        mapper.dialect = gcc_reader_get_dialect(profile->header.gcov_version);
    AUTO_FREE struct code_symbols symbols = {0};
    ARRAY_FOR_EACH (symbol, binary->symbols)
        if (!symbol->hot && !symbol_is_plt_stub(symbol) &&
            !(profile->header.has_probes && probe_table_covers(&binary->probes, symbol)))
            ARRAY_PUSH(symbols, symbol);
    CLEANUP(code_walker_deinit) struct code_walker walker;
    code_walker_init(&walker, binary, &mapper.dialect);
    walker.resolves_all_callees = true;
    code_walker_visit(&walker, &symbols, (struct code_visitor){&mapper, .visit_site = add_site});
    if (profile->header.has_probes)
        add_descriptors(&mapper, &binary->probes);
    map->entries.count = map->entries.capacity = mapper.entries.count;
    map->entries.items = TAKE(mapper.entries.entries);
    hash_table_deinit(&mapper.entries);
    hash_table_deinit(&mapper.resolved_names);
    free(mapper.previous_frames.items);
}
