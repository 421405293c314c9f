#include "binary/dwarf/inline_index.h"

#include <ctype.h>
#include <dwarf.h>

#include "binary/dwarf/die.h"
#include "binary/dwarf/dwo_file.h"
#include "binary/dwarf/line_table.h"
#include "util/container/hash_table.h"

enum {
    ATTRIBUTE_DISCRIMINATOR = 0x2136, /* DW_AT_GNU_discriminator, which dwarf.h lacks. */
    ATTRIBUTE_ENTRY_VIEW = 0x2138,    /* DW_AT_GNU_entry_view. */
    REFERENCE_LIMIT = 16,             /* Valid sequences of abstract origins and specifications have at most 3 links. */
};

struct compile_unit {
    Dwarf_Die die;
    struct line_table *lines; /* NULL until open_compile_unit(). */
    struct subprogram_index subprograms;
    enum dwarf_producer producer;
    unsigned gcc_release;
    bool dwo_file_missing, has_rows, has_statements;
};

struct cached_line_table {
    Dwarf_CU *key;

    struct line_table *table;
    bool is_borrowed; /* A split compile unit uses the line table of its skeleton. */
};

struct function_declaration {
    const void *die;

    const char *name, *file;
    uint32_t line;
    bool is_linkage_name;
};

/* The attributes of a subprogram_instance that an inline stack needs: its function and its call site. */
struct cached_frame {
    const char *call_file;
    uint32_t declaration;
    uint32_t call_line, call_discriminator, call_column;
};

struct folded_selection {
    const struct symbol *symbol; /* NULL if nothing is selected. */
    struct compile_unit *cu, *kept_cu;
    struct subprogram_folded_function function;
};

struct inline_index {
    const char *path;
    const struct symbols *symbols;
    struct live_code code;
    ARRAY(struct compile_unit) compile_units;
    struct range_map compile_unit_ranges;
    struct hash_table line_tables, declarations;
    ARRAY(struct cached_frame) cached_frames;
    struct string_table names;
    struct string_list dwo_errors;
    struct folded_selection selection;
};

/* clang emits no .debug_aranges, so the ranges of the compile unit DIEs are the only complete source. If several
 * compile units cover one function, the linker kept the first. */
static void index_compile_units(struct inline_index *index, Dwarf *dwarf)
{
    live_code_init(&index->code, dwarf_getelf(dwarf), index->symbols);
    Dwarf_Die die;
    uint8_t type;
    for (Dwarf_CU *cu = NULL; dwarf_get_units(dwarf, cu, &cu, NULL, &type, &die, NULL) == 0;) {
        if (type != DW_UT_compile && type != DW_UT_skeleton && type != DW_UT_split_compile)
            continue;
        /* A compile unit without live ranges may still have DIEs of folded functions. */
        live_code_add_die_ranges(&index->code, &die, &index->compile_unit_ranges, index->compile_units.count);
        ARRAY_PUSH(index->compile_units, (struct compile_unit){.die = die});
    }
    range_map_finish(&index->compile_unit_ranges, RANGE_FIRST_WINS);
}

struct inline_index *inline_index_create(Dwarf *dwarf, const char *path, const struct symbols *symbols)
{
    struct inline_index *index = xmalloc(sizeof(*index));
    *index = (struct inline_index){.path = path,
                                   .symbols = symbols,
                                   .line_tables = HASH_TABLE_OF(struct cached_line_table, table),
                                   .declarations = HASH_TABLE_OF(struct function_declaration, name)};
    if (dwarf)
        index_compile_units(index, dwarf);
    return index;
}

