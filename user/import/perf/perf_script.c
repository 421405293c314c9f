#include "import/perf/perf_script.h"

#include <fnmatch.h>
#include <inttypes.h>

#include "binary/elf/symbols.h"
#include "import/perf/perf_calls.h"
#include "import/perf/perf_kernel.h"
#include "import/perf/perf_reader.h"
#include "util/log.h"

enum {
    MAX_RANK_DECREASE = 2 /* A few samples may have a root as their leaf, or an invalid caller in the kernel. */
};

/* The binary and address of a printed frame. */
struct resolved_frame {
    uint64_t address;
    uint32_t binary;   /* RECORDING_NONE until it is known. */
    bool needs_names;  /* The binary may lack a symbol for the address. */
    bool is_ambiguous; /* perf printed no DSO, and several binaries match. */
};

/* What is known of one of the text's files. */
struct imported_file {
    struct perf_frame_list frames;
    uint32_t unread_binary; /* The binary of its unresolved frames, or RECORDING_NONE. */
    char *error_message;    /* Why it has no binary, or NULL. */
    bool has_unreliable_names;
};

struct imported_stack {
    uint32_t caller;   /* In the text's stacks. */
    uint32_t location; /* In the recording. */
    uint32_t call;     /* The index of its struct perf_call, or HASH_TABLE_NONE. */
};

struct perf_importer {
    struct perf_text text;
    struct recording *recording;
    const struct perf_search *search;
    struct resolved_frame *resolved_frames;
    struct imported_file *files;
    bool uses_elf_option, uses_debug_directory;
};

static const char *get_file_path(const struct perf_importer *importer, uint32_t file)
{
    return importer->text.mappings.files.items[file].path;
}

static bool is_jit_code(const char *path)
{
    return fnmatch("*/perf-*.map", path, 0) == 0 || strncmp(path, "//anon", strlen("//anon")) == 0 ||
           strncmp(path, "[anon", strlen("[anon")) == 0 || strncmp(path, "[JIT]", strlen("[JIT]")) == 0;
}

static void add_found_binary(struct perf_importer *importer, uint32_t file, const struct perf_frame_list *frames,
                             const struct perf_search_result *found)
{
    struct recording *recording = importer->recording;
    const char *path = get_file_path(importer, file);
    uint32_t binary = recording_add_elf(recording, found->build_id, found->code_hash, lbasename(path));
    recording_add_file_metadata(recording, binary, found->machine, found->soname, found->mtime);
    recording_add_path(recording, binary, found->path);
    recording_add_path(recording, binary, path);
    importer->uses_debug_directory |= found->uses_debug_directory;
    if (!found->is_verified && strcmp(path, importer->search->elf ?: "") != 0)
        log_message("%s is used for %s, although nothing in the input verifies it", found->path, path);
    if (found->has_other_inode)
        log_message(
            "%s matches the sampled addresses, but not the mapping's inode; if it was rebuilt, pass the sampled "
            "build with --elf",
            path);
    for (size_t i = 0; i < frames->count; i++) {
        struct resolved_frame *resolved = &importer->resolved_frames[frames->items[i]];
        bool is_ambiguous =
            resolved->is_ambiguous || (resolved->binary != RECORDING_NONE && resolved->binary != binary);
        importer->uses_elf_option |= found->uses_elf_option && found->addresses[i] != PERF_UNRESOLVED;
        if (found->addresses[i] != PERF_UNRESOLVED)
            *resolved = (struct resolved_frame){found->addresses[i], is_ambiguous ? RECORDING_NONE : binary,
                                                !found->has_all_names, is_ambiguous};
    }
}

