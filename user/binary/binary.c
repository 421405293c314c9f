#include "binary/binary.h"

#include <elfutils/libdwelf.h>

#include "binary/debuginfod.h"
#include "binary/dwarf/debug_sections.h"
#include "binary/elf/build_id.h"
#include "binary/kernel/kernel_module.h"
#include "binary/toolchain.h"

const struct elf_file *binary_get_any_file(const struct binary *binary)
{
    return binary->files.code.path ? &binary->files.code.elf : &binary->files.debug.elf;
}

unsigned binary_get_rustc_release(const struct binary *binary, enum dwarf_producer producer)
{
    return producer == PRODUCER_RUSTC ? toolchain_get_rustc_release(binary_get_any_file(binary), binary->dwarf) : 0;
}

static const char *get_debuginfod_hint(const struct file_search_result *files)
{
    return files->queried_debuginfod ? debuginfod_get_failure_hint() : "";
}

static struct file_search_match *get_dwarf_file(struct binary *binary)
{
    return binary->files.code.debug_level >= binary->files.debug.debug_level ? &binary->files.code
                                                                             : &binary->files.debug;
}

/* libdw's own search accepts any file of that name, and does not report a missing one. */
static struct error *open_dwz_file(struct binary *binary, const struct file_search_match *file,
                                   struct string_list debug_directories)
{
    if (elf_file_find_section(&file->elf, ".debug_sup"))
        return error_create("libdw cannot follow the .debug_sup section of %s; run dwz without --dwarf-5", file->path);
    const char *name;
    const void *id;
    ssize_t size = dwelf_dwarf_gnu_debugaltlink(binary->dwarf, &name, &id);
    if (size <= 0)
        return NULL;
    AUTO_FREE char *build_id = build_id_from_bytes(id, size);
    int directory_length = *name == '/' ? 0 : lbasename(file->path) - file->path;
    AUTO_FREE char *path = string_format("%.*s%s", directory_length, file->path, name);
    struct file_search search = {.build_id = build_id,
                                 .name = lbasename(name),
                                 .descriptor = -1,
                                 .likely_path = path,
                                 .debug_directories = debug_directories,
                                 .debug_only = true};
    file_search_run(&search, &binary->dwz_files);
    if (!binary->dwz_files.debug.path)
        return error_create("the debug information needs the dwz file %s, %s%s; pass --debug-dir with "
                            "a directory that holds it",
                            path, binary->dwz_files.skipped_reason ? "but " : "which is missing",
                            binary->dwz_files.skipped_reason ?: "");
    TRY(debug_sections_open(&binary->dwz_files.debug.elf, binary->dwz_files.debug.path, &binary->dwz_dwarf));
    dwarf_setalt(binary->dwarf, binary->dwz_dwarf);
    return NULL;
}

static struct error *load_dwarf(struct binary *binary, const struct file_search *search)
{
    struct file_search_match *file = get_dwarf_file(binary);
    if (file_search_has_dwarf(&binary->files)) {
        TRY(debug_sections_open(&file->elf, file->path, &binary->dwarf));
        return open_dwz_file(binary, file, search->debug_directories);
    }
    const struct elf_file *elf = binary_get_any_file(binary);
    const char *flags = toolchain_is_go(elf)
                            ? "no -s or -w in -ldflags"
                            : toolchain_get_flags(toolchain_detect(elf), toolchain_get_rustc_release(elf, NULL));
    if (binary->files.skipped_reason)
        return error_create("no debug information: %s; pass --debug-dir with the right file, or rebuild with %s",
                            binary->files.skipped_reason, flags);
    return error_create("no debug information; rebuild with %s, or pass --debug-dir%s", flags,
                        get_debuginfod_hint(&binary->files));
}

static struct error *create_not_found_error(const struct file_search_result *files, const struct file_search *search)
{
    if (files->skipped_reason)
        return error_create("%s; pass --debug-dir with a directory that holds the sampled build (%s)",
                            files->skipped_reason, search->build_id);
    return error_create("cannot find %s (build ID %s); pass --debug-dir with a directory that holds it%s",
                        search->paths.count ? search->paths.items[0] : "the file", search->build_id,
                        get_debuginfod_hint(files));
}

/* Some strip tools remove the probes, which the debug file then has. */
static struct error *load_probes(struct binary *binary)
{
    const struct elf_file *file = binary_get_any_file(binary);
    if (binary->files.debug.path && !elf_file_read_section(file, ".pseudo_probe").size)
        file = &binary->files.debug.elf;
    return probe_table_init(&binary->probes, elf_file_read_section(file, ".pseudo_probe_desc"),
                            elf_file_read_section(file, ".pseudo_probe"), &binary->symbols);
}

static struct error *link_if_relocatable(struct file_search_match *file)
{
    return file->path && file->elf.header.e_type == ET_REL ? kernel_module_link(&file->elf, file->descriptor) : NULL;
}

struct error *binary_init(struct binary *binary, const struct file_search *search)
{
    *binary = (struct binary){0};
    struct file_search_result *files = &binary->files;
    file_search_run(search, files);
    if (!files->code.path && !files->debug.path)
        return create_not_found_error(files, search);
    TRY(link_if_relocatable(&files->code));
    TRY(link_if_relocatable(&files->debug));
    binary->dwarf_error = load_dwarf(binary, search);
    if (binary->dwarf_error)
        dwarf_end(TAKE(binary->dwarf));
    symbols_init(&binary->symbols, binary_get_any_file(binary), files->debug.path ? &files->debug.elf : NULL,
                 binary->dwarf);
    binary->index = inline_index_create(binary->dwarf, get_dwarf_file(binary)->path, &binary->symbols);
    if (binary->symbols.pseudo_probes)
        binary->probes_error = load_probes(binary);
    return NULL;
}

struct error *binary_init_from_file(struct binary *binary, int descriptor, const char *path,
                                    struct string_list debug_directories, const char *hint)
{
    *binary = (struct binary){0};
    CLEANUP(elf_file_deinit) struct elf_file file = {0};
    AUTO_ERROR struct error *error = elf_file_init(&file, descriptor);
    if (error)
        return error_create("%s%s", error->message, hint);
    if (file.header.e_type != ET_EXEC && file.header.e_type != ET_DYN)
        return error_create("the file is not linked; name the program or shared library that contains it");
    AUTO_FREE char *build_id = build_id_compute(&file), *code_hash = build_id_hash_code(&file),
                   *real_path = lrealpath(path);
    struct file_search search = {build_id,
                                 lbasename(real_path),
                                 descriptor,
                                 .paths = {.items = (const char *[]){real_path}, .count = 1},
                                 .debug_directories = debug_directories,
                                 .code_hash = code_hash};
    return binary_init(binary, &search);
}

void binary_deinit(struct binary *binary)
{
    error_destroy(binary->probes_error);
    probe_table_deinit(&binary->probes);
    inline_index_destroy(binary->index);
    symbols_deinit(&binary->symbols);
    error_destroy(binary->dwarf_error);
    dwarf_end(binary->dwarf);
    dwarf_end(binary->dwz_dwarf);
    file_search_result_deinit(&binary->dwz_files);
    file_search_result_deinit(&binary->files);
    *binary = (struct binary){0};
}

struct error *binary_check_dwo_files(const struct binary *binary)
{
    const struct string_list *errors = inline_index_get_dwo_errors(binary->index);
    if (errors->count > 1)
        return error_create("%s (and %zu more such files)", errors->items[0], errors->count - 1);
    return errors->count ? error_create("%s", errors->items[0]) : NULL;
}
