#include "binary/profile_use.h"

#include <dwarf.h>

#include "binary/dwarf/die.h"
#include "binary/toolchain.h"

static bool has_prefix(const char *string, const char *prefix)
{
    return strncmp(string, prefix, strlen(prefix)) == 0;
}

static bool has_setting(struct bytes build_info, const char *prefix)
{
    return build_info.size && memmem(build_info.data, build_info.size, prefix, strlen(prefix));
}

/* `go build` compiles all packages with one profile, and lists it among the settings that `go version -m` prints. */
static enum profile_use_state read_go_state(const struct elf_file *file)
{
    struct bytes build_info = elf_file_read_section(file, ".go.buildinfo");
    if (has_setting(build_info, "\nbuild\t-pgo="))
        return PROFILE_USE_YES;
    return has_setting(build_info, "\nbuild\t") ? PROFILE_USE_NO : PROFILE_USE_UNKNOWN;
}

/* The options follow the compiler's version in `description`, a DW_AT_producer. The last one decides. clang ignores
 * these two without a file name, and GCC then reads a default file. */
static enum profile_use_state parse_options(const char *description, enum dwarf_producer producer)
{
    if ((producer != PRODUCER_CLANG && producer != PRODUCER_GCC) || !strstr(description, " -"))
        return PROFILE_USE_UNKNOWN;
    enum profile_use_state state = PROFILE_USE_NO;
    for (const char *option = description; (option = strstr(option + 1, " -f"));) {
        size_t length = strcspn(option + 1, " =");
        AUTO_FREE char *name = xstrndup(option + 1, length);
        if (strcmp(name, "-fno-profile-sample-use") == 0 || strcmp(name, "-fno-auto-profile") == 0)
            state = PROFILE_USE_NO;
        else if ((strcmp(name, "-fprofile-sample-use") == 0 || strcmp(name, "-fauto-profile") == 0) &&
                 (option[1 + length] == '=' || producer == PRODUCER_GCC))
            state = PROFILE_USE_YES;
    }
    return state;
}

/* GCC applies the profile before LTO, so the "GNU GIMPLE" units that LTO adds say nothing about it. */
static bool is_counted(Dwarf_Die *root, const char *description)
{
    return dwarf_srclang(root) != DW_LANG_Mips_Assembler && !has_prefix(description, "GNU GIMPLE") &&
           !has_prefix(die_get_string(root, DW_AT_comp_dir) ?: "", "/rustc/");
}

static void add_unit(struct profile_use *use, enum profile_use_state state, enum dwarf_producer producer)
{
    use->unit_counts[state]++;
    if (state == PROFILE_USE_UNKNOWN)
        use->unknown_producers |= 1U << producer;
}

struct profile_use profile_use_read(const struct binary *binary, const char **plain_unit_name)
{
    struct profile_use use = {0};
    const struct elf_file *file = binary_get_any_file(binary);
    bool is_go = toolchain_is_go(file);
    enum profile_use_state default_state = is_go ? read_go_state(file) : PROFILE_USE_UNKNOWN;
    *plain_unit_name = NULL;
    for (uint32_t i = 0; i < inline_index_count_compile_units(binary->index); i++) {
        Dwarf_Die root;
        inline_index_open_compile_unit(binary->index, i, &root);
        const char *description = die_get_string(&root, DW_AT_producer) ?: "";
        if (is_go ? !has_prefix(description, "Go cmd/compile") : !is_counted(&root, description))
            continue;
        enum dwarf_producer producer = inline_index_get_producer(binary->index, i);
        enum profile_use_state state = is_go ? default_state : parse_options(description, producer);
        add_unit(&use, state, producer);
        if (state == PROFILE_USE_NO && !*plain_unit_name)
            *plain_unit_name = dwarf_diename(&root);
    }
    if (!profile_use_count_units(&use))
        add_unit(&use, default_state, PRODUCER_OTHER);
    return use;
}
