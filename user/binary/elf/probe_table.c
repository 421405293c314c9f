#include "binary/elf/probe_table.h"

#include <sys/param.h>

#include "util/container/byte_reader.h"
#include "util/container/range_map.h"

#if __has_include(<libiberty/md5.h>)
#include <libiberty/md5.h>
#else
void *md5_buffer(const char *buffer, size_t size, void *digest); /* Red Hat has the function, but not its header. */
#endif

enum {
    TYPE_MASK = 0x0f,
    FLAG_SENTINEL = 0x20,
    FLAG_DISCRIMINATOR = 0x40,
    FLAG_DELTA = 0x80,
    MAX_INLINE_DEPTH = 1000, /* Bounds the recursion here and in the profile writers. */
};

/* The state and the results of decoding one top-level function. */
struct body_decoder {
    const struct probe_table *table;
    struct byte_reader reader;
    struct probe_tree *tree; /* NULL to skip the probes. */
    uint64_t address;        /* Of the previous probe. */
    uint64_t max_address;
    uint64_t function_guid;
    uint64_t symbol_guid;      /* Differs from `function_guid` in a clone or a cold part. */
    bool has_absolute_address; /* Before release 16, clang emits addresses instead of offsets from a symbol. */
};

/* A symbol name, or a body that is waiting for the symbol of that name. */
struct guid_entry {
    uint64_t symbol_guid, function_guid;
    uint64_t position; /* The index of the symbol, or the offset of the body. */
    uint64_t extent;   /* Of a body: the largest offset of a probe from the symbol. */
};

struct guid_entries {
    struct guid_entry *items;
    size_t count, capacity;
};

/* A GUID is the first half of the name's MD5 digest. */
static uint64_t compute_guid(const char *name)
{
    uint32_t digest[4];
    md5_buffer(name, strlen(name), digest);
    struct byte_reader reader = {(uint8_t *)digest, .end = (uint8_t *)digest + sizeof(digest)};
    return byte_reader_read_number(&reader, sizeof(uint64_t));
}

static struct byte_reader create_reader(struct bytes section, size_t offset)
{
    return (struct byte_reader){(const uint8_t *)section.data + offset,
                                .end = (const uint8_t *)section.data + section.size};
}

static const struct probe_descriptor *find_descriptor(const struct probe_table *table, uint64_t guid)
{
    uint32_t index = hash_table_find(&table->descriptors, &guid);
    return index == HASH_TABLE_NONE ? NULL : hash_table_at(&table->descriptors, index);
}

const struct probe_descriptor *probe_table_find_descriptor(const struct probe_table *table, const char *name)
{
    return table->descriptors.count ? find_descriptor(table, compute_guid(name)) : NULL;
}

static struct error *read_descriptors(struct probe_table *table, struct bytes section)
{
    for (struct byte_reader reader = create_reader(section, 0); !byte_reader_is_done(&reader);) {
        size_t offset = reader.next - (const uint8_t *)section.data;
        uint64_t guid = byte_reader_read_number(&reader, sizeof(guid));
        uint64_t checksum = byte_reader_read_number(&reader, sizeof(checksum));
        uint64_t length = byte_reader_read_unsigned(&reader);
        struct byte_reader name = byte_reader_take(&reader, length);
        if (!length || !checksum || (uint64_t)(name.end - name.next) != length)
            return error_create("the section .pseudo_probe_desc is corrupt at offset %zu", offset);
        struct probe_descriptor *descriptor = hash_table_upsert(&table->descriptors, &guid);
        if (descriptor->name)
            continue;
        AUTO_FREE char *terminated = xstrndup((const char *)name.next, length);
        uint32_t name_index = string_table_intern(&table->names, terminated);
        *descriptor = (struct probe_descriptor){guid, checksum, table->names.items[name_index]};
    }
    return NULL;
}

/* Returns false if the probe is corrupt. `node` is PROBE_NODE_NONE to skip it. */
static bool decode_probe(struct body_decoder *decoder, uint32_t node)
{
    struct byte_reader *reader = &decoder->reader;
    uint64_t index = byte_reader_read_unsigned(reader);
    uint8_t flags = byte_reader_read_byte(reader);
    if (byte_reader_is_done(reader) || (flags & TYPE_MASK) > PROBE_DIRECT_CALL || index > UINT32_MAX)
        return false;
    uint64_t value =
        flags & FLAG_DELTA ? byte_reader_read_leb128(reader, true) : byte_reader_read_number(reader, sizeof(value));
    uint32_t discriminator = flags & FLAG_DISCRIMINATOR ? byte_reader_read_unsigned(reader) : 0;
    if (flags & FLAG_SENTINEL) {
        decoder->symbol_guid = value;
        return true;
    }
    decoder->has_absolute_address |= !(flags & FLAG_DELTA);
    decoder->address = flags & FLAG_DELTA ? decoder->address + value : value;
    decoder->max_address = MAX(decoder->max_address, decoder->address);
    /* A profile cannot hold a larger index. */
    if (node != PROBE_NODE_NONE && index <= UINT16_MAX)
        ARRAY_PUSH(decoder->tree->probes,
                   (struct probe){decoder->address, node, index, discriminator, flags & TYPE_MASK});
    return true;
}

