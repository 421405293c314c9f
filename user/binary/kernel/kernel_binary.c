#include "binary/kernel/kernel_binary.h"

#include "binary/elf/symbol_table.h"
#include "binary/kernel/kernel_module.h"

#define DEBUG_MODULES_DIRECTORY "/usr/lib/debug/lib/modules/"
#define MODULES_DIRECTORY "/lib/modules/"

/* Around the release: where debug packages, and `make modules_install`, leave vmlinux. */
static const struct {
    const char *prefix, *suffix;
} image_paths[] = {
    {"/usr/lib/debug/boot/vmlinux-", ""},
    {DEBUG_MODULES_DIRECTORY, "/vmlinux"},
    {MODULES_DIRECTORY, "/build/vmlinux"},
    {"/boot/vmlinux-", ""},
};

static bool find_text_start(const struct binary *binary, uint64_t *address)
{
    struct symbol_table table = symbol_table_find(binary->symbols.symtab_file, SHT_SYMTAB);
    struct symbol_table_entry symbol;
    for (size_t index = 0; symbol_table_read_entry(&table, index, &symbol); index++) {
        *address = symbol.address;
        if (strcmp(symbol.name, "_stext") == 0)
            return true;
    }
    return false;
}

struct path_search {
    const char *module;
    struct string_table paths;
};

/* The kernel replaces each hyphen of a file's name with an underscore in the module's name. */
static bool add_module_path(void *context, const char *path, int depth)
{
    (void)depth;
    struct path_search *search = context;
    const char *file_name = lbasename(path), *module = search->module;
    while (*module && (*file_name == *module || (*file_name == '-' && *module == '_')))
        file_name++, module++;
    if (!*module && (strcmp(file_name, ".ko") == 0 || strcmp(file_name, ".ko.debug") == 0))
        string_table_intern(&search->paths, path);
    return false;
}

static void list_module_paths(struct path_search *search, struct string_list debug_directories, const char *release)
{
    file_search_walk_directories(debug_directories, add_module_path, search);
    AUTO_FREE char *debug_tree = concat(DEBUG_MODULES_DIRECTORY, release, NULL);
    AUTO_FREE char *installed_tree = concat(MODULES_DIRECTORY, release, NULL);
    /* Installed modules are stripped. They only supply the code that a debug file may lack. */
    if (*release && access(debug_tree, F_OK) == 0)
        file_search_walk_directories(
            (struct string_list){.items = (const char *[]){debug_tree, installed_tree}, .count = 2}, add_module_path,
            search);
}

struct error *kernel_binary_init(struct binary *binary, const struct kernel_binary_search *search)
{
    const char *release = strchr(search->release, '/') || *search->release == '.' ? "" : search->release;
    struct path_search found = {search->module, {0}};
    if (search->module)
        list_module_paths(&found, search->debug_directories, release);
    for (size_t i = 0; !search->module && *release && i < ARRAY_SIZE(image_paths); i++) {
        AUTO_FREE char *path = concat(image_paths[i].prefix, release, image_paths[i].suffix, NULL);
        string_table_intern(&found.paths, path);
    }
    CLEANUP(string_table_deinit) struct string_table paths = found.paths;
    AUTO_FREE char *name = search->module ? concat(search->module, ".ko", NULL) : xstrdup("vmlinux");
    TRY(binary_init(binary, &(struct file_search){search->build_id, name, .descriptor = -1,
                                                  .paths = {.items = (const char **)paths.items, .count = paths.count},
                                                  .debug_directories = search->debug_directories,
                                                  .skips_debuginfod = search->skips_debuginfod}));
    if (search->module)
        binary->address_base = KERNEL_MODULE_BASE;
    else if (!find_text_start(binary, &binary->address_base))
        return error_create("vmlinux is stripped: it has no symbol _stext; pass --debug-dir with its debug file");
    return NULL;
}