void inline_index_destroy(struct inline_index *index)
{
    if (!index)
        return;
    ARRAY_FOR_EACH (cu, index->compile_units)
        subprogram_index_deinit(&cu->subprograms);
    HASH_TABLE_FOR_EACH (struct cached_line_table, cached, index->line_tables)
        if (!cached->is_borrowed)
            line_table_destroy(cached->table);
    hash_table_deinit(&index->line_tables);
    hash_table_deinit(&index->declarations);
    string_table_deinit(&index->names);
    range_map_deinit(&index->compile_unit_ranges);
    live_code_deinit(&index->code);
    free(index->compile_units.items);
    free(index->cached_frames.items);
    free(index->dwo_errors.items);
    free(index);
}

static const char *intern_string(struct inline_index *index, char *name)
{
    uint32_t string_index = string_table_intern(&index->names, name);
    free(name);
    return index->names.items[string_index];
}

static struct line_table *get_line_table(struct inline_index *index, Dwarf_CU *cu)
{
    struct cached_line_table *cached = hash_table_upsert(&index->line_tables, &cu);
    Dwarf_Die die = {0};
    if (!cached->table) {
        dwarf_cu_info(cu, NULL, NULL, &die, NULL, NULL, NULL, NULL);
        cached->table = line_table_create(&die);
    }
    return cached->table;
}

static enum dwarf_producer parse_producer(const char *name)
{
    if (strstr(name, "rustc"))
        return PRODUCER_RUSTC;
    if (strstr(name, "clang") || strstr(name, "LLVM"))
        return PRODUCER_CLANG;
    return strncmp(name, "GNU ", 4) == 0 && strncmp(name, "GNU AS", 6) != 0 ? PRODUCER_GCC : PRODUCER_OTHER;
}

/* Returns the major version from a DW_AT_producer such as "GNU C++17 12.2.0 -O2". */
static unsigned parse_gcc_release(const char *name)
{
    while (*name && !(name[0] == ' ' && isdigit((unsigned char)name[1])))
        name++;
    return strtoul(name, NULL, 10);
}

static void open_compile_unit(struct inline_index *index, struct compile_unit *cu)
{
    if (cu->lines)
        return;
    cu->lines = get_line_table(index, cu->die.cu);
    cu->subprograms = (struct subprogram_index){.compile_unit = cu->die, .code = &index->code};
    AUTO_ERROR struct error *error = dwo_file_open(&cu->die, index->path, &cu->subprograms.compile_unit);
    cu->dwo_file_missing = error;
    if (error)
        ARRAY_PUSH(index->dwo_errors, intern_string(index, TAKE(error->message)));
    if (cu->subprograms.compile_unit.cu != cu->die.cu)
        *(struct cached_line_table *)hash_table_upsert(&index->line_tables, &cu->subprograms.compile_unit.cu) =
            (struct cached_line_table){cu->subprograms.compile_unit.cu, cu->lines, true};
    if (cu->dwo_file_missing)
        return;
    const char *producer = die_get_string(&cu->subprograms.compile_unit, DW_AT_producer) ?: "";
    cu->producer = parse_producer(producer);
    cu->gcc_release = cu->producer == PRODUCER_GCC ? parse_gcc_release(producer) : 0;
}

static void read_compile_unit(struct inline_index *index, struct compile_unit *cu)
{
    open_compile_unit(index, cu);
    if (!cu->has_rows)
        line_table_read_rows(cu->lines, &index->code, false);
    cu->has_rows = true;
}

struct subprogram_counts inline_index_count_subprograms(struct inline_index *index)
{
    struct subprogram_counts counts = {0};
    CLEANUP(hash_table_deinit) struct hash_table starts = HASH_TABLE_OF_KEYS(Dwarf_Addr);
    ARRAY_FOR_EACH (cu, index->compile_units) {
        read_compile_unit(index, cu);
        if (!cu->dwo_file_missing)
            subprogram_index_count(&cu->subprograms, &starts, &counts);
    }
    return counts;
}

/* Selected attributes of one DIE. Missing attributes are zeroed. */
struct die_attributes {
    Dwarf_Attribute linkage_name, name, file, line, origin, call_file, call_line, call_column, discriminator;
};

