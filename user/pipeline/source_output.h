/* Writes the files of one source profile into a worker's reply. */
#pragma once

#include "pipeline/analyzer.h"

/* Returns the format that `request` writes beside its own for `dialect`, or NULL. */
const struct export_format *source_output_get_binary_form(const struct analyzer_request *request,
                                                          const struct profile_dialect *dialect);

/* Prints the profile of `counts`, and after it the binary form, if there is one. Returns the size of the latter. */
uint64_t source_output_write(const struct analyzer_request *request, const struct source_counts *counts,
                             const char *header, FILE *output);
