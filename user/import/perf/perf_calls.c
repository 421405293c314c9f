#include "import/perf/perf_calls.h"

#include "binary/arch/instructions.h"
#include "binary/elf/symbol_table.h"
#include "binary/file_search.h"
#include "util/process/reply.h"

#define NOT_EXPORTED 0
#define UNKNOWN_EXPORT UINT64_MAX /* An IFUNC, or a name with several versions. */

static const struct perf_skipped_caller none_skipped = {.binary = RECORDING_NONE};

struct code_binary {
    bool is_opened;
    struct file_search_result files;
    struct symbols symbols;             /* Empty if the code cannot be decoded. */
    struct instruction_list *functions; /* For each symbol; decoded on first use. */
    const struct instruction_set *set;
    struct string_table export_names;
    ARRAY(uint64_t) export_addresses;
};

/* If `symbol` is NULL, the function is unknown. If `binary` is RECORDING_NONE too, it is not in the callee's binary. */
struct code_function {
    const struct symbol *symbol;
    uint64_t binary;
};

/* The result for one skipped function and one callee. */
struct cached_caller {
    struct code_function caller, callee;

    struct perf_skipped_caller skipped;
};

struct call_checker {
    const struct hash_table *calls;
    const struct recording *recording;
    struct string_list debug_directories;
    struct code_binary *binaries;
    struct hash_table cached_callers;
};

static void read_exports(struct code_binary *binary)
{
    struct symbol_table table = symbol_table_find(&binary->files.code.elf, SHT_DYNSYM);
    struct symbol_table_entry symbol;
    for (size_t i = 0; symbol_table_read_entry(&table, i, &symbol); i++) {
        uint64_t address = symbol.is_defined ? symbol.address : NOT_EXPORTED;
        uint32_t index = string_table_intern(&binary->export_names, symbol.name);
        if (index == binary->export_addresses.count)
            ARRAY_PUSH(binary->export_addresses, address);
        if (symbol.type == STT_GNU_IFUNC || binary->export_addresses.items[index] != address)
            binary->export_addresses.items[index] = UNKNOWN_EXPORT;
    }
}

static struct code_binary *open_binary(struct call_checker *checker, uint32_t index)
{
    const struct recording *recording = checker->recording;
    const struct recording_binary *row = recording_get_binary(recording, index);
    struct code_binary *binary = &checker->binaries[index];
    if (binary->is_opened || row->kind != BINARY_ELF)
        return binary;
    binary->is_opened = true;
    const char *path = recording_get_string(recording, recording_get_binary_path(recording, index));
    struct file_search search = {recording_get_string(recording, row->build_id),
                                 recording_get_string(recording, row->name),
                                 .descriptor = -1,
                                 .paths = {&path, 1, 1},
                                 .debug_directories = checker->debug_directories,
                                 .code_hash = recording_get_string(recording, row->code_hash)};
    file_search_run(&search, &binary->files);
    AUTO_ERROR struct error *error = instruction_set_find(&binary->files.code.elf, &binary->set);
    if (error)
        return binary;
    symbols_init(&binary->symbols, &binary->files.code.elf, binary->files.debug.path ? &binary->files.debug.elf : NULL,
                 NULL);
    binary->functions = xcalloc(binary->symbols.count, sizeof(*binary->functions));
    read_exports(binary);
    return binary;
}

static void checker_deinit(struct call_checker *checker)
{
    for (struct code_binary *binary = checker->binaries;
         binary < checker->binaries + checker->recording->binaries.count; binary++) {
        for (size_t i = 0; i < binary->symbols.count; i++)
            free(binary->functions[i].items);
        free(binary->functions);
        free(binary->export_addresses.items);
        string_table_deinit(&binary->export_names);
        symbols_deinit(&binary->symbols);
        file_search_result_deinit(&binary->files);
    }
    free(checker->binaries);
    hash_table_deinit(&checker->cached_callers);
}

static const struct instruction_list *decode_symbol(struct code_binary *binary, const struct symbol *symbol)
{
    struct instruction_list *list = &binary->functions[symbol - binary->symbols.items];
    if (!list->count)
        instruction_set_decode(binary->set, &binary->files.code.elf, &binary->symbols, symbol, list);
    return list;
}

/* A cold part counts as its parent function. */
static struct code_function find_function(struct call_checker *checker, uint32_t binary, uint64_t address)
{
    const struct symbol *symbol = symbols_find(&open_binary(checker, binary)->symbols, address);
    return (struct code_function){symbol ? symbol->hot ?: symbol : NULL, binary};
}

/* Returns the function that a branch to `target` in `binary` enters. A PLT stub leads to the export of that name in the
 * binary of `callee`. */
