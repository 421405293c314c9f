/* Hash tables that intern fixed-size keys or strings. Entries are stored in an array in insertion order, so an entry's
 * index is a small, stable ID. Entries are never removed. */
#pragma once

#include <stddef.h>

#include "util/container/array.h"

#define HASH_TABLE_NONE UINT32_MAX
#define HASH_TABLE_BATCH_SIZE 32

/* Maps hashes to entries by open addressing with linear probing, at a load factor of at most 3/4. */
struct hash_table_index {
    struct hash_table_slot *slots;
    uint32_t mask; /* The slot count, a power of two, minus 1. */
    uint32_t used_count;
};

/* Fixed-size entries that begin with their key. Keys are compared as bytes: give them no padding. */
struct hash_table {
    void *entries;
    size_t count, capacity;
    size_t key_size, entry_size;
    struct hash_table_index index;
};

/* The key is every member of `type` before `first_value`. */
#define HASH_TABLE_OF(type, first_value)                                                                               \
    ((struct hash_table){.key_size = offsetof(type, first_value), .entry_size = sizeof(type)})
#define HASH_TABLE_OF_KEYS(type) ((struct hash_table){.key_size = sizeof(type), .entry_size = sizeof(type)})

#define HASH_TABLE_FOR_EACH(type, entry, table)                                                                        \
    for (__typeof__(type) *(entry) = (table).entries;                                                                  \
         (entry) && (entry) < (__typeof__(entry))(table).entries + (table).count; (entry)++)

/* Leaves the table empty and usable. */
void hash_table_deinit(struct hash_table *table);

/* Preallocates an empty `table` for `count` entries. */
void hash_table_reserve(struct hash_table *table, size_t count);

/* Returns the index of the entry with `key`, and adds the entry if it is missing. A new entry is zeroed after its key,
 * and may move the others. */
uint32_t hash_table_intern(struct hash_table *table, const void *key);

/* Prefetches the slot of `key`, which in a large table is a cache miss. */
void hash_table_prefetch(const struct hash_table *table, const void *key);

/* Interns the keys of `count` whole `entries`, at most HASH_TABLE_BATCH_SIZE, and fills `indexes`. Their cache misses
 * overlap. */
void hash_table_intern_batch(struct hash_table *table, const void *entries, size_t count, uint32_t *indexes);

/* Adds an entry without hashing `key`. Lookups do not find the entry until hash_table_build_index(). */
uint32_t hash_table_append_unindexed(struct hash_table *table, const void *key);

/* Rebuilds the index from all entries, several times faster than interning each. Returns the first entry with a
 * duplicate key, or HASH_TABLE_NONE. */
uint32_t hash_table_build_index(struct hash_table *table);

/* Frees the index of a table that is only read from now on. */
void hash_table_drop_index(struct hash_table *table);

/* The index of the entry with this key, or HASH_TABLE_NONE. */
uint32_t hash_table_find(const struct hash_table *table, const void *key);

static inline void *hash_table_at(const struct hash_table *table, uint32_t index)
{
    return (char *)table->entries + (size_t)index * table->entry_size;
}

/* Like hash_table_intern(), but returns the entry, which is valid until the next insertion. */
static inline void *hash_table_upsert(struct hash_table *table, const void *key)
{
    return hash_table_at(table, hash_table_intern(table, key));
}

/* The hash function of the tables. It is the same in every process and on every machine. */
uint64_t hash_table_hash_bytes(const void *data, size_t size);

/* Interned copies of strings, which never move. A zeroed table is empty. */
struct string_table {
    char **items;
    size_t count, capacity;
    struct hash_table_index index;
};

void string_table_deinit(struct string_table *table);
uint32_t string_table_intern(struct string_table *table, const char *text);
/* The index of `text`, or HASH_TABLE_NONE. */
uint32_t string_table_find(const struct string_table *table, const char *text);
