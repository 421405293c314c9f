/* An export in a format that has one profile for each binary: builds them, writes them and reports on them. */
#pragma once

#include "cli/export/destination.h"

struct error *binary_export_run(const struct input *input, struct analyzer_request request,
                                const struct export_destination *destination);
