/* Looks up the functions of one binary by the names that perf prints: demangled, without symbol versions, and
 * under every alias, since perf may have chosen any. Parses untrusted input: call only in a worker. */
#pragma once

#include "binary/file_search.h"
#include "util/container/hash_table.h"

struct perf_names_function {
    uint64_t address, size;
    uint32_t next; /* The 1-based index of the next function of the same name, or 0. */
};

struct perf_names {
    struct string_table names;
    ARRAY(uint32_t) list_heads; /* For each of `names`, the 1-based index of its first function, or 0. */
    ARRAY(struct perf_names_function) functions;
    bool complete; /* A .symtab was read, so local functions are included. */
};

void perf_names_init(struct perf_names *names, const struct file_search_result *files);
void perf_names_deinit(struct perf_names *names);

/* These iterate over the functions named `printed_name`, and return NULL at the end. */
const struct perf_names_function *perf_names_find_first(struct perf_names *names, const char *printed_name);
const struct perf_names_function *perf_names_find_next(const struct perf_names *names,
                                                       const struct perf_names_function *function);
