#include "import/perf/perf_event_table.h"

#include "recording/event_kind.h"
#include "util/log.h"
#include "util/text/name_list.h"

#define UNNAMED_EVENT "pc"

enum {
    MAX_LISTED_EVENTS = 12,
    EVENT_KIND_COUNT = EVENT_BRANCHES + 1,
};

void perf_event_table_deinit(struct perf_event_table *events)
{
    free(events->rows.items);
    free(events->printed_rows.items);
    string_table_deinit(&events->names);
    string_table_deinit(&events->printed_names);
}

/* "cpu_core/cycles/u" and "cpu_atom/cycles:u/" both become "cycles:u". The caller frees the result. */
static char *remove_core_type(const char *name)
{
    const char *opening = strchr(name, '/'), *closing = strrchr(name, '/');
    if (opening == closing || !event_kind_is_core_type(name))
        return xstrdup(name);
    AUTO_FREE char *terms = xstrndup(opening + 1, closing - opening - 1);
    if (strchr(terms, '='))
        return concat("cpu", opening, NULL);
    return concat(terms, closing[1] && !strchr(terms, ':') ? ":" : "", closing + 1, NULL);
}

uint32_t perf_event_table_add(struct perf_event_table *events, const char *printed_name)
{
    uint32_t printed = string_table_intern(&events->printed_names, printed_name);
    if (printed == events->printed_rows.count) {
        AUTO_FREE char *name = remove_core_type(*printed_name ? printed_name : UNNAMED_EVENT);
        uint32_t row = string_table_intern(&events->names, name);
        if (row == events->rows.count)
            ARRAY_PUSH(events->rows, (struct perf_event_row){.name = events->names.items[row]});
        ARRAY_PUSH(events->printed_rows, row);
    }
    return events->printed_rows.items[printed];
}

/* Without periods, samples are in proportion to time but do not measure it. */
static struct event_meaning get_meaning(const struct perf_event_row *row)
{
    struct event_meaning meaning = event_kind_parse_name(row->name);
    if (strcmp(row->name, UNNAMED_EVENT) == 0 || (meaning.kind == EVENT_TIME && !row->has_period))
        meaning.kind = EVENT_CYCLES;
    /* The recipes that keep branch records without their event's name sample taken branches. */
    if (strcmp(row->name, UNNAMED_EVENT) == 0 && row->branch_count)
        meaning.kind = EVENT_BRANCHES;
    return meaning;
}

/* Periods compare only between events of one kind. Between kinds, the number of samples and branch entries decides. */
static uint32_t find_heaviest(const struct perf_event_table *events)
{
    const struct perf_event_row *heaviest[EVENT_KIND_COUNT] = {0}, *result = NULL;
    ARRAY_FOR_EACH (row, events->rows) {
        enum event_kind kind = get_meaning(row).kind;
        const struct perf_event_row *other = heaviest[kind];
        if (!other || (COMPARE(row->branch_count > 0, other->branch_count > 0)
                           ?: COMPARE(row->weight.period, other->weight.period)) > 0)
            heaviest[kind] = row;
    }
    for (enum event_kind kind = EVENT_TIME; kind < (int)EVENT_KIND_COUNT; kind++) {
        const struct perf_event_row *row = heaviest[kind];
        if (row && row->weight.count &&
            (!result || row->weight.count + row->branch_count > result->weight.count + result->branch_count))
            result = row;
    }
    return (result ?: heaviest[EVENT_OTHER]) - events->rows.items;
}

/* `requested` may leave out the modifiers. */
static struct error *find_requested(const struct perf_event_table *events, const char *requested, uint32_t *index)
{
    AUTO_FREE char *name = remove_core_type(requested);
    AUTO_FREE struct string_list names = {0};
    size_t match_count = 0, length = strlen(name);
    ARRAY_FOR_EACH (row, events->rows) {
        ARRAY_PUSH(names, row->name);
        if (!length || strncasecmp(row->name, name, length) != 0 ||
            (name[length - 1] != '/' && !strchr(":/", row->name[length])))
            continue;
        *index = row - events->rows.items;
        match_count++;
        if (strcmp(row->name, name) == 0)
            return NULL;
    }
    AUTO_FREE char *list = name_list_format(&names, MAX_LISTED_EVENTS);
    return match_count == 1 ? NULL
                            : error_usage("--count-event %s matches %s of the input's events: %s", requested,
                                          match_count ? "several" : "none", list);
}

struct error *perf_event_table_finish(const struct perf_event_table *events, const char *count_event,
                                      struct recording *recording, uint32_t *indexes)
{
    uint32_t chosen = find_heaviest(events);
    if (count_event)
        TRY(find_requested(events, count_event, &chosen));
    const struct perf_event_row *first = &events->rows.items[chosen];
    struct event_meaning meaning = get_meaning(first);
    if (meaning.kind == EVENT_OTHER && !count_event)
        log_message(
            "%s is not known to count time, cycles, instructions or branches; if it does, pass --count-event %s",
            first->name, first->name);
    else if (events->rows.count > 1 && !count_event)
        log_message("execution counts come from %s; --count-event chooses another event", first->name);
    recording_add_event(recording, first->name,
                        meaning.kind
                            ?: count_event ? EVENT_CYCLES
                                           : EVENT_OTHER,
                        meaning.precise);
    ARRAY_FOR_EACH (row, events->rows) {
        meaning = get_meaning(row);
        *indexes++ = row == first ? 0 : recording_add_event(recording, row->name, meaning.kind, meaning.precise);
    }
    return NULL;
}
