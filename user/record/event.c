#include "record/event.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <linux/hw_breakpoint.h>
#include <sys/param.h>

#include "recording/event_kind.h"
#include "util/clock.h"
#include "util/file.h"
#include "util/log.h"

#define HARDWARE(name) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##name
#define SOFTWARE(name) PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##name
#define READ_MISSES(cache)                                                                                             \
    PERF_TYPE_HW_CACHE,                                                                                                \
        PERF_COUNT_HW_CACHE_##cache | PERF_COUNT_HW_CACHE_OP_READ << 8 | PERF_COUNT_HW_CACHE_RESULT_MISS << 16

enum {
    PRECISION_LIMIT = 3,
    UNKNOWN_RATE = 20000, /* Assumed where a period leaves the rate to the workload. */
};

static const struct named_event {
    const char *name;
    uint32_t type;
    uint64_t config;
} named_events[] = {
    {"branches", HARDWARE(BRANCH_INSTRUCTIONS)},
    {"branch-instructions", HARDWARE(BRANCH_INSTRUCTIONS)},
    {"cycles", HARDWARE(CPU_CYCLES)},
    {"cpu-cycles", HARDWARE(CPU_CYCLES)},
    {"ref-cycles", HARDWARE(REF_CPU_CYCLES)},
    {"instructions", HARDWARE(INSTRUCTIONS)},
    {"branch-misses", HARDWARE(BRANCH_MISSES)},
    {"cache-misses", HARDWARE(CACHE_MISSES)},
    {"cache-references", HARDWARE(CACHE_REFERENCES)},
    {"stalled-cycles-frontend", HARDWARE(STALLED_CYCLES_FRONTEND)},
    {"stalled-cycles-backend", HARDWARE(STALLED_CYCLES_BACKEND)},
    {"L1-dcache-load-misses", READ_MISSES(L1D)},
    {"L1-icache-load-misses", READ_MISSES(L1I)},
    {"LLC-load-misses", READ_MISSES(LL)},
    {"dTLB-load-misses", READ_MISSES(DTLB)},
    {"iTLB-load-misses", READ_MISSES(ITLB)},
    {"cpu-clock", SOFTWARE(CPU_CLOCK)},
    {"page-faults", SOFTWARE(PAGE_FAULTS)},
    {"faults", SOFTWARE(PAGE_FAULTS)},
    {"minor-faults", SOFTWARE(PAGE_FAULTS_MIN)},
    {"major-faults", SOFTWARE(PAGE_FAULTS_MAJ)},
    {"context-switches", SOFTWARE(CONTEXT_SWITCHES)},
};

static bool parse_number(const char *text, int base, __u64 *number)
{
    char *end;
    errno = 0;
    *number = strtoull(text, &end, base);
    return isxdigit((unsigned char)*text) && !*end && !errno;
}

/* "ADDRESS[:ACCESS]". Consumes those fields of `rest`. */
static bool parse_breakpoint(char **rest, struct perf_event_attr *attributes)
{
    attributes->type = PERF_TYPE_BREAKPOINT;
    if (!*rest || !parse_number(strsep(rest, ":"), 0, &attributes->bp_addr))
        return false;
    const char *access = *rest && strchr("rwx", **rest) ? strsep(rest, ":") : "rw";
    attributes->bp_type = strcmp(access, "x") == 0    ? HW_BREAKPOINT_X
                          : strcmp(access, "w") == 0  ? HW_BREAKPOINT_W
                          : strcmp(access, "rw") == 0 ? HW_BREAKPOINT_RW
                                                      : HW_BREAKPOINT_EMPTY;
    attributes->bp_len = attributes->bp_type == HW_BREAKPOINT_X ? sizeof(long) : HW_BREAKPOINT_LEN_4;
    return attributes->bp_type != HW_BREAKPOINT_EMPTY;
}

static bool parse_base(char **rest, struct event *event)
{
    const char *base = strsep(rest, ":");
    for (const struct named_event *named = named_events; named < named_events + ARRAY_SIZE(named_events); named++) {
        if (strcmp(base, named->name) == 0) {
            event->kind = event_kind_parse_name(base).kind;
            event->attributes.type = named->type;
            event->attributes.config = named->config;
            return true;
        }
    }
    if (strcmp(base, "mem") == 0)
        return parse_breakpoint(rest, &event->attributes);
    event->attributes.type = PERF_TYPE_RAW;
    return base[0] == 'r' && parse_number(base + 1, 16, &event->attributes.config);
}