static void resolve_file(struct perf_importer *importer, uint32_t index)
{
    struct imported_file *file = &importer->files[index];
    const char *path = get_file_path(importer, index);
    if (is_jit_code(path))
        return;
    if (*path == '[') {
        file->error_message = xstrdup("the kernel provides this code, and it has no file");
        return;
    }
    log_progress(NULL, "finding %s", path);
    AUTO_FREE struct perf_search_result *found = NULL;
    AUTO_ERROR struct error *error = perf_search_run(importer->search, &importer->text, index, &file->frames, &found);
    log_progress_end();
    file->has_unreliable_names =
        perf_search_has_unreliable_names(importer->search->source, &importer->text.mappings.files.items[index]);
    if (found)
        add_found_binary(importer, index, &file->frames, found);
    if (error)
        file->error_message = TAKE(error->message);
}

/* Named frames without a file are matched against every sampled file. */
static void resolve_frames(struct perf_importer *importer, uint32_t elf_file)
{
    const struct perf_text *text = &importer->text;
    AUTO_FREE struct perf_frame_list without_file = {0};
    importer->resolved_frames = xcalloc(text->frames.count, sizeof(*importer->resolved_frames));
    importer->files = xcalloc(text->mappings.files.count, sizeof(*importer->files));
    for (uint32_t i = 0; i < text->frames.count; i++) {
        const struct perf_text_frame *frame = perf_text_get_frame(text, i);
        importer->resolved_frames[i].binary = RECORDING_NONE;
        if (frame->file != HASH_TABLE_NONE)
            ARRAY_PUSH(importer->files[frame->file].frames, i);
        else if (!frame->in_kernel && !frame->in_no_file &&
                 (frame->symbol || (elf_file != HASH_TABLE_NONE && !text->mappings.mappings.count)))
            ARRAY_PUSH(without_file, i);
    }
    for (uint32_t index = 0; index < text->mappings.files.count; index++) {
        struct imported_file *file = &importer->files[index];
        file->unread_binary = RECORDING_NONE;
        if (!file->frames.count && index != elf_file)
            continue;
        ARRAY_FOR_EACH (frame, without_file)
            ARRAY_PUSH(file->frames, *frame);
        resolve_file(importer, index);
        free(TAKE(file->frames.items));
    }
}

static uint32_t add_unread_binary(struct recording *recording, const char *build_id, const char *error_message)
{
    uint32_t binary = recording_add_binary(recording, BINARY_UNREAD, build_id, lbasename(build_id));
    recording_get_binary(recording, binary)->read_error = recording_intern(recording, error_message);
    recording_get_binary(recording, binary)->symbols = SYMBOLS_NAMES;
    return binary;
}

static const char *explain_missing_file(const struct perf_text_frame *frame)
{
    if (frame->in_no_file)
        return "perf did not know what was mapped there";
    if (frame->is_ambiguous)
        return "several processes have different code at these addresses; add pid to the -F fields of `perf script`";
    if (frame->in_chain)
        return "perf printed no file; keep dso among its -F fields, and pass it --no-inline";
    return "perf printed no file or mapping; keep dso among its -F fields, and pass it --show-mmap-events";
}

static uint32_t get_unread_binary(struct perf_importer *importer, const struct perf_text_frame *frame)
{
    struct recording *recording = importer->recording;
    if (frame->file == HASH_TABLE_NONE)
        return add_unread_binary(recording, "[unknown]", explain_missing_file(frame));
    uint32_t *binary = &importer->files[frame->file].unread_binary;
    const char *path = get_file_path(importer, frame->file);
    if (*binary == RECORDING_NONE && is_jit_code(path)) {
        *binary = recording_add_binary(recording, BINARY_ANONYMOUS, path, "[anonymous]");
        recording_get_binary(recording, *binary)->symbols = SYMBOLS_NAMES;
    } else if (*binary == RECORDING_NONE) {
        *binary = add_unread_binary(recording, path,
                                    importer->files[frame->file].error_message
                                        ?: "the input does not give the file's load address; run `perf script` with "
                                           "--show-mmap-events");
        recording_add_path(recording, *binary, path);
    }
    return *binary;
}

