/* Emulated process memory: a software cache that is never written back. A cache line is read from the process on first
 * use and stores modify only the copy, so loads see all earlier stores. Cache lines are never evicted: the trace ends
 * when the cache is full. */
#pragma once

#include "sampler_types.h"
#include "value.h"

/* Step statuses, which extend enum trace_end. */
enum {
    STEP_CONTINUE = TRACE_END_COUNT,
    /* Call memory_add_region() for `missing_address`, and repeat the step. Returning to the top level keeps calls
     * within BPF's eight frames. An instruction must therefore access memory before modifying its inputs. */
    STEP_NEEDS_REGION,
};

/* The null check that the verifier requires of a NOINLINE function's pointer argument. It never fails. */
#define REQUIRE_POINTER(pointer)                                                                                       \
    do {                                                                                                               \
        if (!(pointer))                                                                                                \
            return TRACE_END_FAULT;                                                                                    \
    } while (0)

#define MIN_PAGE_SIZE 4096
/* Reading user memory from BPF costs much the same for 8 bytes as for a few hundred. */
#define CACHE_LINE_SIZE 256
#define CACHE_LINE_COUNT 128
#define CACHE_BUCKET_COUNT 256
#define CACHE_PROBE_LIMIT 8
#define REGION_COUNT 32

/* Access permissions of a region. Zero if unmapped. */
enum memory_access {
    ACCESS_READ = 1,
    ACCESS_WRITE = 2,
    ACCESS_EXECUTE = 4,
    ACCESS_RESTRICTED = 8,      /* Device or secret memory, which is never read. */
    ACCESS_IMMUTABLE_CODE = 16, /* A frame denotes the same bytes in every later trace. */
    ACCESS_NO_REGION = 32,
};

/* One mapping of the process, or a part of one. */
struct memory_region {
    __u64 start, size;
    __u64 access; /* enum memory_access */
    /* Only for code regions, which span at most 4 GiB. Adding these to an address gives its frame, which must be below
     * 2^63, and its key in the code cache. */
    __u64 frame_bias, key_bias;
};

/* A copy of aligned process memory, including the trace's stores. */
struct cache_line {
    __u64 address;
    /* Equal to `address` if the fast path may load or store, and otherwise unaligned. */
    __u64 fast_load_tag, fast_store_tag;
    __u32 access;      /* enum memory_access */
    __u32 has_unknown; /* `unknown` is valid only if this is set. */
    __u8 bits[CACHE_LINE_SIZE];
    __u8 unknown[CACHE_LINE_SIZE + 32]; /* Padded for word accesses near the end. */
};
#define CACHE_NO_ADDRESS 1

/* Sentinel cache lines, which match no address and allow no access. Each encodes a reason why a lookup failed. */
enum {
    CACHE_LINE_FULL,
    CACHE_LINE_NO_REGION,
    CACHE_LINE_FIRST,
};

/* Must be zero-initialized. */
struct memory {
    struct value loaded; /* Output of the NOINLINE load functions. */
    __u32 line_count, region_count;
    __u64 missing_address;
    __u64 unreadable_page; /* Cached, since each failed read costs a page fault. */
    __u64 last_key;        /* Mutable code gets new keys in each trace. */
    __u8 wrote_code;       /* Some store went to executable memory. */
    __u8 in_writable_code;
    __u8 buckets[CACHE_BUCKET_COUNT] __attribute__((aligned(8))); /* A hash table of indexes into `lines`. */
    struct memory_region regions[REGION_COUNT];
    struct cache_line lines[CACHE_LINE_COUNT] __attribute__((aligned(64)));
};

/* Defined by the including file. The `size` bytes lie within one unrestricted region. Returns false on failure. */
INLINE bool memory_read_process(struct memory *memory, __u64 address, void *buffer, __u32 size);

/* `frame` is the frame of `start`. Returns false if the region array is full. */
INLINE bool memory_add_region(struct memory *memory, __u64 start, __u64 end, __u64 access, __u64 frame)
{
    /* `key` is the code cache key of `end`. */
    __u64 index = memory->region_count, key = frame + (end - start);
    if (index >= REGION_COUNT)
        return false;
    if ((access & (ACCESS_EXECUTE | ACCESS_IMMUTABLE_CODE)) == ACCESS_EXECUTE)
        key = (memory->last_key += end - start) | 1ull << 63;
    memory->regions[index] = (struct memory_region){start, end - start, access, frame - start, key - end};
    memory->region_count++;
    return true;
}

/* Returns the region that contains `address`. If there is none, sets `missing_address` and returns null. */
INLINE const struct memory_region *memory_find_region(struct memory *memory, __u64 address)
{
    for (__u32 index = 0; index < REGION_COUNT && index < memory->region_count; index++)
        if (address - memory->regions[index].start < memory->regions[index].size)
            return &memory->regions[index];
    memory->missing_address = address;
    return 0;
}

