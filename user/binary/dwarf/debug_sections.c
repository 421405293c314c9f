#include "binary/dwarf/debug_sections.h"

#include "binary/elf/decompression.h"

/* In order of decreasing typical size, which balances parallel decompression. */
static const char *const required_sections[] = {".debug_info",        ".debug_str",    ".debug_line",
                                                ".debug_rnglists",    ".debug_ranges", ".debug_abbrev",
                                                ".debug_str_offsets", ".debug_addr",   ".debug_line_str"};

/* libdw eagerly decompresses every section that it knows. These are large and unused. */
static void hide_unused_sections(const struct elf_file *file)
{
    static const char *const unused[] = {".debug_loc",     ".debug_loclists", ".debug_macro",   ".debug_macinfo",
                                         ".debug_aranges", ".debug_frame",    ".debug_pubnames"};
    for (size_t i = 0; i < ARRAY_SIZE(unused); i++) {
        Elf_Scn *section = elf_file_find_section(file, unused[i]);
        GElf_Shdr header;
        if (gelf_getshdr(section, &header)) {
            header.sh_type = SHT_NOBITS;
            gelf_update_shdr(section, &header);
        }
    }
}

bool debug_sections_decompress_non_zlib(const struct elf_file *file)
{
    for (size_t i = 0; i < ARRAY_SIZE(required_sections); i++) {
        Elf_Scn *section = elf_file_find_section(file, required_sections[i]);
        GElf_Chdr header;
        if (gelf_getchdr(section, &header) && header.ch_type != ELFCOMPRESS_ZLIB && elf_compress(section, 0, 0) < 0)
            return false;
    }
    return true;
}

/* A section that libdw cannot decompress stays marked as compressed. */
struct error *debug_sections_check(const struct elf_file *file, const char *path)
{
    for (size_t i = 0; i < ARRAY_SIZE(required_sections); i++) {
        AUTO_FREE char *dwo_name = concat(required_sections[i], ".dwo", NULL);
        GElf_Chdr header;
        if (!gelf_getchdr(elf_file_find_section(file, required_sections[i]) ?: elf_file_find_section(file, dwo_name),
                          &header))
            continue;
        if (header.ch_type == ELFCOMPRESS_ZLIB)
            return error_create("the compressed section %s of %s is corrupt", required_sections[i], path);
        return error_create("this libdw cannot read the zstd-compressed debug information in %s; run objcopy "
                            "--decompress-debug-sections on it, or build with -gz=zlib",
                            path);
    }
    return NULL;
}

struct error *debug_sections_open(struct elf_file *file, const char *path, Dwarf **dwarf)
{
    hide_unused_sections(file);
    decompression_replace_sections(file, required_sections, ARRAY_SIZE(required_sections));
    *dwarf = dwarf_begin_elf(file->elf, DWARF_C_READ, NULL);
    TRY(debug_sections_check(file, path));
    return *dwarf ? NULL : error_create("cannot read the debug information in %s: %s", path, dwarf_errmsg(-1));
}
