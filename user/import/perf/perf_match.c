#include "import/perf/perf_match.h"

#include <inttypes.h>

#include "binary/arch/instructions.h"
#include "binary/elf/symbols.h"
#include "import/perf/perf_names.h"
#include "util/container/range_map.h"

enum {
    MIN_PAGE_SIZE = 4096,
    /* Assembly may jump into an instruction or contain data, so one in this many addresses may miss a boundary. */
    MISALIGNED_RATIO = 10,
    /* Hardware reports a few wrong branch sources. Fewer than this many, or than one in so many, reject no binary. */
    MIN_WRONG_BRANCHES = 3,
    WRONG_BRANCH_RATIO = 4,
    MIN_RENAMED_BRANCHES = 4, /* Fewer could match a file of another name by chance. */
};

struct perf_matcher {
    struct perf_match *match;
    const struct elf_file *file;
    struct perf_names names;
    struct symbols symbols;
    ARRAY(uint64_t) biases; /* Load biases (run-time minus link-time address), one for each process. */
    size_t named_count, matched_count;
    bool chains_at_run_time;
};

/* The interpretations of a printed address, the most reliable first. */
enum address_kind {
    ADDRESS_MAPPED,
    ADDRESS_FILE_OFFSET,
    ADDRESS_ABSOLUTE,
    ADDRESS_KIND_COUNT
};

static void matcher_deinit(struct perf_matcher *matcher)
{
    perf_names_deinit(&matcher->names);
    symbols_deinit(&matcher->symbols);
    free(matcher->biases.items);
}

static uint64_t translate_file_offset(const struct elf_file *file, uint64_t offset)
{
    ARRAY_FOR_EACH (segment, file->segments)
        if (offset - segment->offset < segment->size)
            return offset - segment->offset + segment->address;
    return PERF_UNRESOLVED;
}

static uint64_t translate_address(const struct elf_file *file, const struct perf_text_frame *frame,
                                  enum address_kind kind)
{
    if (kind == ADDRESS_MAPPED)
        return translate_file_offset(file, frame->mapped_offset);
    if (kind == ADDRESS_FILE_OFFSET)
        return frame->in_chain ? translate_file_offset(file, frame->address) : PERF_UNRESOLVED;
    return file->header.e_type == ET_EXEC && elf_file_get_code(file, frame->address, 1) ? frame->address
                                                                                        : PERF_UNRESOLVED;
}

/* perf extends a symbol of size 0 to the next symbol. */
static uint64_t get_function_size(const struct perf_matcher *matcher, const struct perf_names_function *function)
{
    const struct symbol *symbol = function->size ? NULL : symbols_find(&matcher->symbols, function->address);
    return symbol ? symbol->size : function->size;
}

static bool frame_matches(const struct perf_matcher *matcher, const struct perf_text_frame *frame,
                          const struct perf_names_function *function, uint64_t address)
{
    uint64_t offset = address - function->address;
    if (frame->offset == PERF_NOT_PRINTED)
        return offset < get_function_size(matcher, function);
    return offset == frame->offset && (offset <= function->size || !function->size);
}

/* The load bias of a position-independent file is a multiple of the page size, which leaves few candidate addresses in
 * `function`. Sets `address` to one of them and returns their number. */
static size_t resolve_by_page_offset(const struct perf_matcher *matcher, const struct perf_text_frame *frame,
                                     const struct perf_names_function *function, uint64_t *address)
{
    if (matcher->file->header.e_type == ET_EXEC ||
        translate_address(matcher->file, frame, ADDRESS_FILE_OFFSET) != PERF_UNRESOLVED)
        return 0;
    size_t candidate_count = 0;
    for (; function; function = perf_names_find_next(&matcher->names, function)) {
        uint64_t offset =
            frame->offset == PERF_NOT_PRINTED ? (frame->address - function->address) % MIN_PAGE_SIZE : frame->offset;
        uint64_t candidate = function->address + offset;
        if ((frame->address - candidate) % MIN_PAGE_SIZE || !frame_matches(matcher, frame, function, candidate) ||
            (candidate_count && candidate == *address))
            continue;
        *address = candidate;
        candidate_count += 1 + frame_matches(matcher, frame, function, candidate + MIN_PAGE_SIZE);
    }
    return candidate_count;
}

