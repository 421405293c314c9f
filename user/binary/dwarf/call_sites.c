#include "binary/dwarf/call_sites.h"

#include <dwarf.h>

#include "binary/dwarf/die.h"
#include "util/container/range_map.h"

static bool read_address(Dwarf_Die *die, unsigned name, Dwarf_Addr *address)
{
    Dwarf_Attribute attribute;
    return dwarf_formaddr(dwarf_attr(die, name, &attribute), address) == 0;
}

/* Before DWARF 5, the callee is in DW_AT_abstract_origin and the return address in DW_AT_low_pc. */
static bool visit_call_site(void *context, struct die_cursor *cursor)
{
    struct call_sites *sites = context;
    Dwarf_Die *die = &cursor->die;
    int tag = dwarf_tag(die);
    if (tag != DW_TAG_call_site && tag != DW_TAG_GNU_call_site)
        return true;
    Dwarf_Attribute attribute;
    Dwarf_Die origin;
    if (!dwarf_formref_die(dwarf_attr(die, DW_AT_call_origin, &attribute)
                               ?: dwarf_attr(die, DW_AT_abstract_origin, &attribute),
                           &origin))
        return false;
    Dwarf_Addr address;
    bool is_return_address =
        read_address(die, DW_AT_call_return_pc, &address) || read_address(die, DW_AT_low_pc, &address);
    if (is_return_address || read_address(die, DW_AT_call_pc, &address))
        ARRAY_PUSH(*sites, (struct call_site){address - is_return_address, die_get_linkage_name(&origin) ?: ""});
    return false;
}

DEFINE_COMPARATOR(compare_sites, struct call_site, address)

struct call_sites call_sites_read(Dwarf_Die *subprogram)
{
    struct call_sites sites = {0};
    die_walk(*subprogram, visit_call_site, &sites);
    ARRAY_SORT(sites, compare_sites);
    return sites;
}

const char *call_sites_find_callee(const struct call_sites *sites, uint64_t address, uint32_t size)
{
    size_t index = COUNT_WHILE(sites->count, i, sites->items[i].address < address);
    return index < sites->count && sites->items[index].address - address < size ? sites->items[index].callee : NULL;
}
