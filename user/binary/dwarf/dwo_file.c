#include "binary/dwarf/dwo_file.h"

#include <dwarf.h>
#include <sys/stat.h>

#include "binary/dwarf/debug_sections.h"
#include "binary/dwarf/die.h"
#include "util/file.h"

static char *resolve_path(const char *directory, const char *name)
{
    return *name == '/' ? xstrdup(name) : concat(directory, name, NULL);
}

static bool is_special_file(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && !S_ISREG(status.st_mode);
}

/* Returns why libdw rejected the .dwo file at `path`, or NULL if there is no such file. */
static struct error *diagnose_existing_file(const char *path)
{
    AUTO_CLOSE int descriptor = file_open_regular(AT_FDCWD, path);
    if (descriptor < 0)
        return NULL;
    CLEANUP(elf_file_deinit) struct elf_file file = {0};
    TRY(error_context(elf_file_init(&file, descriptor), path));
    Dwarf *dwarf = NULL;
    struct error *error = debug_sections_open(&file, path, &dwarf);
    dwarf_end(dwarf);
    return error ?: error_create("the .dwo file %s is from another build; restore the right one", path);
}

/* Returns the path of a .dwp file next to `path`, or next to NAME if `path` is NAME.debug; or NULL. */
static char *find_dwp_file(const char *path)
{
    const char *dot = strrchr(lbasename(path), '.');
    int lengths[] = {strlen(path), dot ? dot - path : 0};
    for (size_t i = 0; i < ARRAY_SIZE(lengths) && lengths[i]; i++) {
        AUTO_FREE char *dwp_path = string_format("%.*s.dwp", lengths[i], path);
        if (stat(dwp_path, &(struct stat){0}) == 0)
            return TAKE(dwp_path);
    }
    return NULL;
}

static struct error *diagnose_open_failure(const char *path, const char *sibling_path, const char *build_path)
{
    TRY(diagnose_existing_file(build_path));
    TRY(diagnose_existing_file(sibling_path));
    AUTO_FREE char *dwp_path = find_dwp_file(path);
    if (dwp_path)
        return error_create("this libdw cannot read %s; restore %s, or name the package %s.dwp and use elfutils "
                            "0.191 or later",
                            dwp_path, build_path, path);
    return error_create("the .dwo file %s is missing; restore it%s%s, or rebuild without -gsplit-dwarf", build_path,
                        strcmp(build_path, sibling_path) != 0 ? " there or as " : "",
                        strcmp(build_path, sibling_path) != 0 ? sibling_path : "");
}

/* libdw searches the directory of `path` and the build directory, and would open even a pipe or a device. */
struct error *dwo_file_open(Dwarf_Die *skeleton, const char *path, Dwarf_Die *compile_unit)
{
    const char *name = die_get_string(skeleton, DW_AT_dwo_name) ?: die_get_string(skeleton, DW_AT_GNU_dwo_name);
    if (!name)
        return NULL;
    uint8_t type = 0;
    dwarf_cu_info(skeleton->cu, NULL, &type, NULL, NULL, NULL, NULL, NULL);
    /* Before DWARF 5, libdw infers the type, and misclassifies a skeleton unit that has children. */
    if (type == DW_UT_split_compile)
        return error_create("this libdw cannot open the .dwo file %s; rebuild with -gdwarf-5 or "
                            "-fno-split-dwarf-inlining",
                            name);
    AUTO_FREE char *directory = xstrndup(path, lbasename(path) - path), *sibling_path = resolve_path(directory, name);
    AUTO_FREE char *build_directory = concat(die_get_string(skeleton, DW_AT_comp_dir) ?: ".", "/", NULL);
    AUTO_FREE char *recorded_path = resolve_path(build_directory, name),
                   *build_path = resolve_path(directory, recorded_path);
    Dwarf_Die split_unit = {0};
    if (!is_special_file(sibling_path) && !is_special_file(build_path))
        dwarf_cu_info(skeleton->cu, NULL, NULL, NULL, &split_unit, NULL, NULL, NULL);
    if (!split_unit.addr)
        return diagnose_open_failure(path, sibling_path, build_path);
    TRY(debug_sections_check(&(struct elf_file){.elf = dwarf_getelf(dwarf_cu_getdwarf(split_unit.cu))},
                             stat(sibling_path, &(struct stat){0}) == 0 ? sibling_path : build_path));
    *compile_unit = split_unit;
    return NULL;
}
