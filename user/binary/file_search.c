#include "binary/file_search.h"

#include <elfutils/libdwelf.h>
#include <errno.h>
#include <fts.h>
#include <sys/param.h>
#include <zlib.h>

#include "binary/debuginfod.h"
#include "binary/dwarf/debug_sections.h"
#include "binary/elf/build_id.h"
#include "util/file.h"

#define SYSTEM_DEBUG_DIRECTORY "/usr/lib/debug"

struct search_state {
    const struct file_search *search;
    struct file_search_result *result;
    const char *gnu_build_id; /* NULL if the build has no note. */
    /* From the .gnu_debuglink section of the binary, once that is found. */
    const char *link_name;
    GElf_Word link_checksum;
};

static void match_deinit(struct file_search_match *file)
{
    if (file->path)
        close(file->descriptor);
    elf_file_deinit(&file->elf);
    free(file->path);
    *file = (struct file_search_match){0};
}

void file_search_result_deinit(struct file_search_result *result)
{
    match_deinit(&result->code);
    match_deinit(&result->debug);
    free(TAKE(result->skipped_reason));
}

static bool has_section_data(const struct file_search_match *file, const char *section)
{
    GElf_Shdr header;
    return gelf_getshdr(elf_file_find_section(&file->elf, section), &header) && header.sh_type != SHT_NOBITS;
}

static enum file_search_debug_level get_debug_level(const struct file_search_match *file)
{
    if (has_section_data(file, ".debug_info") || has_section_data(file, ".zdebug_info"))
        return debug_sections_decompress_non_zlib(&file->elf) ? DEBUG_LEVEL_DWARF : DEBUG_LEVEL_UNREADABLE_DWARF;
    return has_section_data(file, ".symtab") ? DEBUG_LEVEL_SYMBOLS : DEBUG_LEVEL_NONE;
}

static enum file_search_debug_level get_best_debug_level(const struct file_search_result *result)
{
    return MAX(result->code.debug_level, result->debug.debug_level);
}

bool file_search_has_own_dwarf(const struct file_search_result *result)
{
    if (result->code.debug_level >= DEBUG_LEVEL_UNREADABLE_DWARF)
        return true;
    return result->debug.debug_level >= DEBUG_LEVEL_UNREADABLE_DWARF && !result->queried_debuginfod &&
           !strstr(result->debug.path, SYSTEM_DEBUG_DIRECTORY "/");
}

bool file_search_has_dwarf(const struct file_search_result *result)
{
    return get_best_debug_level(result) >= DEBUG_LEVEL_UNREADABLE_DWARF;
}

/* A debug-only file keeps the headers of its code, without the bytes. */
static bool has_code(const struct file_search_match *file)
{
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf.elf, section));)
        if (gelf_getshdr(section, &header) && (header.sh_flags & SHF_EXECINSTR) && header.sh_size)
            return header.sh_type != SHT_NOBITS;
    return file->elf.segments.count > 0;
}

static bool is_complete(const struct search_state *state)
{
    return (state->result->code.path || state->search->debug_only) &&
           get_best_debug_level(state->result) == DEBUG_LEVEL_DWARF;
}

/* Without a build ID note, only the .gnu_debuglink checksum relates a debug-only file to its binary. */
static bool is_same_build(const struct search_state *state, const struct file_search_match *file)
{
    const char *build_id = state->search->build_id;
    if (state->gnu_build_id && (!has_code(file) || strcmp(state->gnu_build_id, build_id) == 0)) {
        AUTO_FREE char *note = build_id_read_note(&file->elf);
        return note && strcmp(note, state->gnu_build_id) == 0;
    }
    if (!has_code(file)) {
        size_t size = 0;
        const Bytef *image = (const Bytef *)elf_rawfile(file->elf.elf, &size);
        return state->link_name && crc32_z(0, image, size) == state->link_checksum;
    }
    AUTO_FREE char *actual_build_id = build_id_compute(&file->elf);
    return strcmp(actual_build_id, build_id) == 0;
}

static bool has_same_code(const struct search_state *state, const struct file_search_match *file)
{
    const char *code_hash = state->search->code_hash ?: "";
    return has_code(file) ? build_id_matches_code(&file->elf, code_hash)
                          : build_id_matches_layout(&file->elf, code_hash);
}

static void move_match(struct file_search_match *destination, struct file_search_match *file)
{
    match_deinit(destination);
    *destination = *file;
    *file = (struct file_search_match){0};
}

/* libelf reports no sections for a truncated file. */
static bool is_truncated(const struct elf_file *file)
{
    return file->header.e_shnum && !elf_file_has_sections(file);
}

/* Takes ownership of `descriptor`. Returns why an ELF file was rejected, or NULL. */
static const char *try_descriptor(struct search_state *state, int descriptor)
{
    if (descriptor < 0)
        return NULL;
    /* The canonical path, relative to which libdw searches for .dwo files. */
    AUTO_FREE char *link = string_format("/proc/self/fd/%d", descriptor);
    CLEANUP(match_deinit) struct file_search_match file = {.path = lrealpath(link), .descriptor = descriptor};
    AUTO_ERROR struct error *error = elf_file_init(&file.elf, descriptor);
    if (error)
        return NULL;
    const char *corruption = is_truncated(&file.elf) ? "is truncated" : NULL;
    if (!is_same_build(state, &file))
        return corruption ?: "is from another build";
    if (!has_same_code(state, &file))
        return corruption ?: "has the same build ID but different code";
    file.debug_level = get_debug_level(&file);
    struct file_search_result *result = state->result;
    if (!corruption && !result->code.path && has_code(&file)) {
        move_match(&result->code, &file);
        state->link_name = dwelf_elf_gnu_debuglink(result->code.elf.elf, &state->link_checksum);
    } else if (file.debug_level > get_best_debug_level(result)) {
        move_match(&result->debug, &file);
    }
    return corruption;
}