/* Decodes a function and its inlinees. Returns false if they are corrupt. */
static bool decode_node(struct body_decoder *decoder, uint32_t parent, uint64_t call_site, size_t depth)
{
    struct byte_reader *reader = &decoder->reader;
    uint64_t guid = byte_reader_read_number(reader, sizeof(guid));
    uint64_t probe_count = byte_reader_read_unsigned(reader), inlinee_count = byte_reader_read_unsigned(reader);
    if (byte_reader_is_done(reader) || depth > MAX_INLINE_DEPTH)
        return false;
    if (!depth)
        decoder->function_guid = decoder->symbol_guid = guid;
    bool is_read = decoder->tree && (!depth || parent != PROBE_NODE_NONE) && call_site <= UINT16_MAX;
    const struct probe_descriptor *descriptor = is_read ? find_descriptor(decoder->table, guid) : NULL;
    uint32_t node = descriptor ? decoder->tree->nodes.count : PROBE_NODE_NONE;
    if (descriptor)
        ARRAY_PUSH(decoder->tree->nodes, (struct probe_node){descriptor, parent, call_site});
    while (probe_count--)
        if (!decode_probe(decoder, node))
            return false;
    while (inlinee_count--)
        if (!decode_node(decoder, node, byte_reader_read_unsigned(reader), depth + 1))
            return false;
    return true;
}

/* Adds the bodies that have addresses to `table`, and the others to `pending`. */
static struct error *scan_bodies(struct probe_table *table, const struct symbols *symbols, struct guid_entries *pending)
{
    struct body_decoder decoder = {table, .reader = create_reader(table->section, 0)};
    while (!byte_reader_is_done(&decoder.reader)) {
        size_t offset = decoder.reader.next - (const uint8_t *)table->section.data;
        /* After an absolute address, the deltas continue from one function to the next. */
        uint64_t base_address = decoder.address = decoder.has_absolute_address ? decoder.address : 0;
        decoder.max_address = 0;
        if (!decode_node(&decoder, PROBE_NODE_NONE, 0, 0))
            return error_create("the section .pseudo_probe is corrupt in the function at offset %zu", offset);
        const struct symbol *symbol = symbols_find(symbols, decoder.max_address);
        if (!decoder.has_absolute_address)
            ARRAY_PUSH(*pending,
                       (struct guid_entry){decoder.symbol_guid, decoder.function_guid, offset, decoder.max_address});
        else if (symbol)
            ARRAY_PUSH(table->bodies, (struct probe_body){symbol, base_address, offset});
    }
    return NULL;
}

static int compare_guids(const struct guid_entry *left, const struct guid_entry *right)
{
    return COMPARE(left->symbol_guid, right->symbol_guid) ?: COMPARE(left->function_guid, right->function_guid);
}

static int compare_entries(const void *left_entry, const void *right_entry)
{
    const struct guid_entry *left = left_entry, *right = right_entry;
    return compare_guids(left, right) ?: COMPARE(left->position, right->position);
}

static struct guid_entries list_symbol_names(const struct symbols *symbols)
{
    struct guid_entries names = {0};
    for (size_t i = 0; i < symbols->count; i++) {
        const struct symbol *symbol = &symbols->items[i];
        size_t alias_count;
        const struct symbol_alias *aliases = symbols_find_aliases(symbols, symbol, &alias_count);
        ARRAY_PUSH(names, (struct guid_entry){compute_guid(symbol->name), .position = i});
        for (size_t alias = 0; alias < alias_count; alias++)
            if (strcmp(aliases[alias].name, symbol->name) != 0)
                ARRAY_PUSH(names, (struct guid_entry){compute_guid(aliases[alias].name), .position = i});
    }
    ARRAY_SORT(names, compare_entries);
    return names;
}

/* `bodies` and `names` all have one symbol name. Static functions of one name are in the same order in both, since the
 * linker orders the probes like the code. A weak definition that was overridden leaves a body without a symbol; the
 * body that fills most of the symbol is then taken. */