/* Returns false if no function of that name matches. Sets `address` to PERF_UNRESOLVED if the match is ambiguous. */
static bool resolve_named(struct perf_matcher *matcher, const struct perf_text_frame *frame,
                          const struct perf_names_function *first, uint64_t *address)
{
    for (enum address_kind kind = 0; kind < ADDRESS_KIND_COUNT; kind++) {
        *address = translate_address(matcher->file, frame, kind);
        for (const struct perf_names_function *function = first; function && *address != PERF_UNRESOLVED;
             function = perf_names_find_next(&matcher->names, function))
            if (frame_matches(matcher, frame, function, *address)) {
                matcher->chains_at_run_time |= frame->in_chain && kind != ADDRESS_FILE_OFFSET;
                return true;
            }
    }
    size_t candidate_count = resolve_by_page_offset(matcher, frame, first, address);
    if (candidate_count != 1)
        *address = PERF_UNRESOLVED;
    else if (frame->file != HASH_TABLE_NONE)
        ARRAY_PUSH(matcher->biases, frame->address - *address);
    return candidate_count;
}

/* For an "(inlined)" line perf prints the name in the debug information: "f" where the symbol is "f.isra.0"
 * or "_ZN1c1fEv", and "__GI_f" where it is "f". */
static uint64_t resolve_by_similar_name(const struct perf_matcher *matcher, const struct perf_text_frame *frame,
                                        const char *name)
{
    uint64_t address = translate_address(matcher->file, frame, ADDRESS_FILE_OFFSET);
    const struct symbol *symbol = symbols_find(&matcher->symbols, address);
    bool similar = symbol && *name && (strstr(symbol->name, name) || strstr(name, symbol->name));
    return similar && address - symbol->address == frame->offset ? address : PERF_UNRESOLVED;
}

