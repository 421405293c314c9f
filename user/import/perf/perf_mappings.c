#include "import/perf/perf_mappings.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#include "recording/recording.h"

#define DELETED " (deleted)"
#define X86_64_KERNEL_START UINT64_C(0xffffffff80000000)

enum {
    X86_64_KERNEL_ALIGNMENT = 2 << 20,
    MAX_FORK_DEPTH = 64, /* Bounds the cost of a lookup. */
};

struct perf_mapping_block {
    size_t start, end; /* In the list's `mappings`. */
    struct range_map newest, oldest;
};

struct perf_address_space {
    struct perf_mapping_list list;
    uint32_t pid;
    uint32_t parent; /* The address space that it was forked from, or PERF_ANY_ADDRESS_SPACE. */
    uint32_t fork_depth;
    bool is_complete; /* It began with a record of fork or exec, so no mapping is missing. */
    bool has_exited;
};

struct perf_path {
    struct perf_mapping_list list;
    uint32_t newest_file;
};

struct perf_task {
    uint32_t tid;

    uint32_t pid;
    uint32_t address_space; /* Only in the task whose `tid` is `pid`. */
};

struct perf_version {
    uint64_t inode;
    uint32_t path, build_id;

    uint32_t file_number; /* The index of the file plus 1. */
};

/* The version of `path` that `address_space` mapped last. */
struct perf_mapped_version {
    uint32_t address_space, path;

    uint32_t file;
};

static void block_deinit(struct perf_mapping_block *block)
{
    range_map_deinit(&block->newest);
    range_map_deinit(&block->oldest);
}

static void list_deinit(struct perf_mapping_list *list)
{
    ARRAY_FOR_EACH (block, list->blocks)
        block_deinit(block);
    free(list->blocks.items);
    free(list->mappings.items);
}

void perf_mappings_init(struct perf_mappings *mappings)
{
    *mappings = (struct perf_mappings){.tasks = HASH_TABLE_OF(struct perf_task, pid),
                                       .versions = HASH_TABLE_OF(struct perf_version, file_number),
                                       .mapped_versions = HASH_TABLE_OF(struct perf_mapped_version, file),
                                       .record_count = 1,
                                       .kernel_build_id = ""};
    ARRAY_PUSH(mappings->address_spaces, (struct perf_address_space){0});
}

void perf_mappings_deinit(struct perf_mappings *mappings)
{
    ARRAY_FOR_EACH (space, mappings->address_spaces)
        list_deinit(&space->list);
    ARRAY_FOR_EACH (path, mappings->paths)
        list_deinit(&path->list);
    free(mappings->address_spaces.items);
    free(mappings->paths.items);
    free(mappings->files.items);
    free(mappings->mappings.items);
    string_table_deinit(&mappings->printed_paths);
    string_table_deinit(&mappings->strings);
    hash_table_deinit(&mappings->tasks);
    hash_table_deinit(&mappings->versions);
    hash_table_deinit(&mappings->mapped_versions);
}

/* Indexes the mappings that were added since the last lookup. A block absorbs the preceding ones that are not twice its
 * size, so each mapping is sorted O(log n) times. */
static void update_index(const struct perf_mappings *mappings, struct perf_mapping_list *list)
{
    struct perf_mapping_block block = {list->blocks.count ? list->blocks.items[list->blocks.count - 1].end : 0,
                                       .end = list->mappings.count};
    if (block.start == block.end)
        return;
    while (list->blocks.count) {
        struct perf_mapping_block *last = &list->blocks.items[list->blocks.count - 1];
        if (last->end - last->start >= 2 * (block.end - block.start))
            break;
        block.start = last->start;
        block_deinit(last);
        list->blocks.count--;
    }
    for (size_t i = block.start; i < block.end; i++) {
        uint32_t index = list->mappings.items[i];
        const struct perf_mapping *mapping = &mappings->mappings.items[index];
        range_map_add(&block.newest, mapping->start, saturating_add(mapping->start, mapping->size), index);
        if (list == &mappings->address_spaces.items[PERF_ANY_ADDRESS_SPACE].list)
            range_map_add(&block.oldest, mapping->start, saturating_add(mapping->start, mapping->size), index);
    }
    range_map_finish(&block.newest, RANGE_LAST_WINS);
    range_map_finish(&block.oldest, RANGE_FIRST_WINS);
    ARRAY_PUSH(list->blocks, block);
}

