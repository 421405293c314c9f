#include "binary/elf/local_symbols.h"

#include "binary/elf/symbol_table.h"

static int compare_aliases(const void *left_alias, const void *right_alias)
{
    const struct symbol_alias *left = left_alias, *right = right_alias;
    return strcmp(left->name, right->name) ?: COMPARE(left->address, right->address);
}

uint32_t *local_symbols_assign_numbers(const struct symbols *symbols)
{
    AUTO_ARRAY(struct symbol_alias, locals);
    struct symbol_table table = symbol_table_find(symbols->symtab_file, SHT_SYMTAB);
    struct symbol_table_entry entry;
    for (size_t i = 0; symbol_table_read_entry(&table, i, &entry); i++)
        if (entry.is_local && entry.value && entry.section.sh_flags & SHF_ALLOC)
            ARRAY_PUSH(locals, (struct symbol_alias){entry.value, entry.name});
    ARRAY_SORT(locals, compare_aliases);
    uint32_t *numbers = xcalloc(symbols->count, sizeof(*numbers)), number = 0;
    ARRAY_FOR_EACH (local, locals) {
        number = local > locals.items && strcmp(local[-1].name, local->name) == 0 ? number + 1 : 1;
        const struct symbol *symbol = symbols_find(symbols, local->address);
        if (symbol && symbol->address == local->address && strcmp(symbol->name, local->name) == 0)
            numbers[symbol - symbols->items] = number;
    }
    return numbers;
}