/* Returns the length of `symbol` without "@VERSION" or "@@VERSION". In JIT code, '@' may be a part of a path. */
static size_t get_unversioned_length(const char *symbol)
{
    const char *version = strchrnul(symbol, '@');
    bool is_version = !strpbrk(version, "/: ") && !symbol_is_plt_stub(&(struct symbol){.name = symbol});
    return is_version ? (size_t)(version - symbol) : strlen(symbol);
}

/* Adds the inline stack that perf printed, and returns its innermost frame. */
static uint32_t add_printed_names(struct perf_importer *importer, uint32_t level)
{
    struct recording *recording = importer->recording;
    uint32_t outer = RECORDING_NONE;
    while (level != HASH_TABLE_NONE) {
        const struct perf_text_level *printed = hash_table_at(&importer->text.levels, level);
        const char *symbol =
            perf_text_get_name(&importer->text, perf_text_get_frame(&importer->text, printed->frame)->symbol);
        AUTO_FREE char *name = xstrndup(symbol, get_unversioned_length(symbol));
        if (*name) {
            struct recording_function function = {.name = recording_intern(recording, name)};
            struct recording_frame frame = {outer, .function = hash_table_intern(&recording->functions, &function)};
            outer = hash_table_intern(&recording->frames, &frame);
        }
        level = printed->inner;
    }
    return outer;
}

/* Frames without a DSO may collide in address, so a hash of `name` is mixed into the result. */
static uint64_t get_unread_address(const struct perf_text_frame *frame, const char *name)
{
    if (frame->file != HASH_TABLE_NONE)
        return frame->mapped_offset == PERF_NOT_PRINTED ? frame->address : frame->mapped_offset;
    return *name ? frame->address ^ (uint64_t)xcrc32((const uint8_t *)name, strlen(name), 0) << 32 : frame->address;
}

static uint32_t get_frame_index(const struct perf_text *text, const struct perf_text_stack *stack)
{
    return ((const struct perf_text_level *)hash_table_at(&text->levels, stack->level))->frame;
}

static struct resolved_frame get_resolved_frame(struct perf_importer *importer, uint32_t index)
{
    const struct perf_text_frame *frame = perf_text_get_frame(&importer->text, index);
    if (importer->resolved_frames[index].binary != RECORDING_NONE)
        return importer->resolved_frames[index];
    return (struct resolved_frame){get_unread_address(frame, perf_text_get_name(&importer->text, frame->symbol)),
                                   get_unread_binary(importer, frame), .needs_names = true};
}

static uint32_t add_location(struct perf_importer *importer, const struct perf_text_stack *stack)
{
    uint32_t index = get_frame_index(&importer->text, stack);
    const struct perf_text_frame *frame = perf_text_get_frame(&importer->text, index);
    if (frame->in_kernel)
        return perf_kernel_add_location(&importer->text, importer->search->source, frame, stack->is_caller,
                                        importer->recording);
    struct resolved_frame resolved = get_resolved_frame(importer, index);
    /* perf's DWARF unwinder has already subtracted 1. The address is then still inside the call instruction. */
    uint32_t location =
        recording_add_location(importer->recording, resolved.binary, resolved.address - stack->is_caller);
    bool has_names = frame->file == HASH_TABLE_NONE || !importer->files[frame->file].has_unreliable_names;
    if (resolved.needs_names && has_names &&
        recording_get_location(importer->recording, location)->frame == RECORDING_NONE)
        recording_get_location(importer->recording, location)->frame = add_printed_names(importer, stack->level);
    return location;
}

/* For an inlined function without a name, perf prints the enclosing function twice. Skips those duplicates: perf's
 * DWARF unwinder never gives a real caller the sampled address. */
