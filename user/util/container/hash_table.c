#include "util/container/hash_table.h"

#include <sys/param.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

enum {
    MIN_SLOT_COUNT = 16,
};

/* With the hash in the slot, growing never reads the entries, and a lookup reads only the one that matches.
 */
struct hash_table_slot {
    uint32_t hash;
    uint32_t entry_number; /* The entry's index plus 1, or 0 in an empty slot. */
};

struct lookup {
    uint32_t hash;
    const void *key;
    const void *table;
    bool (*matches)(const struct lookup *lookup, uint32_t entry_index);
};

/* Replaces the slots of `index` with `slot_count` empty ones, and does not free the old ones. Lookups are
 * random, so without huge pages most in a large index would miss the TLB too. */
static void allocate_slots(struct hash_table_index *index, size_t slot_count)
{
    size_t size = slot_count * sizeof(*index->slots);
    struct hash_table_slot *slots = memory_allocate_large(size);
    if (!slots)
        xmalloc_failed(size);
    index->slots = memset(slots, 0, size);
    index->mask = slot_count - 1;
}

static void grow_index(struct hash_table_index *index)
{
    AUTO_FREE struct hash_table_slot *old_slots = index->slots;
    size_t old_count = old_slots ? (size_t)index->mask + 1 : 0;
    allocate_slots(index, MAX(2 * old_count, MIN_SLOT_COUNT));
    for (size_t i = 0; i < old_count; i++) {
        if (!old_slots[i].entry_number)
            continue;
        uint32_t position = old_slots[i].hash;
        while (index->slots[position & index->mask].entry_number)
            position++;
        index->slots[position & index->mask] = old_slots[i];
    }
}

/* Returns the slot of the matching entry, or the empty slot where it belongs. */
static inline struct hash_table_slot *find_slot(const struct hash_table_index *index, const struct lookup *lookup)
{
    for (uint32_t position = lookup->hash;; position++) {
        struct hash_table_slot *slot = &index->slots[position & index->mask];
        if (!slot->entry_number || (slot->hash == lookup->hash && lookup->matches(lookup, slot->entry_number - 1)))
            return slot;
    }
}

/* Returns the index of the matching entry, or `next_index`, at which the caller must then add it. */
static inline uint32_t intern_key(struct hash_table_index *index, const struct lookup *lookup, uint32_t next_index)
{
    if (index->used_count >= index->mask - index->mask / 4)
        grow_index(index);
    struct hash_table_slot *slot = find_slot(index, lookup);
    if (!slot->entry_number) {
        *slot = (struct hash_table_slot){lookup->hash, next_index + 1};
        index->used_count++;
    }
    return slot->entry_number - 1;
}

static bool entry_matches(const struct lookup *lookup, uint32_t entry_index)
{
    const struct hash_table *table = lookup->table;
    return memcmp(hash_table_at(table, entry_index), lookup->key, table->key_size) == 0;
}

static inline struct lookup make_entry_lookup(const struct hash_table *table, const void *key)
{
    return (struct lookup){XXH3_64bits(key, table->key_size), key, table, entry_matches};
}

uint32_t hash_table_append_unindexed(struct hash_table *table, const void *key)
{
    uint32_t index = table->count;
    table->entries = array_reserve(table->entries, &table->capacity, ++table->count, table->entry_size);
    memset(hash_table_at(table, index), 0, table->entry_size);
    memcpy(hash_table_at(table, index), key, table->key_size);
    return index;
}

uint32_t hash_table_intern(struct hash_table *table, const void *key)
{
    struct lookup lookup = make_entry_lookup(table, key);
    uint32_t index = intern_key(&table->index, &lookup, table->count);
    return index == table->count ? hash_table_append_unindexed(table, key) : index;
}

void hash_table_reserve(struct hash_table *table, size_t count)
{
    size_t slot_count = MIN_SLOT_COUNT;
    while (slot_count < count * 3 / 2)
        slot_count *= 2;
    free(table->index.slots);
    allocate_slots(&table->index, slot_count);
    table->index.used_count = 0;
    table->entries = array_reserve(table->entries, &table->capacity, count, table->entry_size);
}

