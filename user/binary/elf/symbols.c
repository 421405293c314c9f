#include "binary/elf/symbols.h"

#include <dwarf.h>
#include <sys/param.h>

#include "binary/dwarf/die.h"
#include "binary/dwarf/live_code.h"
#include "binary/elf/mini_debug_info.h"
#include "binary/elf/plt.h"
#include "binary/elf/symbol_table.h"
#include "util/container/hash_table.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

enum {
    FUNCTION_ALIGNMENT = 16
};

/* In order of decreasing priority among the names of one address. */
enum candidate_kind {
    CANDIDATE_FUNCTION,
    CANDIDATE_RESOLVER, /* An ifunc resolver, which has the name of the function that it selects. */
    CANDIDATE_STUB,
    CANDIDATE_LABEL,
};

/* A name for an address. One candidate for each address becomes a struct symbol. */
struct symbol_candidate {
    uint64_t address, size;
    uint64_t max_end; /* The upper bound of the end address if `size` is 0. */
    const char *name;
    const char *stub_target;
    enum candidate_kind kind;
    uint32_t source_file;    /* The number of preceding STT_FILE symbols. */
    uint32_t next_in_bucket; /* The 1-based index of the next candidate with the same name hash, or 0. */
    bool local;
    bool is_from_dwarf;
    bool is_old_version; /* "NAME@VERSION", a non-default symbol version. */
};

struct name_bucket {
    uint64_t hash;

    uint32_t first; /* The 1-based index of the first candidate. */
};

struct symbol_loader {
    struct symbols *symbols;
    ARRAY(struct symbol_candidate) candidates;
    struct hash_table names;
    struct live_code code; /* Only while DWARF is read. */
};

static const char *adopt_name(struct symbols *symbols, char *name)
{
    return ARRAY_PUSH(symbols->owned_names, name);
}

static bool is_function_name(const char *name, unsigned type)
{
    if (type == STT_NOTYPE) /* Arm's and RISC-V's mapping symbols begin with a dollar sign. */
        return *name && *name != '$' && *name != '.';
    return *name && (type == STT_FUNC || type == STT_GNU_IFUNC);
}

static void add_candidate(struct symbol_loader *loader, const struct symbol_table_entry *symbol, uint32_t source_file,
                          bool is_symtab)
{
    if (symbol->address - symbol->section.sh_addr >= symbol->section.sh_size)
        return;
    uint64_t section_end = symbol->section.sh_addr + symbol->section.sh_size;
    struct symbol_candidate candidate = {
        .address = symbol->address,
        .size = MIN(symbol->size, section_end - symbol->address),
        /* .dynsym omits local functions, so the next symbol does not mark the end of this one. */
        .max_end = is_symtab ? section_end : symbol->address + 1,
        .name = symbol->name,
        .source_file = source_file,
        .local = symbol->is_local};
    if (symbol->type != STT_FUNC)
        candidate.kind = symbol->type == STT_NOTYPE ? CANDIDATE_LABEL : CANDIDATE_RESOLVER;
    const char *version = strchr(candidate.name, '@');
    if (version && version != candidate.name) {
        candidate.is_old_version = version[1] != '@';
        candidate.name = adopt_name(loader->symbols, xstrndup(candidate.name, version - candidate.name));
    }
    loader->symbols->unique_names |= candidate.local && strstr(candidate.name, ".__uniq.");
    ARRAY_PUSH(loader->candidates, candidate);
}

/* Uses the mapping symbols "$a", "$t" and "$d" and, in case those are stripped, the Thumb bit of functions. */
static void add_arm_marker(struct symbols *symbols, const struct symbol_table_entry *symbol)
{
    static const char letters[] = {[ARM_CODE] = 'a', [ARM_THUMB] = 't', [ARM_DATA] = 'd'};
    const char *name = symbol->name, *letter = *name == '$' ? memchr(letters, name[1], sizeof(letters)) : NULL;
    if (letter && (!name[2] || name[2] == '.'))
        ARRAY_PUSH(symbols->arm_markers, (struct symbol_arm_marker){symbol->value, letter - letters});
    else if (symbol->type == STT_FUNC)
        ARRAY_PUSH(symbols->arm_markers,
                   (struct symbol_arm_marker){symbol->address, symbol->value & 1 ? ARM_THUMB : ARM_CODE});
}

