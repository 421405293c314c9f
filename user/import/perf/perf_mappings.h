/* The files that each process has mapped, from the records of --show-mmap-events and --show-task-events. */
#pragma once

#include "util/container/hash_table.h"
#include "util/container/range_map.h"

#define PERF_NOT_PRINTED UINT64_MAX
#define PERF_KERNEL_PATH "[kernel.kallsyms]"
#define PERF_ANY_ADDRESS_SPACE 0 /* Stands for a process that is unknown. */

enum {
    PERF_PAGE_SIZE = 4096, /* The smallest. */
    PERF_PAGE_CACHE_SIZE = 1024,
};

/* One version of the file at a path. */
struct perf_file {
    const char *path;           /* Without " (deleted)". */
    const char *build_id;       /* Empty unless a mapping has it, as with --buildid-mmap. */
    uint64_t inode, generation; /* 0 if unknown. */
    bool is_deleted;
    bool is_replaced; /* A later mapping of `path` has another inode. */
};

struct perf_mapping {
    uint64_t start, size, offset;
    uint32_t file, address_space;
};

struct perf_mapping_list {
    ARRAY(uint32_t) mappings;
    ARRAY(struct perf_mapping_block) blocks; /* Indexes of consecutive parts of `mappings`, the oldest first. */
};

struct perf_location {
    uint64_t offset;   /* In `file`; PERF_NOT_PRINTED if no mapping contains the address. */
    uint32_t file;     /* HASH_TABLE_NONE if unknown. */
    bool is_ambiguous; /* Several processes map different code at the address. */
};

/* The location of one page, which is valid until the next record. */
struct perf_cached_page {
    uint64_t number, record_count;
    uint32_t address_space;
    struct perf_location location;
};

struct perf_mappings {
    ARRAY(struct perf_file) files;
    ARRAY(struct perf_mapping) mappings;
    ARRAY(struct perf_address_space) address_spaces;
    struct string_table printed_paths, strings;
    ARRAY(struct perf_path) paths; /* For each of `printed_paths`. */
    struct hash_table tasks, versions, mapped_versions;
    uint64_t record_count; /* From 1, so that an unused page is invalid. */
    struct perf_cached_page cached_pages[PERF_PAGE_CACHE_SIZE];
    uint64_t kernel_text_address, kernel_text_size; /* From the symbol _stext. The size is 0 if they are unknown. */
    const char *kernel_build_id;                    /* Empty if unknown. */
};

void perf_mappings_init(struct perf_mappings *mappings);
void perf_mappings_deinit(struct perf_mappings *mappings);

/* `record` is the text after "PERF_RECORD_", and is modified. Records of other types are ignored. */
void perf_mappings_add_record(struct perf_mappings *mappings, char *record);

/* Returns the address space of a sample's task. If `*pid` is 0, sets it to the process of `tid`, or else to `tid`. */
uint32_t perf_mappings_find_address_space(const struct perf_mappings *mappings, uint32_t *pid, uint32_t tid);

/* The slow path of perf_mappings_locate(). */
void perf_mappings_fill_page(struct perf_mappings *mappings, struct perf_cached_page *page);

/* Locates `address` by the mappings alone, which consist of whole pages. It runs twice for each branch entry. */
static inline struct perf_location perf_mappings_locate(struct perf_mappings *mappings, uint32_t address_space,
                                                        uint64_t address)
{
    uint64_t number = address / PERF_PAGE_SIZE;
    struct perf_cached_page *page = &mappings->cached_pages[number % PERF_PAGE_CACHE_SIZE];
    if (page->number != number || page->record_count != mappings->record_count ||
        page->address_space != address_space) {
        *page = (struct perf_cached_page){number, mappings->record_count, .address_space = address_space};
        perf_mappings_fill_page(mappings, page);
    }
    struct perf_location location = page->location;
    location.offset += location.file == HASH_TABLE_NONE ? 0 : address % PERF_PAGE_SIZE;
    return location;
}

/* Locates `address` in the file that perf printed as `path`, which is added if no mapping has named it. */
struct perf_location perf_mappings_locate_in_file(struct perf_mappings *mappings, uint32_t address_space,
                                                  uint64_t address, const char *path);
