#include "cli/filter_options.h"

#include "cli/option_value.h"
#include "util/clock.h"

enum {
    OPTION_SINCE = 768,
    OPTION_UNTIL,
    OPTION_HALF_LIFE,
    OPTION_LABEL,
};

static const struct argp_option option_table[] = {
    {"since", OPTION_SINCE, "TIME", 0,
     "only recordings and intervals since then: 7d or 1h (ago), 2025-03-01, or 2025-03-01T14:30 (local time, unless Z "
     "or an offset follows)",
     0},
    {"until", OPTION_UNTIL, "TIME", 0, "only recordings and intervals until then; a date includes that day", 0},
    {"half-life", OPTION_HALF_LIFE, "TIME", 0,
     "halve the weights with each TIME of age, such as 7d, counted from the newest input", 0},
    {"label", OPTION_LABEL, "K=V", 0, "only samples with this label; repeatable: any value of a key, and all keys", 0},
    {0},
};

static error_t exit_on_error(struct argp_state *state, struct error *result)
{
    AUTO_ERROR struct error *error = result;
    if (error)
        argp_error(state, "%s", error->message);
    return 0;
}

static error_t parse_option(int key, char *value, struct argp_state *state)
{
    struct part_filter_options *options = state->input;
    uint64_t now = clock_read(CLOCK_REALTIME);
    switch (key) {
    case ARGP_KEY_INIT:
        options->range = TIME_RANGE_ALL;
        return 0;
    case OPTION_SINCE:
        return exit_on_error(state, option_value_parse_timestamp("--since", value, now, false, &options->range.start));
    case OPTION_UNTIL:
        return exit_on_error(state, option_value_parse_timestamp("--until", value, now, true, &options->range.end));
    case OPTION_HALF_LIFE:
        return exit_on_error(state, option_value_parse_time("--half-life", value, &options->half_life));
    case OPTION_LABEL:
        ARRAY_PUSH(options->labels, value);
        return exit_on_error(state, option_value_check_label(value));
    case ARGP_KEY_END:
        if (options->range.start >= options->range.end)
            argp_error(state, "--since must be earlier than --until");
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

const struct argp filter_options_parser = {.options = option_table, .parser = parse_option};
