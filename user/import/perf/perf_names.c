#include "import/perf/perf_names.h"

#include "binary/elf/symbol_table.h"
#include "util/text/demangle.h"

static uint32_t *get_list_head(struct perf_names *names, const char *name)
{
    AUTO_FREE char *unversioned = xstrndup(name, strcspn(name, "@"));
    AUTO_FREE char *demangled = demangle_name(unversioned);
    uint32_t index = string_table_intern(&names->names, demangled);
    if (index == names->list_heads.count)
        ARRAY_PUSH(names->list_heads, 0);
    return &names->list_heads.items[index];
}

static void add_table(struct perf_names *names, const struct file_search_match *file, unsigned type)
{
    struct symbol_table table = symbol_table_find(&file->elf, type);
    names->complete |= type == SHT_SYMTAB && table.data;
    struct symbol_table_entry symbol;
    for (size_t i = 0; symbol_table_read_entry(&table, i, &symbol); i++) {
        if (!*symbol.name || !symbol.is_defined || symbol.type == STT_FILE)
            continue;
        uint32_t *head = get_list_head(names, symbol.name);
        ARRAY_PUSH(names->functions, (struct perf_names_function){symbol.address, symbol.size, *head});
        *head = names->functions.count;
    }
}

void perf_names_init(struct perf_names *names, const struct file_search_result *files)
{
    *names = (struct perf_names){0};
    add_table(names, &files->code, SHT_DYNSYM);
    add_table(names, &files->code, SHT_SYMTAB);
    add_table(names, &files->debug, SHT_DYNSYM);
    add_table(names, &files->debug, SHT_SYMTAB);
}

void perf_names_deinit(struct perf_names *names)
{
    string_table_deinit(&names->names);
    free(names->list_heads.items);
    free(names->functions.items);
}

const struct perf_names_function *perf_names_find_first(struct perf_names *names, const char *printed_name)
{
    uint32_t head = *get_list_head(names, printed_name);
    return head ? &names->functions.items[head - 1] : NULL;
}

const struct perf_names_function *perf_names_find_next(const struct perf_names *names,
                                                       const struct perf_names_function *function)
{
    return function->next ? &names->functions.items[function->next - 1] : NULL;
}