static uint32_t find_real_caller(const struct perf_text *text, const struct perf_text_stack *stack)
{
    uint32_t caller = stack->caller;
    while (text->has_inlined && !stack->is_caller && caller != HASH_TABLE_NONE &&
           get_frame_index(text, hash_table_at(&text->stacks, caller)) == get_frame_index(text, stack))
        caller = ((const struct perf_text_stack *)hash_table_at(&text->stacks, caller))->caller;
    return caller;
}

/* Returns the index in `calls` of the call from `caller` to `location`, or HASH_TABLE_NONE if it cannot be checked. */
static uint32_t add_call(struct perf_importer *importer, struct hash_table *calls, uint32_t caller, uint32_t location)
{
    const struct perf_text_stack *stack =
        caller == HASH_TABLE_NONE ? NULL : hash_table_at(&importer->text.stacks, caller);
    if (!stack || !stack->is_caller)
        return HASH_TABLE_NONE;
    struct resolved_frame resolved = importer->resolved_frames[get_frame_index(&importer->text, stack)];
    const struct recording_location *callee = recording_get_location(importer->recording, location);
    struct perf_call call = {resolved.address, callee->address, resolved.binary, .callee_binary = callee->binary};
    return resolved.binary == RECORDING_NONE ? HASH_TABLE_NONE : hash_table_intern(calls, &call);
}

static uint32_t add_skipped_callers(struct recording *recording, uint32_t stack, struct perf_skipped_caller skipped)
{
    if (skipped.binary != RECORDING_NONE)
        stack =
            recording_add_stack(recording, stack, recording_add_location(recording, skipped.binary, skipped.address));
    if (!skipped.has_gap)
        return stack;
    uint32_t binary =
        add_unread_binary(recording, "[skipped]", "these are the callers that perf's call chains skipped");
    return recording_add_stack(recording, stack, recording_add_location(recording, binary, 0));
}

/* Returns the recording's index for each of the text's stacks. The caller frees the result. */
static uint32_t *add_stacks(struct perf_importer *importer)
{
    const struct perf_text *text = &importer->text;
    AUTO_FREE struct imported_stack *imported = xcalloc(text->stacks.count, sizeof(*imported));
    CLEANUP(hash_table_deinit) struct hash_table calls = PERF_CALLS_EMPTY;
    for (uint32_t i = 0; i < text->stacks.count; i++) {
        const struct perf_text_stack *stack = hash_table_at(&text->stacks, i);
        uint32_t caller = find_real_caller(text, stack), location = add_location(importer, stack);
        imported[i] = (struct imported_stack){caller, location, add_call(importer, &calls, caller, location)};
    }
    AUTO_ERROR struct error *error =
        perf_calls_find_skipped(&calls, importer->recording, importer->search->debug_directories);
    if (error)
        log_message("callers that perf's call chains skipped are not restored: %s", error->message);
    uint32_t *stacks = xcalloc(text->stacks.count, sizeof(*stacks));
    for (uint32_t i = 0; i < text->stacks.count; i++) {
        uint32_t caller = imported[i].caller == HASH_TABLE_NONE ? RECORDING_NONE : stacks[imported[i].caller];
        if (imported[i].call != HASH_TABLE_NONE)
            caller = add_skipped_callers(importer->recording, caller,
                                         ((const struct perf_call *)hash_table_at(&calls, imported[i].call))->skipped);
        stacks[i] = recording_add_stack(importer->recording, caller, imported[i].location);
    }
    return stacks;
}

/* `events` has the recording's index for each of the text's events. */
static void add_samples(struct perf_importer *importer, const uint32_t *events)
{
    const struct perf_text *text = &importer->text;
    AUTO_FREE uint32_t *stacks = add_stacks(importer);
    HASH_TABLE_FOR_EACH (struct recording_sample, printed, text->samples) {
        struct recording_sample sample = *printed;
        sample.event = events[sample.event];
        sample.stack = sample.stack == HASH_TABLE_NONE ? RECORDING_NONE : stacks[sample.stack];
        recording_add_sample(importer->recording, &sample);
    }
}

