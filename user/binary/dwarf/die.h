/* Reads the attributes of DWARF debugging information entries (DIEs), and traverses trees of DIEs. */
#pragma once

#include <elfutils/libdw.h>
#include <stdbool.h>

/* Returns the string attribute `name` of `die` itself, or NULL. */
const char *die_get_string(Dwarf_Die *die, unsigned name);

/* Returns the linkage name of `die` or of its declaration, or else its DW_AT_name, or NULL. */
const char *die_get_linkage_name(Dwarf_Die *die);

/* Whether `die` is a subprogram DIE with address attributes, unlike a declaration or an abstract instance. */
bool die_is_concrete_subprogram(Dwarf_Die *die);
bool die_is_namespace(Dwarf_Die *die);

#define DIE_NO_VALUE UINT32_MAX

struct die_cursor {
    Dwarf_Die die;
    uint32_t inherited; /* The value that the visitor left in the parent's cursor; initially DIE_NO_VALUE. */
};

/* Calls `visit` for the children of `root`, and recurses into each DIE for which `visit` returns true. */
typedef bool die_visitor(void *context, struct die_cursor *cursor);
void die_walk(Dwarf_Die root, die_visitor *visit, void *context);