static void pair_bodies(struct probe_table *table, const struct symbols *symbols, struct guid_entries bodies,
                        struct guid_entries names)
{
    for (size_t i = 0; bodies.count == names.count && i < names.count; i++) {
        const struct symbol *symbol = &symbols->items[names.items[i].position];
        ARRAY_PUSH(table->bodies, (struct probe_body){symbol, symbol->address, bodies.items[i].position});
    }
    if (names.count != 1 || bodies.count == 1)
        return;
    const struct symbol *symbol = &symbols->items[names.items->position];
    const struct guid_entry *best = NULL;
    ARRAY_FOR_EACH (body, bodies)
        if (body->extent < symbol->size && (!best || body->extent > best->extent))
            best = body;
    if (best)
        ARRAY_PUSH(table->bodies, (struct probe_body){symbol, symbol->address, best->position});
}

static void resolve_bodies(struct probe_table *table, const struct symbols *symbols, struct guid_entries pending)
{
    AUTO_FREE struct guid_entries names = list_symbol_names(symbols);
    ARRAY_SORT(pending, compare_entries);
    for (size_t first = 0, end; first < pending.count; first = end) {
        const struct guid_entry *body = &pending.items[first];
        end = COUNT_WHILE(pending.count, i, compare_guids(&pending.items[i], body) <= 0);
        size_t first_name = COUNT_WHILE(names.count, i, names.items[i].symbol_guid < body->symbol_guid);
        size_t name_end = COUNT_WHILE(names.count, i, names.items[i].symbol_guid <= body->symbol_guid);
        if (first_name < name_end)
            pair_bodies(table, symbols, (struct guid_entries){&pending.items[first], .count = end - first},
                        (struct guid_entries){&names.items[first_name], .count = name_end - first_name});
    }
}

static int compare_bodies(const void *left_body, const void *right_body)
{
    const struct probe_body *left = left_body, *right = right_body;
    return COMPARE(left->symbol, right->symbol) ?: COMPARE(left->offset, right->offset);
}

/* clang 19 encodes the distance between probes in different sections as 0, which shifts all that follow. clang 22
 * refuses such a build. */
static struct error *reject_split_functions(const struct probe_table *table, const struct symbols *symbols)
{
    ARRAY_FOR_EACH (symbol, *symbols) {
        bool is_cold = strcmp(strrchr(symbol->name, '.') ?: "", ".cold") == 0;
        if (!is_cold && !strstr(symbol->name, ".__part."))
            continue;
        AUTO_FREE char *name = xstrndup(symbol->name, symbols_get_source_name_length(symbol->name));
        if (probe_table_find_descriptor(table, name))
            return error_create("with %s, clang gives pseudo-probes wrong addresses",
                                is_cold ? "-fsplit-machine-functions" : "-fbasic-block-sections");
    }
    return NULL;
}

static struct error *read_sections(struct probe_table *table, struct bytes descriptors, const struct symbols *symbols)
{
    AUTO_FREE struct guid_entries pending = {0};
    TRY(read_descriptors(table, descriptors));
    TRY(scan_bodies(table, symbols, &pending));
    resolve_bodies(table, symbols, pending);
    ARRAY_SORT(table->bodies, compare_bodies);
    return pending.count ? reject_split_functions(table, symbols) : NULL;
}

struct error *probe_table_init(struct probe_table *table, struct bytes descriptors, struct bytes probes,
                               const struct symbols *symbols)
{
    *table = (struct probe_table){probes, .descriptors = HASH_TABLE_OF(struct probe_descriptor, checksum)};
    struct error *error = read_sections(table, descriptors, symbols);
    if (error)
        probe_table_deinit(table);
    return error;
}

void probe_table_deinit(struct probe_table *table)
{
    hash_table_deinit(&table->descriptors);
    string_table_deinit(&table->names);
    free(table->bodies.items);
    *table = (struct probe_table){0};
}

/* Returns the index of the first body whose symbol is not before `symbol`. */
static size_t find_first_body(const struct probe_table *table, const struct symbol *symbol)
{
    return COUNT_WHILE(table->bodies.count, i, table->bodies.items[i].symbol < symbol);
}

bool probe_table_covers(const struct probe_table *table, const struct symbol *symbol)
{
    return find_first_body(table, symbol) < find_first_body(table, symbol + 1);
}

static void add_symbol(struct probe_tree *tree, const struct probe_table *table, const struct symbol *symbol)
{
    for (size_t i = find_first_body(table, symbol), end = find_first_body(table, symbol + 1); i < end; i++) {
        const struct probe_body *body = &table->bodies.items[i];
        struct body_decoder decoder = {table, create_reader(table->section, body->offset), tree,
                                       .address = body->base_address};
        decode_node(&decoder, PROBE_NODE_NONE, 0, 0);
    }
}

void probe_tree_init(struct probe_tree *tree, const struct probe_table *table, const struct symbol *symbol)
{
    *tree = (struct probe_tree){0};
    add_symbol(tree, table, symbol);
    if (symbol->cold)
        add_symbol(tree, table, symbol->cold);
}

void probe_tree_deinit(struct probe_tree *tree)
{
    free(tree->nodes.items);
    free(tree->probes.items);
}
