#include "pgo/source_name.h"

#include <sys/param.h>

#include "binary/elf/symbols.h"
#include "pgo/coroutines.h"
#include "util/text/demangle.h"
#include "util/text/text.h"

#define UNIQUE_SUFFIX ".__uniq."
#define MAX_UNIFIED_NAME_LENGTH 4096 /* The demangler's stack use grows with the length. */

struct cached_name {
    const char *name;

    uint32_t index; /* 1 + the index in `strings`; 0 in a new entry. */
};

static bool is_unified(const char *name)
{
    return is_gnu_v3_mangled_ctor(name) == gnu_v3_unified_ctor || is_gnu_v3_mangled_dtor(name) == gnu_v3_unified_dtor;
}

/* g++ names an inlined constructor or destructor C4 or D4 in DWARF, but looks it up as C2 or D2. */
static void choose_base_variant(char *name)
{
    if (strlen(name) > MAX_UNIFIED_NAME_LENGTH || !is_unified(name))
        return;
    for (char *digit = name; (digit = strchr(digit + 1, '4'));) {
        if (digit[-1] != 'C' && digit[-1] != 'D')
            continue;
        *digit = '2';
        if (is_gnu_v3_mangled_ctor(name) == gnu_v3_base_object_ctor ||
            is_gnu_v3_mangled_dtor(name) == gnu_v3_base_object_dtor)
            return;
        *digit = '4';
    }
}

char *source_name_normalize(const char *name, const struct profile_dialect *dialect)
{
    size_t length = dialect->truncates_names ? strcspn(name, ".") : symbols_get_source_name_length(name);
    AUTO_FREE char *stripped = xstrndup(name, MIN(length, strcspn(name, "@")));
    AUTO_FREE char *normalized = text_make_printable(stripped);
    if (dialect->merges_coroutines)
        coroutine_strip_suffix(normalized);
    if (dialect->uses_base_constructors)
        choose_base_variant(normalized);
    /* GCC names a local template like "f<long int>", so only an empty name needs escaping. */
    if (dialect->consumer == CONSUMER_GCC && *normalized)
        return TAKE(normalized);
    /* In LLVM's text format, a space or a colon ends a name, and some first characters are syntax. */
    for (char *next = normalized; (next = strpbrk(next, " :"));)
        *next = '_';
    return concat(!*normalized || strchr("0123456789[#!", *normalized) ? "_" : "", normalized, NULL);
}

void source_names_init(struct source_names *names, struct string_table *strings, const struct profile_dialect *dialect)
{
    *names = (struct source_names){strings, dialect, false, HASH_TABLE_OF(struct cached_name, index)};
}

void source_names_init_read_only(struct source_names *names, const struct string_table *strings,
                                 const struct profile_dialect *dialect)
{
    source_names_init(names, (struct string_table *)strings, dialect);
    names->is_read_only = true;
}

void source_names_deinit(struct source_names *names)
{
    hash_table_deinit(&names->cache);
}

uint32_t source_names_intern(struct source_names *names, const char *name)
{
    struct cached_name *cached = hash_table_upsert(&names->cache, &name);
    if (!cached->index) {
        AUTO_FREE char *normalized = source_name_normalize(name, names->dialect);
        cached->index = 1 + (names->is_read_only ? string_table_find(names->strings, normalized)
                                                 : string_table_intern(names->strings, normalized));
    }
    return cached->index - 1;
}

const char *source_name_find_unique_suffix(const char *name)
{
    return strstr(name, UNIQUE_SUFFIX);
}

char *source_name_make_plain(const char *name)
{
    const char *suffix = source_name_find_unique_suffix(name);
    AUTO_FREE char *stem = xstrndup(name, suffix ? (size_t)(suffix - name) : symbols_get_source_name_length(name));
    return demangle_name(stem);
}

bool source_name_is_found_by_llvm(const char *name)
{
    const char *suffix = source_name_find_unique_suffix(name);
    return !strchr(suffix ? suffix + strlen(UNIQUE_SUFFIX) : name, '.');
}