static int collect_attribute(Dwarf_Attribute *attribute, void *argument)
{
    struct die_attributes *attributes = argument;
    const struct {
        unsigned code;
        Dwarf_Attribute *member;
    } members[] = {{DW_AT_linkage_name, &attributes->linkage_name},
                   {DW_AT_MIPS_linkage_name, &attributes->linkage_name},
                   {DW_AT_name, &attributes->name},
                   {DW_AT_decl_file, &attributes->file},
                   {DW_AT_decl_line, &attributes->line},
                   {DW_AT_abstract_origin, &attributes->origin},
                   {DW_AT_specification, &attributes->origin},
                   {DW_AT_call_file, &attributes->call_file},
                   {DW_AT_call_line, &attributes->call_line},
                   {DW_AT_call_column, &attributes->call_column},
                   {ATTRIBUTE_DISCRIMINATOR, &attributes->discriminator}};
    for (size_t i = 0; i < ARRAY_SIZE(members); i++)
        if (members[i].code == attribute->code)
            *members[i].member = *attribute;
    return DWARF_CB_OK;
}

static struct die_attributes read_attributes(Dwarf_Die *die)
{
    struct die_attributes attributes = {0};
    dwarf_getattrs(die, collect_attribute, &attributes, 0);
    return attributes;
}

static uint32_t read_unsigned(Dwarf_Attribute *attribute)
{
    Dwarf_Word value;
    return attribute->code && dwarf_formudata(attribute, &value) == 0 ? value : 0;
}

/* The file index refers to the line table of the attribute's own compile unit, which can differ after LTO or dwz. */
static const char *read_file_path(struct inline_index *index, Dwarf_Attribute *attribute)
{
    return attribute->code ? line_table_get_file(get_line_table(index, attribute->cu), read_unsigned(attribute)) : "";
}

static const char *strip_clone_suffixes(struct inline_index *index, const char *name)
{
    size_t length = symbols_get_source_name_length(name);
    return name[length] ? intern_string(index, xstrndup(name, length)) : name;
}

/* The nearest DIE takes precedence: a C++ definition and its declaration have different lines. */
static void read_declaration(struct inline_index *index, Dwarf_Die die, struct function_declaration *declaration)
{
    const char *linkage_name = NULL, *name = NULL;
    declaration->file = "";
    for (int links = 0; links < REFERENCE_LIMIT; links++) {
        struct die_attributes attributes = read_attributes(&die);
        if (!linkage_name && attributes.linkage_name.code)
            linkage_name = dwarf_formstring(&attributes.linkage_name);
        if (!name && attributes.name.code)
            name = dwarf_formstring(&attributes.name);
        if (!*declaration->file)
            declaration->file = read_file_path(index, &attributes.file);
        declaration->line = declaration->line ?: read_unsigned(&attributes.line);
        if (!attributes.origin.code || !dwarf_formref_die(&attributes.origin, &die))
            break;
    }
    declaration->is_linkage_name = linkage_name;
    declaration->name = strip_clone_suffixes(index, linkage_name ?: name ?: "");
}

/* g++ gives a static function no linkage name, though its symbol is mangled. It also names a constructor or destructor
 * C4 or D4, which stands for all variants. */
static void prefer_mangled_symbol(struct inline_index *index, struct function_declaration *declaration,
                                  uint64_t address)
{
    const struct symbol *symbol = symbols_find(index->symbols, address);
    if (!symbol)
        return;
    const char *name = strip_clone_suffixes(index, symbol->name);
    size_t digit = symbols_find_structor_variant(name, declaration->name);
    if (declaration->is_linkage_name ? digit && declaration->name[digit] == '4'
                                     : !*declaration->name || strncmp(name, "_Z", 2) == 0)
        declaration->name = name;
}

static bool is_selected(const struct inline_index *index, uint64_t address)
{
    const struct symbol *symbol = index->selection.symbol;
    return symbol && address - symbol->address < symbol->size;
}