/* The last marker at an address applies, so code sorts after an empty data range. */
static int compare_markers(const void *left_marker, const void *right_marker)
{
    const struct symbol_arm_marker *left = left_marker, *right = right_marker;
    return COMPARE(left->address, right->address) ?: COMPARE(left->content != ARM_DATA, right->content != ARM_DATA);
}

/* Returns whether any function has been found. `file` may be NULL. */
static bool read_symbol_table(struct symbol_loader *loader, const struct elf_file *file, unsigned type)
{
    struct symbol_table table = symbol_table_find(file, type);
    struct symbol_table_entry symbol;
    uint32_t source_file = 0;
    for (size_t i = 0; symbol_table_read_entry(&table, i, &symbol); i++) {
        source_file += symbol.type == STT_FILE;
        loader->symbols->flow_sensitive |= strcmp(symbol.name, "__llvm_fs_discriminator__") == 0;
        /* This also skips the Arm mapping symbols of debug sections, at addresses where firmware has code. */
        if (!(symbol.section.sh_flags & SHF_EXECINSTR))
            continue;
        if (file->header.e_machine == EM_ARM)
            add_arm_marker(loader->symbols, &symbol);
        if (is_function_name(symbol.name, symbol.type))
            add_candidate(loader, &symbol, source_file, type == SHT_SYMTAB);
    }
    return loader->candidates.count > 0;
}

/* True after `strip -x` or `ld -x`. A linker may still list hidden functions, all under one STT_FILE symbol. */
static bool lacks_local_functions(const struct symbol_loader *loader)
{
    const struct symbol_candidate *first = NULL;
    ARRAY_FOR_EACH (candidate, loader->candidates) {
        if (candidate->local && first && candidate->source_file != first->source_file)
            return false;
        if (candidate->local && !first)
            first = candidate;
    }
    return true;
}

/* Every address range of a subprogram DIE after the first is a cold part. */
static bool visit_subprogram(void *context, struct die_cursor *cursor)
{
    struct symbol_loader *loader = context;
    Dwarf_Die *die = &cursor->die;
    const char *name = die_is_concrete_subprogram(die) ? die_get_linkage_name(die) : NULL;
    size_t first = loader->candidates.count;
    Dwarf_Addr base, start, end;
    for (ptrdiff_t offset = 0; name && *name && (offset = dwarf_ranges(die, offset, &base, &start, &end)) > 0;) {
        if (!live_code_contains(&loader->code, start, end) || !live_code_contains(&loader->code, end - 1, end))
            continue;
        struct symbol_candidate candidate = {start, end - start, .name = name, .local = true, .is_from_dwarf = true};
        if (loader->candidates.count > first)
            candidate.name = adopt_name(loader->symbols, concat(name, ".cold", NULL));
        ARRAY_PUSH(loader->candidates, candidate);
    }
    return true;
}

/* Skips .dwo files. */
static void add_dwarf_functions(struct symbol_loader *loader, const struct elf_file *file, Dwarf *dwarf)
{
    live_code_init(&loader->code, file->elf, loader->symbols);
    Dwarf_Die die;
    uint8_t type;
    for (Dwarf_CU *cu = NULL; dwarf_get_units(dwarf, cu, &cu, NULL, &type, &die, NULL) == 0;)
        if (type == DW_UT_compile)
            die_walk(die, visit_subprogram, loader);
    live_code_deinit(&loader->code);
}

