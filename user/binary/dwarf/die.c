#include "binary/dwarf/die.h"

#include <dwarf.h>

enum {
    DEPTH_LIMIT = 1000 /* Bounds the recursion on a corrupt file. */
};

const char *die_get_string(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr(die, name, &attribute));
}

const char *die_get_linkage_name(Dwarf_Die *die)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr_integrate(die, DW_AT_linkage_name, &attribute)
                                ?: dwarf_attr_integrate(die, DW_AT_MIPS_linkage_name, &attribute))
               ?: dwarf_diename(die);
}

bool die_is_concrete_subprogram(Dwarf_Die *die)
{
    return dwarf_tag(die) == DW_TAG_subprogram &&
           (dwarf_hasattr(die, DW_AT_low_pc) || dwarf_hasattr(die, DW_AT_ranges));
}

bool die_is_namespace(Dwarf_Die *die)
{
    return dwarf_tag(die) == DW_TAG_namespace || dwarf_tag(die) == DW_TAG_module;
}

struct die_walker {
    die_visitor *visit;
    void *context;
    uintptr_t last_address; /* Of the last visited DIE. A corrupt DW_AT_sibling can point backwards. */
};

/* Returns the address of the null DIE that ends the children of `parent`, or NULL if that is unknown. Resuming there
 * avoids a second pass of dwarf_siblingof() over the children at every level: clang emits no DW_AT_sibling. */
static char *walk_children(struct die_walker *walker, struct die_cursor *parent, unsigned depth)
{
    Dwarf_Die next;
    if (depth > DEPTH_LIMIT || dwarf_child(&parent->die, &next))
        return NULL;
    while ((uintptr_t)next.addr > walker->last_address) {
        walker->last_address = (uintptr_t)next.addr;
        struct die_cursor cursor = {next, parent->inherited};
        char *end = walker->visit(walker->context, &cursor) ? walk_children(walker, &cursor, depth + 1) : NULL;
        if (end && (!dwarf_die_addr_die(dwarf_cu_getdwarf(next.cu), end + 1, &next) || next.cu != cursor.die.cu))
            return NULL;
        if (end ? dwarf_tag(&next) == DW_TAG_invalid : dwarf_siblingof(&cursor.die, &next) != 0)
            return next.addr;
    }
    return NULL;
}

void die_walk(Dwarf_Die root, die_visitor *visit, void *context)
{
    walk_children(&(struct die_walker){visit, context, 0}, &(struct die_cursor){root, DIE_NO_VALUE}, 0);
}