static struct code_function follow_branch(struct call_checker *checker, uint32_t binary, uint64_t target,
                                          struct code_function callee)
{
    struct code_function function = find_function(checker, binary, target), unknown = {NULL, binary};
    if (!function.symbol || function.symbol == callee.symbol || !symbol_is_plt_stub(function.symbol))
        return function;
    const struct code_binary *exporter = open_binary(checker, callee.binary);
    AUTO_FREE char *name = xstrndup(function.symbol->name, strcspn(function.symbol->name, "@"));
    uint32_t index = string_table_find(&exporter->export_names, name);
    /* A stub that has no dynamic symbol in its own binary is that of a local IFUNC. */
    bool is_unknown = !exporter->functions || callee.binary == binary;
    uint64_t address = index != HASH_TABLE_NONE ? exporter->export_addresses.items[index]
                       : is_unknown             ? UNKNOWN_EXPORT
                                                : NOT_EXPORTED;
    if (address == NOT_EXPORTED)
        return (struct code_function){NULL, RECORDING_NONE};
    return address == UNKNOWN_EXPORT ? unknown : find_function(checker, callee.binary, address);
}

/* The branches of one function that lead to the callee, or that may. */
struct call_sites {
    size_t count;
    uint64_t last_byte; /* Of the last one. */
};

static struct perf_skipped_caller locate_call(struct call_checker *checker, struct code_function caller,
                                              struct code_function callee)
{
    struct call_sites certain = {0}, possible = {0};
    const struct symbol *parts[] = {caller.symbol, caller.symbol->cold};
    for (size_t i = 0; i < ARRAY_SIZE(parts) && parts[i]; i++) {
        ARRAY_FOR_EACH (instruction, *decode_symbol(&checker->binaries[caller.binary], parts[i])) {
            struct code_function target = {NULL, caller.binary};
            if (instruction_is_direct(instruction))
                target = follow_branch(checker, caller.binary, instruction->target, callee);
            else if (instruction->kind != INSTRUCTION_INDIRECT_CALL)
                continue;
            struct call_sites *sites = target.symbol ? &certain : &possible;
            if (target.symbol ? target.symbol == callee.symbol : target.binary != RECORDING_NONE)
                *sites = (struct call_sites){sites->count + 1, instruction->address + instruction->size - 1};
        }
    }
    struct call_sites sites = certain.count ? certain : possible;
    return (struct perf_skipped_caller){sites.count == 1 ? sites.last_byte : caller.symbol->address, caller.binary,
                                        !sites.count};
}

/* perf's DWARF unwinder skips no frame, and its addresses are not at the end of a call. */
static struct perf_skipped_caller check_call(struct call_checker *checker, const struct perf_call *call)
{
    struct code_binary *binary = open_binary(checker, call->caller_binary);
    const struct symbol *symbol = symbols_find(&binary->symbols, call->return_address - 1);
    const struct instruction *instruction =
        symbol ? instruction_list_find(decode_symbol(binary, symbol), call->return_address - 1) : NULL;
    if (!instruction || instruction->kind != INSTRUCTION_CALL ||
        instruction->address + instruction->size != call->return_address)
        return none_skipped;
    struct code_function callee = find_function(checker, call->callee_binary, call->callee_address);
    struct code_function called = follow_branch(checker, call->caller_binary, instruction->target, callee);
    if (!called.symbol)
        return (struct perf_skipped_caller){.binary = RECORDING_NONE, .has_gap = called.binary == RECORDING_NONE};
    if (called.symbol == callee.symbol)
        return none_skipped;
    size_t known_count = checker->cached_callers.count;
    struct cached_caller *cached =
        hash_table_upsert(&checker->cached_callers, &(struct cached_caller){called, .callee = callee});
    if (checker->cached_callers.count > known_count)
        cached->skipped = locate_call(checker, called, callee);
    return cached->skipped;
}

static struct error *run_checker(void *argument, FILE *output)
{
    CLEANUP(checker_deinit) struct call_checker checker = *(const struct call_checker *)argument;
    checker.binaries = xcalloc(checker.recording->binaries.count, sizeof(*checker.binaries));
    checker.cached_callers = HASH_TABLE_OF(struct cached_caller, skipped);
    AUTO_FREE struct perf_skipped_caller *results = xcalloc(checker.calls->count, sizeof(*results));
    for (uint32_t i = 0; i < checker.calls->count; i++)
        results[i] = check_call(&checker, hash_table_at(checker.calls, i));
    reply_write(output, results, checker.calls->count * sizeof(*results));
    return NULL;
}

struct error *perf_calls_find_skipped(struct hash_table *calls, const struct recording *recording,
                                      struct string_list debug_directories)
{
    HASH_TABLE_FOR_EACH (struct perf_call, call, *calls)
        call->skipped = none_skipped;
    if (!calls->count)
        return NULL;
    struct call_checker checker = {calls, recording, .debug_directories = debug_directories};
    CLEANUP(reply_deinit) struct reply reply = {0};
    TRY(reply_run_job(&reply, &(struct worker_job){run_checker, &checker, -1, .sandbox = SANDBOX_PARSER}));
    size_t count;
    const struct perf_skipped_caller *results = reply_read_array(&reply, sizeof(*results), &count);
    bool is_valid = count == calls->count;
    for (size_t i = 0; i < count; i++)
        is_valid &= results[i].binary == RECORDING_NONE || results[i].binary < recording->binaries.count;
    TRY(reply_check(&reply, is_valid));
    HASH_TABLE_FOR_EACH (struct perf_call, call, *calls)
        call->skipped = *results++;
    return NULL;
}
