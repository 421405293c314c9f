#include "binary/elf/gprof_symbols.h"

#include <sys/param.h>

#include "binary/elf/symbol_table.h"

bool *gprof_symbols_find_listed(const struct symbols *symbols)
{
    bool *is_listed = xcalloc(symbols->count, sizeof(*is_listed));
    struct symbol_table table = symbol_table_find(symbols->symtab_file, SHT_SYMTAB);
    struct symbol_table_entry entry;
    uint64_t last_address = 0;
    for (size_t i = 0; symbol_table_read_entry(&table, i, &entry); i++) {
        if (!(entry.section.sh_flags & SHF_EXECINSTR) ||
            (entry.is_local && (!*entry.name || strpbrk(entry.name, ".$"))))
            continue;
        last_address = MAX(last_address, entry.address);
        const struct symbol *symbol = symbols_find(symbols, entry.address);
        if (symbol && symbol->address == entry.address)
            is_listed[symbol - symbols->items] = true;
    }
    const struct symbol *last = symbols_find(symbols, last_address);
    if (last)
        is_listed[last - symbols->items] = false;
    return is_listed;
}