/* Sorts by address. Among aliases, the name that a programmer would call comes first. */
static int compare_candidates(const void *left_candidate, const void *right_candidate)
{
    const struct symbol_candidate *left = left_candidate, *right = right_candidate;
    int order = COMPARE(left->address, right->address);
    order = order ?: COMPARE(!left->size, !right->size);
    order = order ?: COMPARE(left->is_from_dwarf, right->is_from_dwarf);
    order = order ?: COMPARE(left->kind, right->kind);
    order = order ?: COMPARE(left->local, right->local);
    order = order ?: COMPARE(left->is_old_version, right->is_old_version);
    order = order ?: COMPARE(strspn(left->name, "_"), strspn(right->name, "_"));
    order = order ?: COMPARE(strlen(left->name), strlen(right->name));
    /* Descending, because compilers define the constructor C2 and make C1 its alias. */
    return order ?: strcmp(right->name, left->name);
}

struct ifunc_resolver {
    uint64_t address;

    const char *name;
};

static void add_plt_stubs(struct symbol_loader *loader, const struct elf_file *file)
{
    CLEANUP(hash_table_deinit) struct hash_table resolvers = HASH_TABLE_OF(struct ifunc_resolver, name);
    ARRAY_FOR_EACH (candidate, loader->candidates) {
        if (candidate->kind != CANDIDATE_RESOLVER)
            continue;
        struct ifunc_resolver *resolver = hash_table_upsert(&resolvers, &candidate->address);
        if (!resolver->name || strlen(candidate->name) < strlen(resolver->name))
            resolver->name = candidate->name;
    }
    AUTO_FREE struct plt_stubs stubs = plt_stubs_read(file);
    ARRAY_FOR_EACH (stub, stubs) {
        const char *name =
            stub->name ?: ((struct ifunc_resolver *)hash_table_upsert(&resolvers, &stub->resolver))->name;
        if (!name)
            continue;
        ARRAY_PUSH(loader->candidates,
                   (struct symbol_candidate){.address = stub->address,
                                             .size = stub->size,
                                             .name = adopt_name(loader->symbols, string_format("%s@plt", name)),
                                             .stub_target = stub->name,
                                             .kind = CANDIDATE_STUB,
                                             .local = true});
    }
}

/* Drops candidates inside another function, which are labels. A partial overlap truncates the earlier function. */
static void select_symbols(struct symbol_loader *loader)
{
    struct symbols *symbols = loader->symbols;
    uint64_t sized_end = 0;
    ARRAY_FOR_EACH (candidate, loader->candidates) {
        struct symbol *last = symbols->count ? &symbols->items[symbols->count - 1] : NULL;
        if (last && candidate->address == last->address && candidate->kind == CANDIDATE_FUNCTION &&
            !candidate->is_from_dwarf)
            ARRAY_PUSH(symbols->aliases, (struct symbol_alias){candidate->address, candidate->name});
        if (last && (candidate->address == last->address || candidate->address + (candidate->size ?: 1) <= sized_end))
            continue;
        if (last && last->size > candidate->address - last->address)
            last->size = candidate->address - last->address;
        sized_end = candidate->address + candidate->size;
        ARRAY_PUSH(*symbols, (struct symbol){.address = candidate->address,
                                             .size = candidate->size ?: candidate->max_end - candidate->address,
                                             .name = candidate->name,
                                             .local = candidate->local,
                                             .is_from_dwarf = candidate->is_from_dwarf});
    }
}

static void index_names(struct symbol_loader *loader)
{
    ARRAY_FOR_EACH (candidate, loader->candidates) {
        if (candidate->kind != CANDIDATE_FUNCTION || candidate->is_old_version)
            continue;
        struct name_bucket *bucket =
            hash_table_upsert(&loader->names, &(uint64_t){XXH3_64bits(candidate->name, strlen(candidate->name))});
        candidate->next_in_bucket = bucket->first;
        bucket->first = candidate - loader->candidates.items + 1;
    }
}

