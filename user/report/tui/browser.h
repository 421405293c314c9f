/* The interactive terminal UI (TUI) of `report`: pages, key bindings and search. */
#pragma once

#include "report/views.h"

/* Shows `view`, and returns when the user quits. If no UI is available, logs the reason and sets `*shown` to false. */
struct error *browser_run(const struct report *report, const struct report_view *view, bool *shown);