/* Any other name may be missing only because perf demangles in its own way. */
static bool is_plain_name(const char *name)
{
    return !name[strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.")];
}

static struct error *check_frame(struct perf_matcher *matcher, const struct perf_text_frame *frame, uint64_t *address)
{
    const char *name = perf_text_get_name(matcher->match->text, frame->symbol);
    *address = PERF_UNRESOLVED;
    /* perf's names for PLT stubs are unreliable. */
    if (!*name || matcher->match->ignores_names || symbol_is_plt_stub(&(struct symbol){.name = name}))
        return NULL;
    const struct perf_names_function *function = perf_names_find_first(&matcher->names, name);
    bool is_match = function && resolve_named(matcher, frame, function, address);
    if (frame->file == HASH_TABLE_NONE) {
        *address = is_match ? *address : resolve_by_similar_name(matcher, frame, name);
        return NULL;
    }
    /* In a call chain, a frame without a DSO may be an inlined function. */
    if (!is_match && frame->in_chain && !frame->path)
        return NULL;
    /* perf also gives the name of a function without a size to the stubs that follow it. */
    if (function && !function->size && !is_match)
        return NULL;
    matcher->named_count++;
    matcher->matched_count += is_match;
    /* A stripped file lacks names that perf may have had. */
    if (is_match || matcher->match->same_build_id || (!function && !(matcher->names.complete && is_plain_name(name))))
        return NULL;
    if (!function)
        return error_create("is another build: it has no function %s", name);
    return error_create("is another build: its %s is not where perf saw it (%" PRIx64 ")", name, frame->address);
}

/* Resolves `address` only if exactly one load bias puts it in a code segment. */
static uint64_t resolve_by_bias(const struct perf_matcher *matcher, uint64_t address)
{
    const uint64_t *biases = matcher->biases.items;
    uint64_t candidate = PERF_UNRESOLVED;
    ARRAY_FOR_EACH (segment, matcher->file->segments) {
        uint64_t highest = address - segment->address;
        size_t end = COUNT_WHILE(matcher->biases.count, i, biases[i] <= highest);
        size_t start = COUNT_WHILE(end, i, highest - biases[i] >= segment->size);
        if (start == end)
            continue;
        if (candidate != PERF_UNRESOLVED || biases[start] != biases[end - 1])
            return PERF_UNRESOLVED;
        candidate = address - biases[start];
    }
    return candidate;
}

static uint64_t resolve_unnamed(const struct perf_matcher *matcher, const struct perf_text_frame *frame)
{
    uint64_t address = matcher->chains_at_run_time || frame->file == HASH_TABLE_NONE
                           ? PERF_UNRESOLVED
                           : translate_address(matcher->file, frame, ADDRESS_FILE_OFFSET);
    if (address == PERF_UNRESOLVED)
        address = translate_address(matcher->file, frame, ADDRESS_MAPPED);
    if (address == PERF_UNRESOLVED)
        address = translate_address(matcher->file, frame, ADDRESS_ABSOLUTE);
    return address == PERF_UNRESOLVED ? resolve_by_bias(matcher, frame->address) : address;
}

struct checked_address {
    uint64_t address;
    bool is_branch;
};

/* A rebuild can change a function without moving it. Sampled addresses then miss the instruction boundaries, and the
 * sources of branch entries miss the branches. */
static struct error *check_instructions(const struct perf_matcher *matcher)
{
    struct perf_match *match = matcher->match;
    const struct instruction_set *set;
    AUTO_ERROR struct error *decoder_error = instruction_set_find(matcher->file, &set);
    AUTO_ARRAY(struct checked_address, addresses);
    for (size_t i = 0; !decoder_error && i < match->frames->count; i++) {
        const struct perf_text_frame *frame = perf_text_get_frame(match->text, match->frames->items[i]);
        if ((frame->is_sampled || frame->is_branch) && (frame->file != HASH_TABLE_NONE || !frame->symbol) &&
            match->addresses[i] != PERF_UNRESOLVED)
            ARRAY_PUSH(addresses, (struct checked_address){match->addresses[i], frame->is_branch});
    }
    ARRAY_SORT(addresses, compare_uint64);
    AUTO_FREE struct instruction_list list = {0};
    const struct symbol *decoded = NULL;
    size_t sampled_count = 0, misaligned_count = 0, branch_count = 0, wrong_branch_count = 0;
    ARRAY_FOR_EACH (checked, addresses) {
        const struct symbol *symbol = symbols_find(&matcher->symbols, checked->address);
        if (symbol && symbol != decoded) {
            list.count = 0;
            instruction_set_decode(set, matcher->file, &matcher->symbols, decoded = symbol, &list);
        }
        const struct instruction *instruction = instruction_list_find(&list, checked->address);
        bool is_misaligned = instruction && instruction->address != checked->address;
        sampled_count += !checked->is_branch;
        misaligned_count += !checked->is_branch && is_misaligned;
        branch_count += checked->is_branch && instruction;
        wrong_branch_count +=
            checked->is_branch && instruction && (is_misaligned || !instruction_is_branch(instruction));
    }
    if (misaligned_count >= 2 && misaligned_count * MISALIGNED_RATIO >= sampled_count)
        return error_create("is another build: %zu of %zu sampled addresses lie inside its instructions",
                            misaligned_count, sampled_count);
    if (wrong_branch_count >= MIN_WRONG_BRANCHES && wrong_branch_count * WRONG_BRANCH_RATIO >= branch_count)
        return error_create("is another build: it has no branch at %zu of %zu recorded branch sources",
                            wrong_branch_count, branch_count);
    match->has_evidence |= branch_count >= (match->same_name ? 1 : MIN_RENAMED_BRANCHES) &&
                           wrong_branch_count * MISALIGNED_RATIO < branch_count;
    return NULL;
}

struct error *perf_match_run(struct perf_match *match, const struct file_search_result *files)
{
    CLEANUP(matcher_deinit)
    struct perf_matcher matcher = {match, .file = &files->code.elf,
                                   .chains_at_run_time = !match->text->has_offset_chains};
    perf_names_init(&matcher.names, files);
    symbols_init(&matcher.symbols, matcher.file, files->debug.path ? &files->debug.elf : NULL, NULL);
    match->has_all_names = matcher.names.complete;
    for (size_t i = 0; i < match->frames->count; i++)
        TRY(check_frame(&matcher, perf_text_get_frame(match->text, match->frames->items[i]), &match->addresses[i]));
    match->has_evidence = matcher.matched_count;
    if (!match->same_build_id && !matcher.matched_count && matcher.named_count)
        return error_create("has none of the functions that perf printed");
    ARRAY_SORT(matcher.biases, compare_uint64);
    for (size_t i = 0; i < match->frames->count; i++) {
        const struct perf_text_frame *frame = perf_text_get_frame(match->text, match->frames->items[i]);
        if ((frame->file != HASH_TABLE_NONE || !frame->symbol) && match->addresses[i] == PERF_UNRESOLVED)
            match->addresses[i] = resolve_unnamed(&matcher, frame);
    }
    return match->is_same_code ? NULL : check_instructions(&matcher);
}