INLINE __u64 cache_line_align(__u64 address)
{
    return address & -(__u64)CACHE_LINE_SIZE;
}

INLINE __u64 cache_line_hash(__u64 address)
{
    return mask_index((__u32)(address / CACHE_LINE_SIZE) * 0x61c88647u >> 24, CACHE_BUCKET_COUNT);
}

INLINE struct cache_line *memory_get_line(struct memory *memory, __u64 index)
{
    return &memory->lines[mask_index(index, CACHE_LINE_COUNT)];
}

NOINLINE int cache_line_set_unknown(struct cache_line *line, __u64 unknown)
{
    if (!line)
        return 0;
#pragma GCC unroll 64
    for (int offset = 0; offset < CACHE_LINE_SIZE; offset += 8)
        word_store(&line->unknown[offset], unknown);
    line->has_unknown = true;
    line->fast_load_tag = line->fast_store_tag = CACHE_NO_ADDRESS;
    return 0;
}

INLINE void memory_fill_line(struct memory *memory, struct cache_line *line, __u64 address, __u32 access)
{
    line->address = line->fast_load_tag = address;
    line->fast_store_tag = address | (access ^ (ACCESS_READ | ACCESS_WRITE));
    line->access = access;
    line->has_unknown = false;
    __u64 page = address / MIN_PAGE_SIZE;
    if ((access & (ACCESS_READ | ACCESS_RESTRICTED)) == ACCESS_READ && page != memory->unreadable_page) {
        if (memory_read_process(memory, address, line->bits, CACHE_LINE_SIZE))
            return;
        memory->unreadable_page = page;
    }
    cache_line_set_unknown(line, ALL_BITS);
}

/* Returns the index of the cache line at the aligned `address`, filling it on a miss, or the index of a sentinel. */
NOINLINE int memory_fetch_line(struct memory *memory, __u64 address)
{
    if (!memory)
        return CACHE_LINE_FULL;
    __u64 bucket = cache_line_hash(address);
    for (int probes = 1; memory->buckets[bucket]; probes++) {
        if (memory_get_line(memory, memory->buckets[bucket])->address == address)
            return memory->buckets[bucket];
        if (probes == CACHE_PROBE_LIMIT)
            return CACHE_LINE_FULL;
        bucket = mask_index(bucket + 1, CACHE_BUCKET_COUNT);
    }
    __u32 index = memory->line_count;
    if (index >= CACHE_LINE_COUNT)
        return CACHE_LINE_FULL;
    const struct memory_region *region = memory_find_region(memory, address);
    if (!region)
        return CACHE_LINE_NO_REGION;
    memory->line_count = index + 1;
    memory->buckets[bucket] = index;
    memory_fill_line(memory, memory_get_line(memory, index), address, region->access);
    return index;
}

/* Returns the cache line in the first hash bucket for `address`. The caller must check the tag. */
INLINE struct cache_line *memory_peek_line(struct memory *memory, __u64 address)
{
    return memory_get_line(memory, memory->buckets[cache_line_hash(address)]);
}

INLINE struct cache_line *memory_find_line(struct memory *memory, __u64 address)
{
    struct cache_line *line = memory_peek_line(memory, address);
    address = cache_line_align(address);
    return line->address == address ? line : memory_get_line(memory, memory_fetch_line(memory, address));
}

INLINE int cache_line_get_error(const struct cache_line *line)
{
    if (line->access == ACCESS_NO_REGION)
        return STEP_NEEDS_REGION;
    return line->address == CACHE_NO_ADDRESS ? TRACE_END_MEMORY : TRACE_END_FAULT;
}

/* Loads a word into memory->loaded. Bytes past the end of the cache line are undefined. */
INLINE int memory_load_within_line(struct memory *memory, __u64 address)
{
    const struct cache_line *line = memory_find_line(memory, address);
    if (UNLIKELY(!(line->access & ACCESS_READ)))
        return cache_line_get_error(line);
    __u64 offset = mask_index(address, CACHE_LINE_SIZE);
    __u64 unknown = line->has_unknown ? word_load(&line->unknown[offset]) : 0;
    memory->loaded = (struct value){word_load(&line->bits[offset]), unknown};
    return STEP_CONTINUE;
}

INLINE int memory_store_within_line(struct memory *memory, __u64 address, __u64 size, struct value value)
{
    struct cache_line *line = memory_find_line(memory, address);
    if (UNLIKELY(line->access != (ACCESS_READ | ACCESS_WRITE))) {
        if (!(line->access & ACCESS_WRITE))
            return cache_line_get_error(line);
        /* Device memory need not return the stored value. */
        if (line->access & ACCESS_RESTRICTED)
            return STEP_CONTINUE;
        if (line->access & ACCESS_EXECUTE) {
            memory->wrote_code = true;
            if (memory->in_writable_code)
                return TRACE_END_CODE;
        }
    }
    __u64 offset = mask_index(address, CACHE_LINE_SIZE), mask = get_size_mask(size);
    word_merge(&line->bits[offset], value.bits, mask);
    if (value.unknown & mask && !line->has_unknown)
        cache_line_set_unknown(line, 0);
    if (line->has_unknown)
        word_merge(&line->unknown[offset], value.unknown, mask);
    return STEP_CONTINUE;
}