static uint32_t find_newest(const struct perf_mappings *mappings, struct perf_mapping_list *list, uint64_t address)
{
    update_index(mappings, list);
    uint32_t found = RANGE_MAP_NONE;
    for (size_t i = list->blocks.count; found == RANGE_MAP_NONE && i--;)
        found = range_map_find(&list->blocks.items[i].newest, address);
    return found;
}

/* Whether a second process that may still run has other code at `address` than mapping `newest` has. */
static bool is_contested(const struct perf_mappings *mappings, const struct perf_mapping *newest, uint64_t address)
{
    const struct perf_address_space *spaces = mappings->address_spaces.items;
    uint32_t found = RANGE_MAP_NONE;
    for (size_t i = 0; found == RANGE_MAP_NONE; i++)
        found = range_map_find(&spaces[PERF_ANY_ADDRESS_SPACE].list.blocks.items[i].oldest, address);
    const struct perf_mapping *oldest = &mappings->mappings.items[found];
    return spaces[oldest->address_space].pid != spaces[newest->address_space].pid &&
           !spaces[oldest->address_space].has_exited &&
           (oldest->file != newest->file || oldest->start - oldest->offset != newest->start - newest->offset);
}

/* Without task records, a forked process has no mappings of its own, so those of all processes are searched. */
static uint32_t find_mapping(struct perf_mappings *mappings, uint32_t space, uint64_t address, bool *is_ambiguous)
{
    struct perf_address_space *spaces = mappings->address_spaces.items;
    for (; space != PERF_ANY_ADDRESS_SPACE; space = spaces[space].parent) {
        uint32_t found = find_newest(mappings, &spaces[space].list, address);
        if (found != RANGE_MAP_NONE || (spaces[space].is_complete && spaces[space].parent == PERF_ANY_ADDRESS_SPACE))
            return found;
    }
    uint32_t found = find_newest(mappings, &spaces[space].list, address);
    *is_ambiguous = found != RANGE_MAP_NONE && is_contested(mappings, &mappings->mappings.items[found], address);
    return *is_ambiguous ? RANGE_MAP_NONE : found;
}

static struct perf_location get_location(const struct perf_mapping *mapping, uint64_t address)
{
    return (struct perf_location){address - mapping->start + mapping->offset, mapping->file, false};
}

void perf_mappings_fill_page(struct perf_mappings *mappings, struct perf_cached_page *page)
{
    uint64_t address = page->number * PERF_PAGE_SIZE;
    page->location = (struct perf_location){PERF_NOT_PRINTED, HASH_TABLE_NONE, false};
    uint32_t found = find_mapping(mappings, page->address_space, address, &page->location.is_ambiguous);
    if (found != RANGE_MAP_NONE)
        page->location = get_location(&mappings->mappings.items[found], address);
}

static const char *intern_string(struct perf_mappings *mappings, const char *string)
{
    uint32_t index = string_table_intern(&mappings->strings, string);
    return mappings->strings.items[index];
}

static uint32_t add_path(struct perf_mappings *mappings, const char *printed_path)
{
    uint32_t index = string_table_intern(&mappings->printed_paths, printed_path);
    if (index == mappings->paths.count)
        ARRAY_PUSH(mappings->paths, (struct perf_path){.newest_file = HASH_TABLE_NONE});
    return index;
}

/* Returns the version of `path` with the build ID, inode and generation of `file`, which is added if it is new. perf
 * knows no generation for a process that ran before it started. */
