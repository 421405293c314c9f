#include "import/perf/perf_search.h"

#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "binary/elf/build_id.h"
#include "util/file.h"
#include "util/process/reply.h"

struct perf_searcher {
    const struct perf_search *search;
    const struct perf_file *file;
    const char *name, *gnu_build_id;
    bool is_inode_unchanged; /* The file at the printed path is the one that was mapped. */
    struct perf_match match;
    struct perf_search_result *result;
    bool found;
    struct error *rejection; /* Why the first file of the expected name was rejected. */
};

static size_t get_result_size(const struct perf_frame_list *frames)
{
    return sizeof(struct perf_search_result) + frames->count * sizeof(uint64_t);
}

static bool is_at_printed_path(const struct perf_searcher *searcher, const char *path)
{
    AUTO_FREE char *canonical = lrealpath(path), *printed = lrealpath(searcher->file->path);
    return strcmp(canonical, printed) == 0;
}

static bool is_newer_than_input(const struct perf_source *source, int descriptor)
{
    return source->mtime && file_get_mtime(descriptor) > source->mtime;
}

/* Accepts the binary with `build_id`, and its debug file, if they match the frames that perf printed. */
static struct error *try_build(struct perf_searcher *searcher, const char *build_id, const char *code_hash,
                               const char *path)
{
    struct file_search search = {build_id,
                                 lbasename(path),
                                 .descriptor = -1,
                                 .paths = {&path, 1, 1},
                                 .debug_directories = searcher->search->debug_directories,
                                 .code_hash = code_hash};
    CLEANUP(file_search_result_deinit) struct file_search_result files;
    file_search_run(&search, &files);
    if (!files.code.path)
        return error_create("has no code");
    struct perf_match *match = &searcher->match;
    bool is_mapped_file = searcher->is_inode_unchanged && is_at_printed_path(searcher, path);
    match->same_name = strcmp(lbasename(path), searcher->name) == 0;
    /* perf reads the build IDs of its header when recording ends, and a file may have been replaced by then. */
    match->is_same_code = *searcher->file->build_id || (match->same_build_id && is_mapped_file);
    TRY(perf_match_run(match, &files));
    struct perf_search_result *result = searcher->result;
    result->is_verified = match->same_build_id || is_mapped_file || match->has_evidence;
    result->uses_elf_option = path == searcher->search->elf;
    if (!result->is_verified && (path == searcher->file->path || !match->same_name))
        return error_create("cannot be verified, since the input has no matching build ID, symbol or inode%s",
                            searcher->file->inode ? "" : " (from --show-mmap-events)");
    /* A rebuild can keep the few addresses that were sampled, so only a build ID outweighs these signs of one. */
    bool may_be_rebuilt = path == searcher->file->path && !match->same_build_id && !is_mapped_file;
    if (may_be_rebuilt && is_newer_than_input(searcher->search->source, files.code.descriptor))
        return error_create("is newer than the input, which has no build ID to verify it");
    result->has_other_inode = may_be_rebuilt && searcher->file->inode;
    result->uses_debug_directory = file_search_uses_directories(&files, search.debug_directories);
    snprintf(result->build_id, sizeof(result->build_id), "%s", build_id);
    AUTO_FREE char *actual_code_hash = build_id_hash_code(&files.code.elf);
    snprintf(result->code_hash, sizeof(result->code_hash), "%s", actual_code_hash);
    snprintf(result->path, sizeof(result->path), "%s", files.code.path);
    snprintf(result->soname, sizeof(result->soname), "%s", elf_file_get_soname(&files.code.elf));
    result->mtime = file_get_mtime(files.code.descriptor);
    result->machine = files.code.elf.header.e_machine;
    result->has_all_names = searcher->match.has_all_names;
    searcher->found = true;
    return NULL;
}

/* Before Linux 5.10, perf padded a shorter build ID to 20 bytes with zeros. */
static bool is_same_build_id(const char *note, const char *recorded)
{
    size_t length = strlen(note);
    return length && strncmp(note, recorded, length) == 0 && !recorded[length + strspn(recorded + length, "0")];
}

static struct error *try_descriptor(struct perf_searcher *searcher, int descriptor, const char *path)
{
    CLEANUP(elf_file_deinit) struct elf_file file = {0};
    AUTO_ERROR struct error *error = elf_file_init(&file, descriptor);
    if (error)
        return error_create("is not an ELF file");
    AUTO_FREE char *build_id = build_id_compute(&file), *note = build_id_read_note(&file);
    if (*searcher->gnu_build_id && !is_same_build_id(note ?: "", searcher->gnu_build_id))
        return error_create("is another build than the one sampled (%s)", searcher->gnu_build_id);
    if (!*searcher->gnu_build_id && path != searcher->search->elf && is_at_printed_path(searcher, path)) {
        if (searcher->file->is_deleted)
            return error_create("is not the sampled file, which perf marks as deleted");
        if (searcher->file->is_replaced && !searcher->is_inode_unchanged)
            return error_create("is one of several files that ran under this path, and cannot be verified");
    }
    AUTO_FREE char *code_hash = build_id_hash_code(&file);
    return try_build(searcher, build_id, code_hash, path);
}

