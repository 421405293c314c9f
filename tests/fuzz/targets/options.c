/* The values of options: events, times, timestamps and counts. */
#include "cli/option_value.h"
#include "fuzz/harness.h"
#include "record/event.h"
#include "util/clock.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = xmemdup(data, size, size + 1);
    struct event event;
    AUTO_ERROR struct error *no_event = event_parse(text, &event);
    REQUIRE(no_event ? no_event->usage : strcmp(event.name, text) == 0);
    uint64_t value;
    AUTO_ERROR struct error *no_time = option_value_parse_time("--duration", text, &value);
    REQUIRE(no_time ? no_time->usage : value > 0 && value < INT64_MAX);
    const uint64_t now = 1700000000 * SECOND;
    uint64_t end;
    AUTO_ERROR struct error *no_start = option_value_parse_timestamp("--since", text, now, false, &value);
    AUTO_ERROR struct error *no_end = option_value_parse_timestamp("--until", text, now, true, &end);
    REQUIRE(no_start ? no_start->usage && no_end : !no_end && value <= end);
    AUTO_ERROR struct error *no_count = option_value_parse_count("--period", text, 2, INT64_MAX, &value);
    REQUIRE(no_count ? no_count->usage : value >= 2 && value == (uint64_t)strtoll(text, NULL, 10));
    return 0;
}
