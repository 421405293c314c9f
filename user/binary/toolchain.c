#include "binary/toolchain.h"

#include <dwarf.h>

#include "binary/dwarf/die.h"

enum {
    FIRST_RUSTC_WITH_DEBUGINFO_SPELLING = 98,
    FIRST_RUSTC_WITH_STABLE_SAMPLE_USE = 100,
};

/* GCC comes last: it built the start-up code of nearly every program. */
enum dwarf_producer toolchain_detect(const struct elf_file *file)
{
    static const struct {
        const char *string;
        enum dwarf_producer producer;
    } signatures[] = {{"rustc version", PRODUCER_RUSTC}, {"clang version", PRODUCER_CLANG}, {"GCC: ", PRODUCER_GCC}};
    struct bytes comment = elf_file_read_section(file, ".comment");
    for (size_t i = 0; i < ARRAY_SIZE(signatures); i++)
        if (memmem(comment.data, comment.size, signatures[i].string, strlen(signatures[i].string)))
            return signatures[i].producer;
    return PRODUCER_OTHER;
}

bool toolchain_is_go(const struct elf_file *file)
{
    return elf_file_find_section(file, ".go.buildinfo");
}

/* `string` has `size` bytes and need not be terminated. */
static unsigned parse_release(const char *prefix, const char *string, size_t size)
{
    const char *match = memmem(string, size, prefix, strlen(prefix));
    if (!match)
        return 0;
    const char *digits = match + strlen(prefix);
    AUTO_FREE char *terminated = xstrndup(digits, string + size - digits);
    return strtoul(terminated, NULL, 10);
}

static unsigned find_release(const char *prefix, const struct elf_file *file, Dwarf *dwarf)
{
    struct bytes comment = elf_file_read_section(file, ".comment");
    unsigned release = parse_release(prefix, comment.data, comment.size);
    Dwarf_Die die;
    Dwarf_CU *compile_unit = NULL;
    while (!release && dwarf && dwarf_get_units(dwarf, compile_unit, &compile_unit, NULL, NULL, &die, NULL) == 0) {
        const char *producer = die_get_string(&die, DW_AT_producer) ?: "";
        release = parse_release(prefix, producer, strlen(producer));
    }
    return release;
}

unsigned toolchain_get_rustc_release(const struct elf_file *file, Dwarf *dwarf)
{
    return find_release("rustc version 1.", file, dwarf);
}

unsigned toolchain_get_clang_release(const struct elf_file *file, Dwarf *dwarf)
{
    return find_release("clang version ", file, dwarf);
}

const char *toolchain_get_flags(enum dwarf_producer producer, unsigned rustc_release)
{
    if (producer != PRODUCER_RUSTC)
        return producer == PRODUCER_GCC ? "-g" : "-g -fdebug-info-for-profiling";
    /* Cargo's release profile strips, whatever RUSTFLAGS asks for. */
    if (rustc_release >= FIRST_RUSTC_WITH_DEBUGINFO_SPELLING)
        return "-Cdebuginfo=1 -Cstrip=none -Zdebuginfo-for-profiling";
    return "-Cdebuginfo=1 -Cstrip=none -Zdebug-info-for-profiling";
}

const char *toolchain_get_profile_option(enum dwarf_producer producer, unsigned rustc_release)
{
    if (producer != PRODUCER_RUSTC)
        return producer == PRODUCER_GCC ? "-fauto-profile=" : "-fprofile-sample-use=";
    if (rustc_release >= FIRST_RUSTC_WITH_STABLE_SAMPLE_USE)
        return "-Cprofile-sample-use=";
    return "-Zprofile-sample-use=";
}