static void try_path(struct perf_searcher *searcher, const char *path)
{
    AUTO_CLOSE int descriptor = searcher->found || !path ? -1 : file_open_regular(AT_FDCWD, path);
    AUTO_ERROR struct error *error = descriptor < 0 ? NULL : try_descriptor(searcher, descriptor, path);
    if (error && !searcher->rejection && strcmp(lbasename(path), searcher->name) == 0)
        searcher->rejection = error_create(
            "%s %s; pass the sampled build with --elf, or its directory with --debug-dir", path, error->message);
}

static bool visit_path(void *context, const char *path, int depth __attribute__((unused)))
{
    struct perf_searcher *searcher = context;
    if (strcmp(lbasename(path), searcher->name) == 0)
        try_path(searcher, path);
    return searcher->found;
}

/* `perf record` links the sampled files into its build ID cache, where they survive a rebuild. */
static void try_build_id_cache(struct perf_searcher *searcher)
{
    const char *id = searcher->gnu_build_id;
    AUTO_FREE char *path = string_format("%s/.debug/.build-id/%.2s/%s/elf", getenv("HOME") ?: "", id, id + 2);
    try_path(searcher, path);
}

static struct error *run_search(void *argument, FILE *output)
{
    struct perf_searcher *searcher = argument;
    AUTO_FREE struct perf_search_result *result = searcher->result =
        xcalloc(1, get_result_size(searcher->match.frames));
    searcher->match.addresses = searcher->result->addresses;
    const char *elf = searcher->search->elf;
    /* The user's files come first, but an --elf file of another name is the last resort. */
    bool elf_has_same_name = elf && strcmp(lbasename(elf), searcher->name) == 0;
    try_path(searcher, elf_has_same_name ? elf : NULL);
    if (!searcher->found)
        file_search_walk_directories(searcher->search->debug_directories, visit_path, searcher);
    try_path(searcher, searcher->file->path);
    try_path(searcher, elf_has_same_name ? NULL : elf);
    if (!searcher->found && *searcher->gnu_build_id)
        error_destroy(try_build(searcher, searcher->gnu_build_id, NULL, searcher->file->path));
    if (*searcher->gnu_build_id)
        try_build_id_cache(searcher);
    if (!searcher->found)
        return searcher->rejection
                   ?: error_create("cannot find %s; pass --debug-dir with a directory that holds it",
                                   searcher->file->path);
    error_destroy(searcher->rejection);
    reply_write(output, result, get_result_size(searcher->match.frames));
    return NULL;
}

/* File systems reuse an inode's number at once, but with a new generation. A write in place changes only the mtime. */
static bool is_inode_unchanged(const struct perf_source *source, const struct perf_file *file)
{
    AUTO_CLOSE int descriptor = file->inode && !file->is_deleted ? file_open_regular(AT_FDCWD, file->path) : -1;
    struct stat status;
    if (descriptor < 0 || fstat(descriptor, &status) || status.st_ino != file->inode ||
        is_newer_than_input(source, descriptor))
        return false;
    long generation = 0;
    return !file->generation || ioctl(descriptor, FS_IOC_GETVERSION, &generation) ||
           (uint32_t)generation == file->generation;
}

/* The header's build ID is that of the last file at a path. */
static const char *get_build_id(const struct perf_source *source, const struct perf_file *file)
{
    const char *id = *file->build_id || file->is_deleted || file->is_replaced
                         ? file->build_id
                         : perf_source_get_build_id(source, file->path);
    return build_id_is_valid(id) ? id : "";
}

bool perf_search_has_unreliable_names(const struct perf_source *source, const struct perf_file *file)
{
    return (source->is_perf_data || file->is_replaced) && !*get_build_id(source, file) &&
           !is_inode_unchanged(source, file);
}

struct error *perf_search_run(const struct perf_search *search, const struct perf_text *text, uint32_t index,
                              const struct perf_frame_list *frames, struct perf_search_result **result)
{
    const struct perf_file *file = &text->mappings.files.items[index];
    const char *gnu_build_id = get_build_id(search->source, file);
    struct perf_searcher searcher = {
        search,
        file,
        lbasename(file->path),
        gnu_build_id,
        is_inode_unchanged(search->source, file),
        .match = {text, frames, .same_build_id = *gnu_build_id,
                  .ignores_names = perf_search_has_unreliable_names(search->source, file)}};
    CLEANUP(reply_deinit) struct reply reply = {0};
    TRY(reply_run_job(&reply, &(struct worker_job){run_search, &searcher, -1, .sandbox = SANDBOX_PARSER}));
    AUTO_FREE struct perf_search_result *received = xmalloc(get_result_size(frames));
    reply_read_value(&reply, received, get_result_size(frames));
    TRY(reply_check(
        &reply, !received->build_id[sizeof(received->build_id) - 1] && !received->path[sizeof(received->path) - 1] &&
                    !received->code_hash[sizeof(received->code_hash) - 1] && build_id_is_valid(received->build_id)));
    received->soname[sizeof(received->soname) - 1] = '\0';
    *result = TAKE(received);
    return NULL;
}