static bool has_likely_name(const struct search_state *state, const char *name)
{
    const char *expected = state->search->name;
    size_t length = strlen(expected);
    return (strncmp(name, expected, length) == 0 && (!name[length] || strcmp(name + length, ".debug") == 0)) ||
           (state->link_name && strcmp(name, state->link_name) == 0);
}

__attribute__((format(printf, 2, 3))) static void try_path(struct search_state *state, const char *format, ...)
{
    if (is_complete(state))
        return;
    AUTO_FREE char *path = STRING_FORMAT_VARARGS(format);
    int descriptor = file_open_regular(AT_FDCWD, path);
    const char *reason = descriptor < 0 && errno == EACCES && has_likely_name(state, lbasename(path))
                             ? "may not be read without privileges"
                             : try_descriptor(state, descriptor);
    if (reason && !state->result->skipped_reason)
        state->result->skipped_reason = concat(path, " ", reason, NULL);
}

static void try_build_id(struct search_state *state, const char *directory)
{
    const char *id = state->gnu_build_id;
    if (id) {
        try_path(state, "%s/.build-id/%.2s/%s", directory, id, id + 2);
        try_path(state, "%s/.build-id/%.2s/%s.debug", directory, id, id + 2);
    }
}

static void try_debug_link(struct search_state *state, const char *path)
{
    int length = lbasename(path) - path;
    AUTO_FREE char *name =
        state->link_name ? xstrdup(lbasename(state->link_name)) : string_format("%s.debug", lbasename(path));
    try_path(state, "%.*s%s", length, path, name);
    try_path(state, "%.*s.debug/%s", length, path, name);
    try_path(state, SYSTEM_DEBUG_DIRECTORY "/%.*s%s", length, path, name);
}

void file_search_walk_directories(struct string_list directories, file_search_visitor *visit, void *context)
{
    bool is_done = false;
    for (size_t i = 0; !is_done && i < directories.count; i++) {
        FTS *tree = fts_open((char *[]){(char *)directories.items[i], NULL},
                             FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR | FTS_NOSTAT, NULL);
        if (!tree)
            continue;
        for (FTSENT *entry; !is_done && (entry = fts_read(tree));) {
            if (entry->fts_info == FTS_D && strcmp(entry->fts_name, ".build-id") == 0)
                fts_set(tree, entry, FTS_SKIP);
            else
                is_done = visit(context, entry->fts_path, entry->fts_level);
        }
        fts_close(tree);
    }
}

/* Opens every file at depth 1, and deeper files only if their name matches: build trees are large. */
static bool visit_path(void *context, const char *path, int depth)
{
    struct search_state *state = context;
    if (has_likely_name(state, lbasename(path)))
        try_path(state, "%s", path);
    else if (depth == 1)
        try_descriptor(state, file_open_regular(AT_FDCWD, path));
    return is_complete(state);
}

static void try_by_name(struct search_state *state)
{
    ARRAY_FOR_EACH (path, state->search->paths)
        try_debug_link(state, *path);
    if (!is_complete(state))
        file_search_walk_directories(state->search->debug_directories, visit_path, state);
}

void file_search_run(const struct file_search *search, struct file_search_result *result)
{
    *result = (struct file_search_result){0};
    AUTO_FREE char *gnu_build_id = build_id_extract_note(search->build_id);
    struct search_state state = {search, result, .gnu_build_id = gnu_build_id};
    /* --debug-dir comes first, since .dwo files are searched for next to the selected file. */
    ARRAY_FOR_EACH (directory, search->debug_directories) {
        try_build_id(&state, *directory);
        try_path(&state, "%s/%s", *directory, lbasename(search->name));
    }
    if (search->descriptor >= 0)
        try_descriptor(&state, fcntl(search->descriptor, F_DUPFD_CLOEXEC, 0));
    if (search->likely_path)
        try_path(&state, "%s", search->likely_path);
    ARRAY_FOR_EACH (path, search->paths)
        try_path(&state, "%s", *path);
    try_build_id(&state, SYSTEM_DEBUG_DIRECTORY);
    const char *previous_link_name = state.link_name;
    try_by_name(&state);
    /* A binary that was found only now may name a debug file that the first pass skipped. */
    if (state.link_name != previous_link_name)
        try_by_name(&state);
    result->queried_debuginfod =
        gnu_build_id && !search->skips_debuginfod && !is_complete(&state) && debuginfod_is_enabled();
    if (result->queried_debuginfod && get_best_debug_level(result) != DEBUG_LEVEL_DWARF)
        try_descriptor(&state, debuginfod_fetch(gnu_build_id, DEBUGINFOD_DEBUG_FILE));
    if (result->queried_debuginfod && !result->code.path && !search->debug_only)
        try_descriptor(&state, debuginfod_fetch(gnu_build_id, DEBUGINFOD_EXECUTABLE));
}

/* `path` is canonical, or NULL. */
static bool is_in_directories(const char *path, struct string_list directories)
{
    for (size_t i = 0; path && i < directories.count; i++) {
        AUTO_FREE char *directory = lrealpath(directories.items[i]);
        if (strncmp(path, directory, strlen(directory)) == 0)
            return true;
    }
    return false;
}

bool file_search_uses_directories(const struct file_search_result *result, struct string_list directories)
{
    return is_in_directories(result->code.path, directories) || is_in_directories(result->debug.path, directories);
}
