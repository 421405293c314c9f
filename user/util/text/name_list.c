#include "util/text/name_list.h"

char *name_list_format(const struct string_list *names, size_t max_names)
{
    AUTO_FREE char *list = xstrdup("");
    for (size_t i = 0; i < names->count && i < max_names; i++)
        list = reconcat(list, list, i ? ", " : "", names->items[i], NULL);
    if (names->count <= max_names)
        return TAKE(list);
    return string_format("%s and %zu more", list, names->count - max_names);
}
