/* The --by view: a group table as text or JSON. */
#pragma once

#include "report/groups/group_table.h"

/* Appends one line for each row of `table`, and returns their header. The caller frees it. */
char *group_view_add_rows(const struct group_table *table, struct listing *listing);
