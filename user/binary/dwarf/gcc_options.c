#include "binary/dwarf/gcc_options.h"

#include <dwarf.h>
#include <string.h>

#include "binary/dwarf/die.h"

struct gcc_options gcc_options_read(Dwarf *dwarf)
{
    struct gcc_options options = {0};
    Dwarf_Die die;
    for (Dwarf_CU *compile_unit = NULL;
         dwarf && dwarf_get_units(dwarf, compile_unit, &compile_unit, NULL, NULL, &die, NULL) == 0;) {
        const char *producer = die_get_string(&die, DW_AT_producer) ?: "";
        if (strncmp(producer, "GNU ", strlen("GNU ")) != 0 || !strstr(producer, " -"))
            continue;
        options.has_function_sections |= strstr(producer, " -ffunction-sections") != NULL;
        options.has_minimal_debug_info |= strstr(producer, " -g1") != NULL;
        char level = '0';
        while ((producer = strstr(producer, " -O")))
            level = *(producer += strlen(" -O"));
        options.is_unoptimized |= level == '0';
    }
    return options;
}
