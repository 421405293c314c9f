/* Writes linker function ordering files: symbol order, call graph order, section order and a linker script. They use
 * full symbol names, including clone suffixes. */
#include <inttypes.h>

#include "export/formats.h"
#include "pgo/function_order.h"

static struct error *check_not_empty(size_t count)
{
    return count ? NULL : error_create("no executed function has a symbol name that an ordering file can hold");
}

/* A linker moves all functions of one name together, so only the hottest of them is listed. */
static struct error *list_functions(const struct export_code_profile *profile, struct function_order *listed)
{
    AUTO_FREE struct function_order order = function_order_compute(profile->counts, profile->observed->symbols);
    CLEANUP(string_table_deinit) struct string_table names = {0};
    ARRAY_FOR_EACH (symbol, order)
        if (function_order_accepts_name((*symbol)->name) &&
            string_table_intern(&names, (*symbol)->name) == listed->count)
            ARRAY_PUSH(*listed, *symbol);
    return check_not_empty(listed->count);
}

struct error *symbol_order_write(const struct export_code_profile *profile, FILE *output)
{
    AUTO_FREE struct function_order order = {0};
    TRY(list_functions(profile, &order));
    ARRAY_FOR_EACH (symbol, order)
        fprintf(output, "%s\n", (*symbol)->name);
    return NULL;
}

/* Compilers prefix a section's name with their hotness estimate, so every prefix is listed. A cold part's section is
 * named after its parent function. */
static void write_named_sections(const struct symbol *symbol, const char *name, const char *separator, FILE *output)
{
    if (symbol->hot)
        fprintf(output, ".text.split.%s", name);
    else
        fprintf(output, ".text.%1$s%2$s.text.hot.%1$s%2$s.text.startup.%1$s%2$s.text.exit.%1$s", name, separator);
    if (!symbol->cold)
        fprintf(output, "%s.text.unlikely.%s", separator, name);
}

/* The section may be named after any alias of the function. */
static void write_sections(const struct symbols *symbols, const struct symbol *symbol, const char *separator,
                           FILE *output)
{
    const struct symbol *function = symbol->hot ?: symbol;
    write_named_sections(symbol, function->name, separator, output);
    size_t alias_count;
    const struct symbol_alias *aliases = symbols_find_aliases(symbols, function, &alias_count);
    for (size_t i = 0; i < alias_count; i++) {
        if (function_order_accepts_name(aliases[i].name)) {
            fputs(separator, output);
            write_named_sections(symbol, aliases[i].name, separator, output);
        }
    }
}

struct error *section_order_write(const struct export_code_profile *profile, FILE *output)
{
    AUTO_FREE struct function_order order = {0};
    TRY(list_functions(profile, &order));
    ARRAY_FOR_EACH (symbol, order) {
        write_sections(profile->observed->symbols, *symbol, "\n", output);
        fputc('\n', output);
    }
    return NULL;
}

struct error *ld_script_write(const struct export_code_profile *profile, FILE *output)
{
    AUTO_FREE struct function_order order = {0};
    TRY(list_functions(profile, &order));
    fputs("SECTIONS {\n  .text.ordered : {\n", output);
    ARRAY_FOR_EACH (symbol, order) {
        fputs("    *(", output);
        write_sections(profile->observed->symbols, *symbol, " ", output);
        fputs(")\n", output);
    }
    fputs("  }\n} INSERT BEFORE .text;\n", output);
    return NULL;
}

struct call_edge {
    const struct symbol *caller, *callee;

    double count;
};

static void add_call(struct hash_table *calls, const struct symbol *caller, const struct symbol *callee, double count)
{
    if (count > 0 && function_order_accepts_name(caller->name) && function_order_accepts_name(callee->name))
        ((struct call_edge *)hash_table_upsert(calls, &(struct call_edge){caller, callee, 0}))->count += count;
}

/* lld orders only the functions in the file, and weights each by its incoming calls. The iterations of a function's
 * hottest loop are therefore written as calls to itself. */
struct error *call_graph_order_write(const struct export_code_profile *profile, FILE *output)
{
    CLEANUP(hash_table_deinit) struct hash_table calls = HASH_TABLE_OF(struct call_edge, count);
    ARRAY_FOR_EACH (function, profile->counts->functions) {
        add_call(&calls, function->symbol, function->symbol, function_counts_get_max(function));
        ARRAY_FOR_EACH (call, function->calls)
            add_call(&calls, symbols_find(profile->observed->symbols, call->site), call->callee, call->count);
    }
    double scale = execution_counts_choose_scale(profile->counts);
    HASH_TABLE_FOR_EACH (struct call_edge, call, calls)
        fprintf(output, "%s %s %" PRIu64 "\n", call->caller->name, call->callee->name,
                execution_count_apply_scale(call->count, scale));
    return check_not_empty(calls.count);
}