static uint32_t add_file(struct perf_mappings *mappings, uint32_t path, struct perf_file file)
{
    struct perf_version key = {file.inode, path, .build_id = string_table_intern(&mappings->strings, file.build_id)};
    struct perf_version *version = hash_table_upsert(&mappings->versions, &key);
    uint64_t known_generation = version->file_number ? mappings->files.items[version->file_number - 1].generation : 0;
    if (!version->file_number || (file.generation && known_generation && file.generation != known_generation)) {
        AUTO_FREE char *name = xstrdup(mappings->printed_paths.items[path]);
        char *mark = name + strlen(name) - MIN(strlen(name), strlen(DELETED));
        file.is_deleted = strcmp(mark, DELETED) == 0;
        if (file.is_deleted)
            *mark = '\0';
        file.path = intern_string(mappings, name);
        file.build_id = mappings->strings.items[key.build_id];
        ARRAY_PUSH(mappings->files, file);
        version->file_number = mappings->files.count;
    }
    uint32_t index = version->file_number - 1, *newest = &mappings->paths.items[path].newest_file;
    if (*newest != HASH_TABLE_NONE && file.inode && mappings->files.items[*newest].inode)
        mappings->files.items[*newest].is_replaced = true;
    mappings->files.items[index].is_replaced = false;
    mappings->files.items[index].generation = file.generation ?: known_generation;
    return *newest = index;
}

struct perf_location perf_mappings_locate_in_file(struct perf_mappings *mappings, uint32_t address_space,
                                                  uint64_t address, const char *printed_path)
{
    uint32_t path = add_path(mappings, printed_path), file = mappings->paths.items[path].newest_file;
    if (file == HASH_TABLE_NONE)
        file = add_file(mappings, path, (struct perf_file){.build_id = ""});
    struct perf_location location = perf_mappings_locate(mappings, address_space, address);
    if (location.file != HASH_TABLE_NONE &&
        mappings->files.items[location.file].path == mappings->files.items[file].path)
        return location;
    uint32_t found = find_newest(mappings, &mappings->paths.items[path].list, address);
    if (found != RANGE_MAP_NONE)
        return get_location(&mappings->mappings.items[found], address);
    for (uint32_t space = address_space; space != PERF_ANY_ADDRESS_SPACE;
         space = mappings->address_spaces.items[space].parent) {
        found = hash_table_find(&mappings->mapped_versions, &(struct perf_mapped_version){space, .path = path});
        if (found != HASH_TABLE_NONE) {
            file = ((const struct perf_mapped_version *)hash_table_at(&mappings->mapped_versions, found))->file;
            break;
        }
    }
    return (struct perf_location){PERF_NOT_PRINTED, file, false};
}

static const struct perf_task *find_task(const struct perf_mappings *mappings, uint32_t tid)
{
    uint32_t index = tid ? hash_table_find(&mappings->tasks, &tid) : HASH_TABLE_NONE;
    return index == HASH_TABLE_NONE ? NULL : hash_table_at(&mappings->tasks, index);
}

uint32_t perf_mappings_find_address_space(const struct perf_mappings *mappings, uint32_t *pid, uint32_t tid)
{
    const struct perf_task *thread = *pid ? NULL : find_task(mappings, tid);
    *pid = *pid ?: thread ? thread->pid : tid;
    const struct perf_task *process = find_task(mappings, *pid);
    return process ? process->address_space : PERF_ANY_ADDRESS_SPACE;
}

static struct perf_task *add_task(struct perf_mappings *mappings, uint32_t pid, uint32_t tid)
{
    struct perf_task *task = hash_table_upsert(&mappings->tasks, &tid);
    task->pid = pid;
    return task;
}

static uint32_t add_address_space(struct perf_mappings *mappings, struct perf_address_space space)
{
    ARRAY_PUSH(mappings->address_spaces, space);
    return add_task(mappings, space.pid, space.pid)->address_space = mappings->address_spaces.count - 1;
}

/* The kernel's mapping is named after the symbol at its offset. On x86-64, _text and _stext coincide. */
static void add_kernel_mapping(struct perf_mappings *mappings, const char *symbol, const struct perf_mapping *mapping,
                               const char *build_id)
{
    uint64_t address = mapping->offset;
    bool is_x86_64 = address >= X86_64_KERNEL_START && address % X86_64_KERNEL_ALIGNMENT == 0;
    mappings->kernel_text_address = address;
    mappings->kernel_text_size = address && (is_x86_64 || strcmp(symbol, "_stext") == 0) ? mapping->size : 0;
    mappings->kernel_build_id = intern_string(mappings, build_id);
}

/* " PID/TID: [START(SIZE) @ OFFSET MAJOR:MINOR INODE GENERATION]: r-xp FILE". "<BUILD ID>" may replace the numbers
 * after the offset, and the record MMAP has none of them. */