/* In order of decreasing search breadth. */
enum symbol_linkage {
    LINKAGE_HIDDEN, /* Linkers make hidden functions local, and may list them under any source file. */
    LINKAGE_GLOBAL,
    LINKAGE_STATIC,
};

static struct symbol *get_selected_symbol(const struct symbol_loader *loader, const struct symbol_candidate *candidate)
{
    const struct symbol *symbol = symbols_find(loader->symbols, candidate->address);
    return symbol && symbol->address == candidate->address ? (struct symbol *)symbol : NULL;
}

static struct symbol *find_by_name(const struct symbol_loader *loader, const char *name, size_t length,
                                   enum symbol_linkage linkage, uint32_t source_file)
{
    uint32_t bucket = hash_table_find(&loader->names, &(uint64_t){XXH3_64bits(name, length)});
    if (bucket == HASH_TABLE_NONE)
        return NULL;
    const struct symbol_candidate *candidate;
    for (uint32_t next = ((struct name_bucket *)hash_table_at(&loader->names, bucket))->first; next;
         next = candidate->next_in_bucket) {
        candidate = &loader->candidates.items[next - 1];
        if (candidate->local == (linkage == LINKAGE_GLOBAL) ||
            (linkage == LINKAGE_STATIC && candidate->source_file != source_file) ||
            strncmp(candidate->name, name, length) != 0 || candidate->name[length])
            continue;
        struct symbol *symbol = get_selected_symbol(loader, candidate);
        if (symbol && !(linkage == LINKAGE_HIDDEN && symbol->cold))
            return symbol;
    }
    return NULL;
}

/* Returns the length of "f" in "f.cold" or "f.cold.N", and 0 for any other `name`. */
static size_t get_hot_name_length(const char *name)
{
    const char *suffix = strstr(name, ".cold");
    if (!suffix)
        return 0;
    const char *rest = suffix + strlen(".cold");
    if (*rest == '.')
        rest += 1 + strspn(rest + 1, "0123456789");
    return *rest ? 0 : suffix - name;
}

static void link_cold_part(const struct symbol_loader *loader, const struct symbol_candidate *candidate, size_t length,
                           enum symbol_linkage linkage)
{
    struct symbol *cold = get_selected_symbol(loader, candidate);
    struct symbol *hot = find_by_name(loader, candidate->name, length, linkage, candidate->source_file);
    if (cold && hot && cold != hot && !cold->hot && !cold->cold && !hot->hot && !hot->cold) {
        hot->cold = cold;
        cold->hot = hot;
    }
}

static void link_symbols(const struct symbol_loader *loader)
{
    for (int linkage = LINKAGE_STATIC; linkage >= LINKAGE_HIDDEN; linkage--) {
        ARRAY_FOR_EACH (candidate, loader->candidates) {
            /* clang 19 emits the cold parts of -fsplit-machine-functions as labels. */
            bool may_be_cold = candidate->kind == CANDIDATE_FUNCTION || candidate->kind == CANDIDATE_LABEL;
            size_t length = may_be_cold ? get_hot_name_length(candidate->name) : 0;
            if (length)
                link_cold_part(loader, candidate, length, linkage);
        }
    }
    ARRAY_FOR_EACH (candidate, loader->candidates) {
        struct symbol *stub = candidate->stub_target ? get_selected_symbol(loader, candidate) : NULL;
        if (stub)
            stub->forwards_to =
                find_by_name(loader, candidate->stub_target, strlen(candidate->stub_target), LINKAGE_GLOBAL, 0);
    }
}

static bool has_pseudo_probes(const struct elf_file *file)
{
    return file && elf_file_find_section(file, ".pseudo_probe_desc");
}