/* Only GCC's code needs the statement rows, and they would double the memory of every line table. */
static const struct line_row *find_statement_rows(struct inline_index *index, struct compile_unit *cu, uint64_t address,
                                                  uint32_t function_line, size_t *count)
{
    if (!cu->has_statements)
        line_table_read_rows(cu->lines, &index->code, true);
    cu->has_statements = true;
    return line_table_find_statements(cu->lines, address, function_line, count);
}

/* GCC omits DW_AT_decl_line from artificial functions: lambdas, coroutine bodies and implicit members. The
 * line table has that line at the entry point of each of their instances, inlined or not. */
static void infer_declared_line(struct inline_index *index, struct compile_unit *cu,
                                struct subprogram_instance *instance, struct function_declaration *declaration)
{
    Dwarf_Addr entry_pc, base, end;
    bool has_entry_pc =
        instance->parent == SUBPROGRAM_NONE
            ? dwarf_ranges(&instance->die, 0, &base, &entry_pc, &end) > 0
            : dwarf_hasattr(&instance->die, DW_AT_entry_pc) && dwarf_entrypc(&instance->die, &entry_pc) == 0;
    if (!has_entry_pc)
        return;
    Dwarf_Attribute view = {0};
    dwarf_attr(&instance->die, ATTRIBUTE_ENTRY_VIEW, &view);
    size_t count;
    const struct line_row *rows = find_statement_rows(index, cu, entry_pc, 0, &count);
    for (size_t i = 0; i < count && !declaration->line; i++)
        if (rows[i].view == (view.valp ? read_unsigned(&view) : 0)) {
            declaration->line = rows[i].line;
            declaration->file = line_table_get_file(cu->lines, rows[i].file);
        }
}

static struct cached_frame read_frame(struct inline_index *index, struct compile_unit *cu,
                                      struct subprogram_instance *instance, uint64_t address)
{
    struct die_attributes attributes = read_attributes(&instance->die);
    /* All inlined calls of one function share its declaration. */
    Dwarf_Die die = instance->die;
    if (instance->parent != SUBPROGRAM_NONE && attributes.origin.code && !dwarf_formref_die(&attributes.origin, &die))
        die = instance->die;
    uint32_t declaration_index = hash_table_intern(&index->declarations, &die.addr);
    struct function_declaration *declaration = hash_table_at(&index->declarations, declaration_index);
    if (!declaration->name)
        read_declaration(index, die, declaration);
    if (!declaration->line && cu->producer == PRODUCER_GCC)
        infer_declared_line(index, cu, instance, declaration);
    if (instance->parent == SUBPROGRAM_NONE && !is_selected(index, address))
        prefer_mangled_symbol(index, declaration, address);
    return (struct cached_frame){read_file_path(index, &attributes.call_file), declaration_index,
                                 read_unsigned(&attributes.call_line), read_unsigned(&attributes.discriminator),
                                 read_unsigned(&attributes.call_column)};
}

static struct discriminator decode_discriminator(const struct inline_index *index, const struct compile_unit *cu,
                                                 uint32_t stored)
{
    if (cu->producer != PRODUCER_CLANG && cu->producer != PRODUCER_RUSTC)
        return discriminator_decode(stored, cu->gcc_release >= 16 ? DISCRIMINATOR_GCC : DISCRIMINATOR_PLAIN);
    if (index->symbols->pseudo_probes && discriminator_is_probe(stored))
        stored = 0;
    bool flow_sensitive = index->symbols->flow_sensitive &&
                          !discriminator_features_exclude_flow_sensitive(line_table_get_discriminators(cu->lines));
    return discriminator_decode(stored, flow_sensitive ? DISCRIMINATOR_FLOW_SENSITIVE : DISCRIMINATOR_LLVM);
}