static void add_mapping_record(struct perf_mappings *mappings, char *fields)
{
    char *protection = strstr(fields, "]: ");
    if (!protection)
        return;
    *protection = '\0';
    protection += strlen("]: ");
    struct perf_mapping mapping = {0};
    struct perf_file file = {.build_id = ""};
    int pid, tid;
    if (sscanf(fields, "%d/%d: [%" SCNx64 "(%" SCNx64 ") @ %" SCNx64 " %*x:%*x %" SCNu64 " %" SCNu64, &pid, &tid,
               &mapping.start, &mapping.size, &mapping.offset, &file.inode, &file.generation) < 5)
        return;
    char *build_id = strchr(fields, '<'), *name = strchrnul(protection, ' ');
    if (build_id) {
        *strchrnul(build_id, '>') = '\0';
        file.build_id = build_id + 1;
    }
    bool is_executable = memchr(protection, 'x', name - protection);
    name += *name != '\0';
    if (strncmp(name, PERF_KERNEL_PATH, strlen(PERF_KERNEL_PATH)) == 0)
        add_kernel_mapping(mappings, name + strlen(PERF_KERNEL_PATH), &mapping, file.build_id);
    if (!is_executable || pid < 0)
        return;
    uint64_t misalignment = mapping.start % PERF_PAGE_SIZE;
    mapping = (struct perf_mapping){mapping.start - misalignment, mapping.size + misalignment,
                                    .offset = mapping.offset - misalignment};
    uint32_t path = add_path(mappings, name), index = mappings->mappings.count;
    add_task(mappings, pid, tid);
    mapping.file = add_file(mappings, path, file);
    mapping.address_space = add_task(mappings, pid, pid)->address_space
                                ?: add_address_space(mappings, (struct perf_address_space){.pid = pid});
    ARRAY_PUSH(mappings->mappings, mapping);
    ARRAY_PUSH(mappings->paths.items[path].list.mappings, index);
    ARRAY_PUSH(mappings->address_spaces.items[mapping.address_space].list.mappings, index);
    ARRAY_PUSH(mappings->address_spaces.items[PERF_ANY_ADDRESS_SPACE].list.mappings, index);
    struct perf_mapped_version key = {mapping.address_space, .path = path};
    ((struct perf_mapped_version *)hash_table_upsert(&mappings->mapped_versions, &key))->file = mapping.file;
}

static void add_fork(struct perf_mappings *mappings, uint32_t pid, uint32_t parent_pid)
{
    uint32_t parent = perf_mappings_find_address_space(mappings, &parent_pid, 0);
    uint32_t depth = mappings->address_spaces.items[parent].fork_depth + 1;
    struct perf_address_space child = {.pid = pid, .parent = parent, .fork_depth = depth, .is_complete = true};
    bool is_parent_usable = parent != PERF_ANY_ADDRESS_SPACE && depth <= MAX_FORK_DEPTH;
    add_address_space(mappings, is_parent_usable ? child : (struct perf_address_space){.pid = pid});
}

void perf_mappings_add_record(struct perf_mappings *mappings, char *record)
{
    uint32_t pid, tid, parent_pid;
    const char *last_colon = strrchr(record, ':');
    mappings->record_count++;
    if (strncmp(record, "MMAP", strlen("MMAP")) == 0) {
        add_mapping_record(mappings, strchrnul(record, ' '));
    } else if (sscanf(record, "FORK(%u:%u):(%u", &pid, &tid, &parent_pid) == 3) {
        add_task(mappings, pid, tid);
        if (pid != parent_pid)
            add_fork(mappings, pid, parent_pid);
    } else if (sscanf(record, "EXIT(%u:%u)", &pid, &tid) == 2 && pid == tid) {
        mappings->address_spaces.items[perf_mappings_find_address_space(mappings, &pid, tid)].has_exited = true;
    } else if (strncmp(record, "COMM", strlen("COMM")) == 0 && last_colon &&
               sscanf(last_colon, ":%u/%u", &pid, &tid) == 2) {
        add_task(mappings, pid, tid);
        if (strncmp(record, "COMM exec:", strlen("COMM exec:")) == 0) {
            mappings->address_spaces.items[perf_mappings_find_address_space(mappings, &pid, tid)].has_exited = true;
            add_address_space(mappings, (struct perf_address_space){.pid = pid, .is_complete = true});
        }
    }
}