void symbols_init(struct symbols *symbols, const struct elf_file *file, const struct elf_file *debug, Dwarf *dwarf)
{
    *symbols = (struct symbols){.pseudo_probes = has_pseudo_probes(file) || has_pseudo_probes(debug)};
    struct symbol_loader loader = {.symbols = symbols, .names = HASH_TABLE_OF(struct name_bucket, first)};
    if (read_symbol_table(&loader, debug, SHT_SYMTAB))
        symbols->symtab_file = debug;
    else if (read_symbol_table(&loader, file, SHT_SYMTAB))
        symbols->symtab_file = file;
    else
        read_symbol_table(&loader, file, SHT_DYNSYM);
    if (!symbols->symtab_file && mini_debug_info_open(file, &symbols->mini_debug_file))
        read_symbol_table(&loader, &symbols->mini_debug_file, SHT_SYMTAB);
    if (dwarf && lacks_local_functions(&loader))
        add_dwarf_functions(&loader, file, dwarf);
    add_plt_stubs(&loader, file);
    ARRAY_SORT(loader.candidates, compare_candidates);
    ARRAY_SORT(symbols->arm_markers, compare_markers);
    select_symbols(&loader);
    index_names(&loader);
    link_symbols(&loader);
    hash_table_deinit(&loader.names);
    free(loader.candidates.items);
}

void symbols_deinit(struct symbols *symbols)
{
    ARRAY_FOR_EACH (name, symbols->owned_names)
        free(*name);
    free(symbols->owned_names.items);
    free(symbols->arm_markers.items);
    free(symbols->aliases.items);
    free(symbols->items);
    elf_file_deinit(&symbols->mini_debug_file);
    *symbols = (struct symbols){0};
}

const struct symbol *symbols_find(const struct symbols *symbols, uint64_t address)
{
    size_t next = COUNT_WHILE(symbols->count, i, symbols->items[i].address <= address);
    const struct symbol *symbol = next ? &symbols->items[next - 1] : NULL;
    return symbol && address - symbol->address < symbol->size ? symbol : NULL;
}

bool symbols_is_padding(const struct symbols *symbols, uint64_t address)
{
    size_t next = COUNT_WHILE(symbols->count, i, symbols->items[i].address <= address);
    if (!next || next == symbols->count)
        return false;
    uint64_t start = symbols->items[next - 1].address + symbols->items[next - 1].size;
    return start <= address && symbols->items[next].address - start < FUNCTION_ALIGNMENT;
}

bool symbol_is_plt_stub(const struct symbol *symbol)
{
    const char *suffix = strrchr(symbol->name, '@');
    return suffix && strcmp(suffix, "@plt") == 0;
}

const struct symbol_alias *symbols_find_aliases(const struct symbols *symbols, const struct symbol *symbol,
                                                size_t *count)
{
    const struct symbol_alias *aliases = symbols->aliases.items;
    size_t first = COUNT_WHILE(symbols->aliases.count, i, aliases[i].address < symbol->address);
    *count = COUNT_WHILE(symbols->aliases.count, i, aliases[i].address <= symbol->address) - first;
    return *count ? &aliases[first] : NULL;
}

size_t symbols_get_source_name_length(const char *name)
{
    static const char *const suffixes[] = {"__part", "cold",       "constprop", "isra",
                                           "llvm",   "localalias", "lto_priv",  "part"};
    const char *dot = name;
    while (*dot && *(dot = strchrnul(dot + 1, '.'))) {
        size_t length = strcspn(dot + 1, ".");
        for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++)
            if (strlen(suffixes[i]) == length && strncmp(dot + 1, suffixes[i], length) == 0)
                return dot - name;
    }
    return dot - name;
}

int symbols_compare_source_names(const char *left, const char *right)
{
    size_t left_length = symbols_get_source_name_length(left), right_length = symbols_get_source_name_length(right);
    return memcmp(left, right, MIN(left_length, right_length)) ?: COMPARE(left_length, right_length);
}

size_t symbols_find_structor_variant(const char *left, const char *right)
{
    size_t i = 0;
    while (left[i] && left[i] == right[i])
        i++;
    return i && left[i] && right[i] && strchr("CD", left[i - 1]) && strcmp(left + i + 1, right + i + 1) == 0 ? i : 0;
}
