#include "pipeline/profile_header.h"

#include <inttypes.h>

#include "recording/filter/decay.h"
#include "recording/selection.h"
#include "util/clock.h"
#include "util/text/text.h"

char *profile_header_add_line(char *header, const char *format, ...)
{
    AUTO_FREE char *line = STRING_FORMAT_VARARGS(format);
    AUTO_FREE char *printable = text_make_printable(line);
    return reconcat(header, header, printable, "\n", NULL);
}

static char *format_dates(const struct recording_binary *binary)
{
    if (!binary->first_seen)
        return xstrdup("");
    char dates[2][32];
    for (int i = 0; i < 2; i++) {
        time_t seconds = (i ? binary->last_seen : binary->first_seen) / SECOND;
        strftime(dates[i], sizeof(dates[i]), "%FT%TZ", gmtime_r(&seconds, &(struct tm){0}));
    }
    return string_format(", %s to %s", dates[0], dates[1]);
}

char *profile_header_format(const struct recording *recording, uint32_t event, const uint32_t *binaries, size_t count)
{
    AUTO_FREE struct weight *weights = selection_sum_by_binary(&(struct sample_selection){recording, .event = event});
    uint64_t sample_count = 0;
    for (size_t i = 0; i < count; i++)
        sample_count += weights[binaries[i]].count;
    char *header = profile_header_add_line(xstrdup(""), "bpfsampleprof: %" PRIu64 " samples of %s%s", sample_count,
                                           recording_get_event_name(recording, event),
                                           decay_is_applied(recording) ? ", weighted by age" : "");
    for (size_t i = 0; i < count; i++) {
        const struct recording_binary *binary = recording_get_binary(recording, binaries[i]);
        AUTO_FREE char *dates = format_dates(binary);
        header = profile_header_add_line(
            header, "build: %s %s, %" PRIu64 " samples%s", recording_get_string(recording, binary->name),
            recording_get_string(recording, binary->build_id), weights[binaries[i]].count, dates);
    }
    return header;
}
