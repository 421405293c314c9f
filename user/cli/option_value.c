#include "cli/option_value.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/param.h>

#include "util/clock.h"

#define DIGITS "0123456789"
#define MAX_TIME (3650.0 * 86400 * SECOND)

static const struct time_unit {
    const char *suffix;
    uint64_t nanoseconds;
} time_units[] = {{"", SECOND},         {"ms", MILLISECOND},   {"s", SECOND},         {"m", 60 * SECOND},
                  {"h", 3600 * SECOND}, {"d", 86400 * SECOND}, {"w", 604800 * SECOND}};

struct error *option_value_parse_count(const char *option, const char *text, uint64_t min, uint64_t max,
                                       uint64_t *count)
{
    errno = 0;
    *count = strtoull(text, NULL, 10);
    if (*text && !text[strspn(text, DIGITS)] && !errno && *count >= min && *count <= max)
        return NULL;
    return error_usage("%s takes an integer from %" PRIu64 " to %" PRIu64 ", not '%s'", option, min, max, text);
}

struct error *option_value_parse_time(const char *option, const char *text, uint64_t *nanoseconds)
{
    char *suffix;
    double number = strtod(text, &suffix);
    bool is_decimal = suffix == text + strspn(text, DIGITS ".");
    for (const struct time_unit *unit = time_units; is_decimal && unit < time_units + ARRAY_SIZE(time_units); unit++) {
        double time = number * unit->nanoseconds;
        if (strcmp(suffix, unit->suffix) == 0 && time >= 1 && time <= MAX_TIME) {
            *nanoseconds = time;
            return NULL;
        }
    }
    return error_usage("%s takes a time above zero and under ten years, such as 60, 1.5, 90s, 10m or 2h, not '%s'",
                       option, text);
}

/* Returns the rest of `text`, or NULL. strptime() alone accepts February 30, and reads "202511" as a date. */
static const char *parse_calendar_time(const char *text, const char *format, struct tm *fields)
{
    const char *rest = strptime(text, format, fields);
    char canonical[32];
    if (!rest || timegm(fields) == -1 ||
        strftime(canonical, sizeof(canonical), format, fields) != (size_t)(rest - text))
        return NULL;
    return strncmp(text, canonical, rest - text) == 0 ? rest : NULL;
}

/* Parses what follows the seconds: a decimal fraction and a time zone, both optional. */
static bool parse_fraction_and_zone(const char *text, struct tm fields, uint64_t *timestamp)
{
    uint64_t fraction = 0;
    if ((*text == '.' || *text == ',') && strspn(text + 1, DIGITS))
        for (uint64_t unit = SECOND / 10; strspn(++text, DIGITS); unit /= 10)
            fraction += (*text - '0') * unit;
    struct tm zone = {0};
    const char *rest = *text ? strptime(text, "%z", &zone) : text;
    if (!rest || *rest)
        return false;
    fields.tm_isdst = -1;
    int64_t seconds = *text ? timegm(&fields) - zone.tm_gmtoff : mktime(&fields);
    *timestamp = MIN(MAX(seconds, 0), (int64_t)(UINT64_MAX / SECOND - 1)) * SECOND + fraction;
    return true;
}

static bool parse_iso_8601(const char *text, uint64_t now, bool is_end, uint64_t *timestamp)
{
    static const char *const formats[] = {"%FT%T",         "%F %T",       "%FT%R",  "%F %R", "%F",
                                          "%Y%m%dT%H%M%S", "%Y%m%dT%H%M", "%Y%m%d", "%T",    "%R"};
    struct tm today;
    tzset();
    localtime_r(&(time_t){now / SECOND}, &today);
    for (const char *const *format = formats; format < formats + ARRAY_SIZE(formats); format++) {
        struct tm fields = {.tm_year = today.tm_year, .tm_mon = today.tm_mon, .tm_mday = today.tm_mday};
        const char *rest = parse_calendar_time(text, *format, &fields);
        char last_field = (*format)[strlen(*format) - 1];
        bool is_date = strchr("Fd", last_field), has_seconds = strchr("TS", last_field);
        /* After a date, "-1430" is more likely a time of day, as in a directory's name, than an offset. */
        if (!rest || (is_date && *rest && strcmp(rest, "Z") != 0) || (!has_seconds && strspn(rest, ".,")))
            continue;
        fields.tm_mday += is_date && is_end;
        if (parse_fraction_and_zone(rest, fields, timestamp))
            return true;
    }
    return false;
}

struct error *option_value_parse_timestamp(const char *option, const char *text, uint64_t now, bool is_end,
                                           uint64_t *timestamp)
{
    if (parse_iso_8601(text, now, is_end, timestamp))
        return NULL;
    uint64_t age = 0;
    AUTO_ERROR struct error *error = option_value_parse_time(option, text, &age);
    /* A number without a unit could be a year, or seconds since 1970. */
    if (error || !text[strspn(text, DIGITS ".")])
        return error_usage(
            "%s takes a time ago, such as 90m, 1h or 7d, or an ISO 8601 date or time, such as 2025-03-01 "
            "or 2025-03-01T14:30Z, not '%s'",
            option, text);
    *timestamp = now - MIN(age, now);
    return NULL;
}

struct error *option_value_check_label(const char *text)
{
    size_t key_length = strcspn(text, "=");
    return key_length && text[key_length] ? NULL : error_usage("--label takes KEY=VALUE, not '%s'", text);
}

struct error *option_value_parse_percent(const char *option, const char *text, double *percent)
{
    char *suffix;
    *percent = strtod(text, &suffix);
    bool is_decimal = suffix > text && suffix == text + strspn(text, DIGITS ".");
    if (is_decimal && (!*suffix || strcmp(suffix, "%") == 0) && *percent <= 100)
        return NULL;
    return error_usage("%s takes a percentage from 0 to 100, not '%s'", option, text);
}
