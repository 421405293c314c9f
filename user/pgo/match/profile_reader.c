#include "pgo/match/profile_reader.h"

#include "pgo/llvm/binary_format.h"
#include "pgo/llvm/binary_reader.h"
#include "pgo/match/gcc_reader.h"
#include "pgo/match/llvm_reader.h"
#include "pgo/match/pprof_reader.h"
#include "util/gzip.h"
#include "util/line_reader.h"

#define USE_EXPORT "check the file that `export --format llvm`, `gcc` or `pprof` writes"
#define INSTRUMENTED "a profile from instrumentation, for -fprofile-use; " USE_EXPORT
#define UTF_16 "UTF-16 text, which clang cannot read; convert it with `iconv -f UTF-16 -t UTF-8`"
#define BOLT "a profile for BOLT, and llvm-bolt itself reports how much of one is stale; " USE_EXPORT
#define LINK_ORDER "a link order, which has no source lines to match; " USE_EXPORT

enum {
    DECOMPRESSED_GIBIBYTES_LIMIT = 1
};

static const struct other_format {
    size_t offset;
    const char *magic, *description;
} other_formats[] = {
    /* "SPROF42" and a byte for the variant, as one ULEB128 number. */
    {2, "\xd0\xb1\xf4\xc9\x94\xa8\x53", "an LLVM profile in an older binary format; " LLVM_BINARY_CONVERSION_HINT},
    {1, "lprofi\x81", INSTRUMENTED},
    {1, "rforpl\xff", INSTRUMENTED},
    {0, "gmon", "a profile for gprof; " USE_EXPORT},
    {0, "no_lbr", BOLT},
    {0, "boltedcollection", BOLT},
    {0, "0 [unknown] ", BOLT},
    {0, "1 ", BOLT},
    {0, "---", BOLT},
    {0, "SECTIONS {", LINK_ORDER},
    {0, "BPFSPROF", "a recording; " USE_EXPORT},
    {0, PERF_DATA_MAGIC, "perf's data; `import` makes a profile of it"},
    {0, "\177ELF", "an ELF file; --profile takes the profile, and the binary stands alone"},
    {0, "\xff\xfe", UTF_16},
    {0, "\xfe\xff", UTF_16},
};

static bool has_magic(struct bytes contents, size_t offset, const char *magic)
{
    return contents.size >= offset + strlen(magic) && memcmp(contents.data + offset, magic, strlen(magic)) == 0;
}

/* Whether the first line is "NAME" or "CALLER CALLEE COUNT". The first line of an LLVM profile has a colon. */
static bool is_link_order(const char *text)
{
    size_t length = strcspn(text, ":#\r\n"), space_count = 0;
    for (size_t i = 0; i < length; i++)
        space_count += text[i] == ' ';
    return length && *text != ' ' && !strchr(":#", text[length] ?: '\n') && (space_count == 0 || space_count == 2);
}

static struct error *parse_compressed(struct parsed_profile *profile, struct bytes compressed)
{
    AUTO_FREE struct bytes contents = {0};
    TRY(gzip_decompress(compressed, DECOMPRESSED_GIBIBYTES_LIMIT, &contents));
    return pprof_reader_parse(profile, contents,
                              "the file is compressed, but is no pprof profile; clang and GCC need it unpacked");
}

struct error *profile_reader_parse(struct parsed_profile *profile, struct bytes contents)
{
    if (has_magic(contents, 0, LLVM_BINARY_MAGIC))
        return llvm_binary_reader_parse(profile, contents);
    for (const struct other_format *format = other_formats; format < other_formats + ARRAY_SIZE(other_formats);
         format++)
        if (has_magic(contents, format->offset, format->magic))
            return error_create("the file is %s", format->description);
    bool is_binary = memchr(contents.data, '\0', contents.size);
    if (is_binary && (has_magic(contents, 0, "adcg") || has_magic(contents, 0, "gcda")))
        return gcc_reader_parse(profile, contents);
    if (has_magic(contents, 0, "\x1f\x8b"))
        return parse_compressed(profile, contents);
    /* A pprof profile has an empty first string, whose length is a NUL. */
    if (is_binary)
        return pprof_reader_parse(profile, contents, "the file is not text, and no known profile; " USE_EXPORT);
    if (!has_magic(contents, 0, BYTE_ORDER_MARK) && is_link_order(contents.data))
        return error_create("line 1 is not NAME:TOTAL:HEAD; the file looks like " LINK_ORDER);
    return llvm_reader_parse(profile, contents.data);
}