INLINE __u64 cache_line_count_remaining(__u64 address)
{
    return CACHE_LINE_SIZE - address % CACHE_LINE_SIZE;
}

NOINLINE int memory_load_slow(struct memory *memory, __u64 address, __u64 unknown_mask, __u64 size)
{
    REQUIRE_POINTER(memory);
    if (unknown_mask) {
        memory->loaded = VALUE_UNKNOWN;
        return STEP_CONTINUE;
    }
    int status = memory_load_within_line(memory, address);
    __u64 remaining = cache_line_count_remaining(address);
    if (size <= remaining || status != STEP_CONTINUE)
        return status;
    struct value low = value_mask(memory->loaded, get_size_mask(remaining));
    status = memory_load_within_line(memory, address + remaining);
    struct value high = memory->loaded;
    memory->loaded = (struct value){low.bits | high.bits << remaining * 8, low.unknown | high.unknown << remaining * 8};
    return status;
}

NOINLINE int memory_store_slow(struct memory *memory, __u64 address, __u64 size, __u64 bits, __u64 unknown)
{
    REQUIRE_POINTER(memory);
    __u64 remaining = cache_line_count_remaining(address);
    if (UNLIKELY(size > remaining)) {
        struct value high = {bits >> remaining * 8, unknown >> remaining * 8};
        int status = memory_store_within_line(memory, address + remaining, size - remaining, high);
        if (status != STEP_CONTINUE)
            return status;
        size = remaining;
    }
    return memory_store_within_line(memory, address, size, (struct value){bits, unknown});
}

/* Returns zero only if all `size` bytes at `address` lie in the cache line at `line_address`. */
INLINE __u64 cache_line_misses(__u64 line_address, __u64 address, __u64 size)
{
    return (cache_line_align(address) ^ line_address) | (cache_line_align(address + size - 1) ^ line_address);
}

/* Loads 1 to 8 bytes. The higher bytes of `loaded` are undefined. */
INLINE int memory_load(struct memory *memory, struct value address, __u64 size, struct value *loaded)
{
    const struct cache_line *line = memory_peek_line(memory, address.bits);
    if (cache_line_misses(line->fast_load_tag, address.bits, size) | address.unknown) {
        int status = memory_load_slow(memory, address.bits, address.unknown, size);
        *loaded = memory->loaded;
        return status;
    }
    *loaded = value_from_bits(word_load(&line->bits[mask_index(address.bits, CACHE_LINE_SIZE)]));
    return STEP_CONTINUE;
}

/* Stores 1 to 8 bytes. A store to an unknown `address` may alias anything, so it ends the trace. */
INLINE int memory_store(struct memory *memory, struct value address, __u64 size, struct value value)
{
    if (UNLIKELY(address.unknown))
        return TRACE_END_STORE;
    struct cache_line *line = memory_peek_line(memory, address.bits);
    if (cache_line_misses(line->fast_store_tag, address.bits, size) | value.unknown)
        return memory_store_slow(memory, address.bits, size, value.bits, value.unknown);
    word_merge(&line->bits[mask_index(address.bits, CACHE_LINE_SIZE)], value.bits, get_size_mask(size));
    return STEP_CONTINUE;
}

/* Marks `size` bytes, at most 64, as unknown. `unknown_mask` holds the unknown bits of `address`. */
NOINLINE int memory_clobber(struct memory *memory, __u64 address, __u64 unknown_mask, __u64 size)
{
    if (!memory || unknown_mask)
        return TRACE_END_STORE;
    int status = STEP_CONTINUE;
    for (__u64 offset = 0; offset < 64 && offset < size && status == STEP_CONTINUE; offset += 8)
        status = memory_store_slow(memory, address + offset, size - offset < 8 ? size - offset : 8, 0, ALL_BITS);
    return status;
}

INLINE void memory_reset(struct memory *memory)
{
    memory->region_count = 0;
    memory->unreadable_page = ALL_BITS;
    memory->wrote_code = false;
    memory->line_count = CACHE_LINE_FIRST;
    for (int index = 0; index < CACHE_LINE_FIRST; index++) {
        struct cache_line *line = &memory->lines[index];
        line->address = line->fast_load_tag = line->fast_store_tag = CACHE_NO_ADDRESS;
    }
    memory->lines[CACHE_LINE_NO_REGION].access = ACCESS_NO_REGION;
#pragma GCC unroll 32
    for (int offset = 0; offset < CACHE_BUCKET_COUNT; offset += 8)
        word_store(&memory->buckets[offset], 0);
}