/* The location of each frame is the call site of the instance inside it. add_line() fills the innermost frame. */
static void add_inline_frames(struct inline_index *index, struct compile_unit *cu, uint64_t address,
                              struct inline_stack *stack)
{
    struct cached_frame inner = {.call_file = ""};
    const struct folded_selection *selection = &index->selection;
    uint32_t next = is_selected(index, address)
                        ? subprogram_index_find_folded(&cu->subprograms, selection->function,
                                                       &selection->kept_cu->subprograms, address)
                        : subprogram_index_find(&cu->subprograms, address);
    while (next != SUBPROGRAM_NONE) {
        struct subprogram_instance *instance = &cu->subprograms.items[next];
        if (!instance->frame_number) {
            ARRAY_PUSH(index->cached_frames, read_frame(index, cu, instance, address));
            instance->frame_number = index->cached_frames.count;
        }
        struct cached_frame frame = index->cached_frames.items[instance->frame_number - 1];
        const struct function_declaration *declaration = hash_table_at(&index->declarations, frame.declaration);
        ARRAY_PUSH(*stack,
                   (struct inline_frame){declaration->name, declaration->file, inner.call_file, declaration->line,
                                         inner.call_line, decode_discriminator(index, cu, inner.call_discriminator),
                                         inner.call_column});
        inner = frame;
        next = instance->parent;
    }
}

static void add_symbol_frame(struct inline_index *index, uint64_t address, struct inline_stack *stack)
{
    const struct symbol *symbol = symbols_find(index->symbols, address);
    if (symbol)
        ARRAY_PUSH(*stack, (struct inline_frame){strip_clone_suffixes(index, symbol->name), "", "",
                                                 .discriminator = {.duplication = 1}});
}

static void add_line(struct inline_index *index, struct compile_unit *cu, uint64_t address, struct inline_stack *stack)
{
    const struct line_row *row = line_table_find(cu->lines, address, stack->items[stack->count - 1].declared_line);
    if (row) {
        stack->items->file = line_table_get_file(cu->lines, row->file);
        stack->items->line = row->line;
        stack->items->column = row->column;
        stack->items->discriminator = decode_discriminator(index, cu, row->discriminator);
    }
    stack->producer = cu->producer;
    stack->gcc_release = cu->gcc_release;
    stack->has_discriminators = line_table_get_discriminators(cu->lines).has_nonzero;
    stack->has_copy_ids = line_table_get_discriminators(cu->lines).has_high_bits;
    stack->dwo_file_missing = cu->dwo_file_missing;
    stack->has_compile_unit = true;
}

static struct compile_unit *find_compile_unit(struct inline_index *index, uint64_t address)
{
    if (is_selected(index, address))
        return index->selection.cu;
    uint32_t cu_index = range_map_find(&index->compile_unit_ranges, address);
    struct compile_unit *cu = cu_index == RANGE_MAP_NONE ? NULL : &index->compile_units.items[cu_index];
    if (cu)
        read_compile_unit(index, cu);
    return cu;
}

void inline_index_lookup(struct inline_index *index, uint64_t address, struct inline_stack *stack)
{
    *stack = (struct inline_stack){.items = stack->items, .capacity = stack->capacity};
    struct compile_unit *cu = find_compile_unit(index, address);
    if (cu && !cu->dwo_file_missing)
        add_inline_frames(index, cu, address, stack);
    if (!stack->count)
        add_symbol_frame(index, address, stack);
    if (cu && stack->count)
        add_line(index, cu, address, stack);
}

void inline_index_list_statements(struct inline_index *index, uint64_t address, uint32_t function_line,
                                  struct inline_statement_list *list)
{
    list->count = 0;
    struct compile_unit *cu = find_compile_unit(index, address);
    if (!cu)
        return;
    size_t count;
    const struct line_row *rows = find_statement_rows(index, cu, address, function_line, &count);
    for (size_t i = 0; i < count; i++)
        ARRAY_PUSH(*list, (struct inline_statement){line_table_get_file(cu->lines, rows[i].file), rows[i].line,
                                                    decode_discriminator(index, cu, rows[i].discriminator)});
}