/* Adds a frame for each address of the ranges, so that they are resolved and verified like those of the samples. */
static void add_branch_frames(struct perf_text *text, const uint32_t *events)
{
    HASH_TABLE_FOR_EACH (struct recording_range, range, text->branch_records.ranges) {
        range->event = events[range->event];
        perf_text_add_branch_frame(text, (struct branch_location){range->first, range->binary});
        uint32_t source = perf_text_add_branch_frame(text, (struct branch_location){range->last, range->binary});
        perf_text_get_frame(text, source)->is_branch = true;
        if (range->target_binary != RECORDING_NONE)
            perf_text_add_branch_frame(text, (struct branch_location){range->target, range->target_binary});
    }
}

static uint32_t resolve_branch_location(void *context, struct branch_location location, uint64_t *address)
{
    struct perf_importer *importer = context;
    struct resolved_frame resolved = importer->resolved_frames[perf_text_add_branch_frame(&importer->text, location)];
    *address = resolved.address;
    return resolved.binary;
}

/* If the text names no file at all, --elf is the file of every frame. Returns its index then, or HASH_TABLE_NONE. */
static uint32_t add_elf_file(struct perf_text *text, const char *elf)
{
    HASH_TABLE_FOR_EACH (struct perf_text_frame, frame, text->frames)
        if (frame->file != HASH_TABLE_NONE)
            return HASH_TABLE_NONE;
    return elf ? perf_mappings_locate_in_file(&text->mappings, PERF_ANY_ADDRESS_SPACE, 0, elf).file : HASH_TABLE_NONE;
}

static void report_unused_options(const struct perf_importer *importer)
{
    const struct perf_search *search = importer->search;
    if (search->elf && !importer->uses_elf_option)
        log_message("--elf %s had no effect: it matches none of the sampled code", search->elf);
    if (search->debug_directories.count && !importer->uses_debug_directory)
        log_message("--debug-dir had no effect on the search: no sampled binary or its debug file was found there");
}

static void importer_deinit(struct perf_importer *importer)
{
    for (size_t i = 0; importer->files && i < importer->text.mappings.files.count; i++)
        free(importer->files[i].error_message);
    free(importer->files);
    free(importer->resolved_frames);
    perf_text_deinit(&importer->text);
}

struct error *perf_script_read(struct line_reader *lines, const struct perf_search *search, const char *count_event,
                               struct recording *recording)
{
    CLEANUP(importer_deinit) struct perf_importer importer = {.recording = recording, .search = search};
    struct perf_text *text = &importer.text;
    perf_text_init(text);
    TRY(perf_reader_read(lines, search->source, text, recording));
    if (!text->samples.count)
        return error_create("%s holds no samples%s", lines->name,
                            recording_get_counter(recording, "lost.no_address")
                                ? " with an address; keep ip among the -F fields of `perf script`"
                                : "");
    if (text->rank_increase < -MAX_RANK_DECREASE && !search->source->is_perf_data)
        return error_create("%s has call chains that begin with the outermost caller; remove call-graph.order from "
                            "perf's configuration, or pass perf.data itself to `import`",
                            lines->name);
    AUTO_FREE uint32_t *events = xcalloc(text->events.rows.count, sizeof(*events));
    TRY(perf_event_table_finish(&text->events, count_event, recording, events));
    add_branch_frames(text, events);
    resolve_frames(&importer, add_elf_file(text, search->elf));
    add_samples(&importer, events);
    branch_records_finish(&text->branch_records, resolve_branch_location, &importer, recording);
    uint64_t unresolved_count = recording_get_counter(recording, "branch_records.dropped.no_binary");
    if (unresolved_count && !text->mappings.mappings.count)
        log_message("%" PRIu64
                    " branch entries are left out, since %s has no mappings; run `perf script` with --show-mmap-events",
                    unresolved_count, lines->name);
    report_unused_options(&importer);
    return NULL;
}
