#include "pipeline/source_output.h"

const struct export_format *source_output_get_binary_form(const struct analyzer_request *request,
                                                          const struct profile_dialect *dialect)
{
    return dialect->is_flow_sensitive && !request->sum.is_single_file ? request->format->binary_form : NULL;
}

uint64_t source_output_write(const struct analyzer_request *request, const struct source_counts *counts,
                             const char *header, FILE *output)
{
    CLEANUP(source_profile_deinit) struct source_profile profile;
    source_profile_init(&profile, counts, header);
    request->format->write_source(&profile, output);
    const struct export_format *binary_form = source_output_get_binary_form(request, &counts->dialect);
    off_t start = ftello(output);
    if (binary_form)
        binary_form->write_source(&profile, output);
    return ftello(output) - start;
}