const struct symbols *inline_index_get_symbols(const struct inline_index *index)
{
    return index->symbols;
}

size_t inline_index_count_compile_units(const struct inline_index *index)
{
    return index->compile_units.count;
}

bool inline_index_may_cover(struct inline_index *index, uint32_t compile_unit_index, const uint64_t *addresses,
                            size_t count)
{
    Dwarf_Die *die = &index->compile_units.items[compile_unit_index].die;
    Dwarf_Addr base, start, end;
    ptrdiff_t offset = 0;
    while ((offset = dwarf_ranges(die, offset, &base, &start, &end)) > 0) {
        size_t first = COUNT_WHILE(count, i, addresses[i] < start);
        if ((first < count && addresses[first] < end) || !live_code_contains(&index->code, start, end))
            return true;
    }
    return offset < 0;
}

bool inline_index_open_compile_unit(struct inline_index *index, uint32_t compile_unit_index, Dwarf_Die *root)
{
    struct compile_unit *cu = &index->compile_units.items[compile_unit_index];
    open_compile_unit(index, cu);
    *root = cu->subprograms.compile_unit;
    return !cu->dwo_file_missing;
}

enum dwarf_producer inline_index_get_producer(const struct inline_index *index, uint32_t compile_unit_index)
{
    return index->compile_units.items[compile_unit_index].producer;
}

bool inline_index_has_line_row(struct inline_index *index, uint32_t compile_unit_index, uint64_t address)
{
    struct compile_unit *cu = &index->compile_units.items[compile_unit_index];
    read_compile_unit(index, cu);
    return line_table_find(cu->lines, address, 0);
}

bool inline_index_find_subprogram(struct inline_index *index, uint64_t address, Dwarf_Die *die)
{
    struct compile_unit *cu = find_compile_unit(index, address);
    uint32_t instance =
        cu && !cu->dwo_file_missing ? subprogram_index_find(&cu->subprograms, address) : SUBPROGRAM_NONE;
    if (instance == SUBPROGRAM_NONE)
        return false;
    while (cu->subprograms.items[instance].parent != SUBPROGRAM_NONE)
        instance = cu->subprograms.items[instance].parent;
    *die = cu->subprograms.items[instance].die;
    return true;
}

void inline_index_list_functions(struct inline_index *index, uint64_t address, struct string_list *names)
{
    struct compile_unit *cu = find_compile_unit(index, address);
    const struct subprogram_function *function =
        cu && !cu->dwo_file_missing ? subprogram_index_find_function(&cu->subprograms, address) : NULL;
    for (uint32_t i = 0; function && i <= function->call_count; i++) {
        uint32_t instance = i ? function->first_call + i - 1 : function->instance;
        struct cached_frame frame = read_frame(index, cu, &cu->subprograms.items[instance], address);
        const struct function_declaration *declaration = hash_table_at(&index->declarations, frame.declaration);
        ARRAY_PUSH(*names, declaration->name);
    }
}

void inline_index_select_folded(struct inline_index *index, const struct symbol *symbol, uint32_t compile_unit_index,
                                Dwarf_Die *die)
{
    inline_index_clear_selection(index);
    struct compile_unit *cu = &index->compile_units.items[compile_unit_index];
    read_compile_unit(index, cu);
    struct compile_unit *kept_cu = find_compile_unit(index, symbol->address) ?: cu;
    index->selection = (struct folded_selection){
        symbol, cu, kept_cu,
        subprogram_index_add_folded(&cu->subprograms, die, &kept_cu->subprograms, symbol->address)};
}

void inline_index_clear_selection(struct inline_index *index)
{
    index->selection.symbol = NULL;
}

const struct string_list *inline_index_get_dwo_errors(const struct inline_index *index)
{
    return &index->dwo_errors;
}
