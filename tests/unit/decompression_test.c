/* Decompression with libdeflate, and its fallback to elf_compress() if libelf fails the self-test. */
#include <dlfcn.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <sys/mman.h>

#include <cmocka.h>

#include "binary/elf/decompression.h"

static const char section_names[] = "\0.shstrtab\0.debug_str";
static const char content[4096] = "content of the section";
static bool returns_copies;

/* Interposes on libelf, to simulate a version that returns a new Elf_Data from each call. */
/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libelf uses reserved names. */
Elf_Data *elf_rawdata(Elf_Scn *section, Elf_Data *previous)
{
    static Elf_Data copy;
    Elf_Data *data = ((__typeof__(&elf_rawdata))dlsym(RTLD_NEXT, "elf_rawdata"))(section, previous);
    if (!data || !returns_copies)
        return data;
    copy = *data;
    return &copy;
}

static Elf_Scn *add_section(Elf *elf, GElf_Shdr header, const char *bytes, size_t size)
{
    Elf_Scn *section = elf_newscn(elf);
    *elf_newdata(section) = (Elf_Data){.d_buf = (char *)bytes, .d_size = size, .d_align = 1, .d_version = EV_CURRENT};
    assert_true(gelf_update_shdr(section, &header));
    return section;
}

static int create_compressed_file(void)
{
    int descriptor = memfd_create("compressed", MFD_CLOEXEC);
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(descriptor, ELF_C_WRITE, NULL);
    Elf64_Ehdr *header = elf64_newehdr(elf);
    header->e_ident[EI_DATA] = ELFDATA2LSB;
    header->e_version = EV_CURRENT;
    header->e_shstrndx = 1;
    add_section(elf, (GElf_Shdr){.sh_name = 1, .sh_type = SHT_STRTAB}, section_names, sizeof(section_names));
    GElf_Shdr debug_header = {.sh_name = 1 + sizeof(".shstrtab"), .sh_type = SHT_PROGBITS};
    assert_int_equal(elf_compress(add_section(elf, debug_header, content, sizeof(content)), ELFCOMPRESS_ZLIB, 0), 1);
    assert_true(elf_update(elf, ELF_C_WRITE) > 0);
    elf_end(elf);
    return descriptor;
}

static void check_decompression(bool expects_fallback)
{
    AUTO_CLOSE int descriptor = create_compressed_file();
    CLEANUP(elf_file_deinit) struct elf_file file = {0};
    assert_null(elf_file_init(&file, descriptor));
    decompression_replace_sections(&file, (const char *[]){".debug_str"}, 1);
    Elf_Scn *section = elf_file_find_section(&file, ".debug_str");
    assert_int_equal(gelf_getchdr(section, &(GElf_Chdr){0}) != NULL, expects_fallback);
    if (expects_fallback)
        assert_int_equal(elf_compress(section, 0, 0), 1);
    struct bytes actual = elf_file_read_section(&file, ".debug_str");
    assert_int_equal(actual.size, sizeof(content));
    assert_memory_equal(actual.data, content, sizeof(content));
}

static void test_libelf_passes_self_test(void **state)
{
    (void)state;
#ifndef HAVE_LIBDEFLATE
    skip();
#endif
    returns_copies = false;
    check_decompression(false);
}

static void test_failed_self_test_falls_back_to_libelf(void **state)
{
    (void)state;
    returns_copies = true;
    check_decompression(true);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_libelf_passes_self_test),
        cmocka_unit_test(test_failed_self_test_falls_back_to_libelf),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