static void prefetch_slot(const struct hash_table_index *index, uint32_t hash)
{
    __builtin_prefetch(&index->slots[hash & index->mask]);
}

void hash_table_prefetch(const struct hash_table *table, const void *key)
{
    if (table->index.slots)
        prefetch_slot(&table->index, make_entry_lookup(table, key).hash);
}

void hash_table_intern_batch(struct hash_table *table, const void *entries, size_t count, uint32_t *indexes)
{
    if (!table->index.slots)
        grow_index(&table->index);
    struct lookup lookups[HASH_TABLE_BATCH_SIZE];
    for (size_t i = 0; i < count; i++) {
        lookups[i] = make_entry_lookup(table, (const char *)entries + i * table->entry_size);
        prefetch_slot(&table->index, lookups[i].hash);
    }
    for (size_t i = 0; i < count; i++) {
        uint32_t entry_number = table->index.slots[lookups[i].hash & table->index.mask].entry_number;
        if (entry_number) {
            __builtin_prefetch(hash_table_at(table, entry_number - 1));
            __builtin_prefetch((char *)hash_table_at(table, entry_number) - 1);
        }
    }
    for (size_t i = 0; i < count; i++) {
        indexes[i] = intern_key(&table->index, &lookups[i], table->count);
        if (indexes[i] == table->count)
            hash_table_append_unindexed(table, lookups[i].key);
    }
}

/* The slots of a large index miss the cache, so those of a batch are fetched at once. */
uint32_t hash_table_build_index(struct hash_table *table)
{
    hash_table_reserve(table, table->count);
    for (size_t first = 0; first < table->count; first += HASH_TABLE_BATCH_SIZE) {
        struct lookup lookups[HASH_TABLE_BATCH_SIZE];
        size_t count = MIN(table->count - first, HASH_TABLE_BATCH_SIZE);
        for (size_t i = 0; i < count; i++) {
            lookups[i] = make_entry_lookup(table, hash_table_at(table, first + i));
            prefetch_slot(&table->index, lookups[i].hash);
        }
        for (size_t i = 0; i < count; i++)
            if (intern_key(&table->index, &lookups[i], first + i) != first + i)
                return first + i;
    }
    return HASH_TABLE_NONE;
}

void hash_table_drop_index(struct hash_table *table)
{
    free(table->index.slots);
    table->index = (struct hash_table_index){0};
}

static inline uint32_t find_key(const struct hash_table_index *index, const struct lookup *lookup)
{
    uint32_t entry_number = index->slots ? find_slot(index, lookup)->entry_number : 0;
    return entry_number ? entry_number - 1 : HASH_TABLE_NONE;
}

uint32_t hash_table_find(const struct hash_table *table, const void *key)
{
    struct lookup lookup = make_entry_lookup(table, key);
    return find_key(&table->index, &lookup);
}

void hash_table_deinit(struct hash_table *table)
{
    free(table->index.slots);
    free(table->entries);
    *table = (struct hash_table){.key_size = table->key_size, .entry_size = table->entry_size};
}

static bool string_matches(const struct lookup *lookup, uint32_t entry_index)
{
    const struct string_table *table = lookup->table;
    return strcmp(table->items[entry_index], lookup->key) == 0;
}

static inline struct lookup make_string_lookup(const struct string_table *table, const char *text)
{
    return (struct lookup){XXH3_64bits(text, strlen(text)), text, table, string_matches};
}

uint32_t string_table_find(const struct string_table *table, const char *text)
{
    struct lookup lookup = make_string_lookup(table, text);
    return find_key(&table->index, &lookup);
}

uint32_t string_table_intern(struct string_table *table, const char *text)
{
    struct lookup lookup = make_string_lookup(table, text);
    uint32_t index = intern_key(&table->index, &lookup, table->count);
    if (index == table->count)
        ARRAY_PUSH(*table, xstrdup(text));
    return index;
}

void string_table_deinit(struct string_table *table)
{
    free(table->index.slots);
    ARRAY_FOR_EACH (text, *table)
        free(*text);
    free(table->items);
    *table = (struct string_table){0};
}

uint64_t hash_table_hash_bytes(const void *data, size_t size)
{
    return XXH3_64bits(data, size);
}