static bool parse_modifiers(const char *letters, struct perf_event_attr *attributes)
{
    for (const char *letter = letters; *letter; letter++) {
        if (*letter == 'p' && attributes->precise_ip < PRECISION_LIMIT)
            attributes->precise_ip++;
        else if (*letter == 'u')
            attributes->exclude_kernel = 1;
        else
            return false;
    }
    return *letters;
}

struct error *event_parse(const char *name, struct event *event)
{
    /* PERF_SAMPLE_PERIOD stays off: it makes software events ignore their period. A wakeup for each event
     * keeps Intel's PMU from batching precise records. */
    *event = (struct event){.attributes = {.size = sizeof(event->attributes), .disabled = 1, .wakeup_events = 1}};
    AUTO_FREE char *copy = xstrdup(name);
    char *rest = copy;
    if (strlen(name) >= sizeof(event->name) || !parse_base(&rest, event))
        return error_usage("unknown event '%s'; try branches, cycles, instructions, branch-misses, cache-misses, "
                           "cpu-clock, page-faults, rNNNN or mem:0xADDRESS:x",
                           name);
    if (rest && !parse_modifiers(rest, &event->attributes))
        return error_usage("unknown modifier in event '%s'; use :p, :pp, :ppp or :u", name);
    memcpy(event->name, name, strlen(name) + 1);
    /* AMD's precise events take no exclusions, and need none, since they count only on the host. */
    event->attributes.exclude_guest = event_is_hardware(event) && !event->attributes.precise_ip;
    event->attributes.exclude_idle = event->kind == EVENT_TIME;
    /* Before Zen 4, AMD's counters run on through the BPF program, whose branches would go to the sample. */
    event->attributes.exclude_kernel |= event->kind == EVENT_BRANCHES;
    return NULL;
}

struct error *event_parse_branch_counter(const char *name, struct event *event)
{
    TRY(event_parse(name, event));
    if (event->attributes.type == PERF_TYPE_SOFTWARE)
        return error_usage("software event %s cannot count branches; give a PMU event or a breakpoint", name);
    event->kind = EVENT_BRANCHES;
    event->is_auxiliary = true;
    event->attributes.exclude_kernel |= event_is_hardware(event);
    return NULL;
}

uint64_t event_read_rate_limit(void)
{
    return MAX(file_read_number(AT_FDCWD, "/proc/sys/kernel/perf_event_max_sample_rate", "", UINT32_MAX), 1);
}

void event_set_rate(struct event *event, struct sampling_rate rate, uint64_t default_frequency)
{
    struct perf_event_attr *attributes = &event->attributes;
    uint64_t limit = event_read_rate_limit();
    /* At the limit itself, the kernel throttles in almost every tick. */
    if (!sampling_rate_is_set(rate))
        rate = attributes->type == PERF_TYPE_BREAKPOINT
                   ? (struct sampling_rate){.period = 1}
                   : (struct sampling_rate){.frequency = MIN(default_frequency, (limit + 1) / 2)};
    if (rate.frequency > limit || (event->kind == EVENT_TIME && rate.period && rate.period < SECOND / limit)) {
        log_message("sampling %s at %" PRIu64 " Hz, the limit in kernel.perf_event_max_sample_rate", event->name,
                    limit);
        rate = (struct sampling_rate){.frequency = limit};
    }
    attributes->freq = rate.frequency != 0;
    attributes->sample_period = rate.frequency ?: rate.period;
    event->frequency = rate.period && event->kind == EVENT_TIME ? MAX(SECOND / rate.period, 1) : rate.frequency;
}

bool event_is_hardware(const struct event *event)
{
    return event->attributes.type != PERF_TYPE_SOFTWARE && event->attributes.type != PERF_TYPE_BREAKPOINT;
}

unsigned event_get_precision(const struct event *event)
{
#ifdef __aarch64__
    /* The kernel accepts any precision for Arm's PMU, which has none. */
    if (event_is_hardware(event))
        return 0;
#endif
    return event->attributes.precise_ip;
}

uint64_t event_get_interval(const struct event *event)
{
    return event->kind == EVENT_TIME && !event->attributes.freq ? event->attributes.sample_period
                                                                : SECOND / event->frequency;
}

uint64_t event_get_expected_rate(const struct event *event)
{
    return event->frequency ?: UNKNOWN_RATE;
}
