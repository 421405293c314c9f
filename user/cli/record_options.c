#include "cli/record_options.h"

#include <argp.h>
#include <math.h>

#include "cli/option_value.h"
#include "push/secrets.h"
#include "util/clock.h"

#define MIN_INTERVAL (100 * MILLISECOND)
#define DEFAULT_CHECKPOINT_PERIOD (30 * SECOND)

enum {
    DEFAULT_DEPTH = 4,
    DEFAULT_BUDGET_PPM = 5000,
    MIN_BUDGET_PPM = 100,
    PPM_PER_PERCENT = 10000,
    DEFAULT_TRACE_LENGTH = 32, /* The most accurate counts for a given overhead: see docs/figures.md. */
    DEFAULT_TABLE_MEGABYTES = 32,
    MAX_TABLE_MEGABYTES = 256,
    MIN_MAP_ENTRIES = 8,
    MAX_MAP_ENTRIES = 1 << 24,
};

enum {
    OPTION_CGROUP = 256,
    OPTION_CONTAINER,
    OPTION_UNIT,
    OPTION_BRANCH_EVENT,
    OPTION_OVERHEAD,
    OPTION_DEPTH,
    OPTION_TRACE,
    OPTION_PER_THREAD,
    OPTION_NO_PER_THREAD,
    OPTION_INTERVAL,
    OPTION_KEEP,
    OPTION_CHECKPOINT,
    OPTION_LABEL,
    OPTION_PUSH,
    OPTION_PUSH_TENANT,
    OPTION_PUSH_CREDENTIALS,
    OPTION_PUSH_CA,
    OPTION_PUSH_ALLOW_HTTP,
    OPTION_MAP_ENTRIES,
    OPTION_TABLE_MEMORY,
    OPTION_LEAF_ONLY,
};

static const struct argp_option option_table[] = {
    {NULL, 0, NULL, 0, "Target (default: every visible process):", 1},
    {"pid", 'p', "PID[,PID]", 0, "these processes and the children they start", 0},
    {"cgroup", OPTION_CGROUP, "PATH", 0, "a cgroup v2 and all below it", 0},
    {"container", OPTION_CONTAINER, "ID", 0, "a container, by a prefix of its ID", 0},
    {"unit", OPTION_UNIT, "NAME", 0, "a systemd unit", 0},
    {NULL, 0, NULL, 0, "Sampling:", 2},
    {"duration", 'd', "TIME", 0, "60, 1.5, 90s, 10m, 2h (default: until Ctrl-C or the target ends)", 0},
    {"event", 'e', "NAME", 0,
     "an event, by perf's name; repeatable (default: cpu-clock, and beside it branches where a counter overflows)", 0},
    {"branch-event", OPTION_BRANCH_EVENT, "NAME|none", 0,
     "without -e: the event that counts branches (default: branches)", 0},
    {"overhead", OPTION_OVERHEAD, "PCT", 0,
     "the most that sampling may slow the target (default: 0.5; no limit for a command, or where -F or -c is too high "
     "for it)",
     0},
    {"frequency", 'F', "HZ", 0, "samples a second (default: what --overhead allows, up to 1999)", 0},
    {"period", 'c', "N", 0, "one sample every N events", 0},
    {"depth", OPTION_DEPTH, "N|full", 0, "user frames to keep (default: 4); above 4, the kernel's callers too", 0},
    {NULL, 'g', NULL, 0, "the same as --depth full", 0},
    {"trace", OPTION_TRACE, "N", 0, "taken branches to follow ahead of each sample; 0 for none (default: 32)", 0},
    {"per-thread", OPTION_PER_THREAD, NULL, 0,
     "keep each sample's process and thread ID (default for a command and --pid)", 0},
    {"no-per-thread", OPTION_NO_PER_THREAD, NULL, 0, "keep no IDs (default for other targets)", 0},
    {NULL, 0, NULL, 0, "Continuous mode and labels:", 4},
    {"interval", OPTION_INTERVAL, "TIME", 0, "finish one subdirectory of DIR this often", 0},
    {"keep", OPTION_KEEP, "N", 0, "keep only the last N subdirectories", 0},
    {"label", OPTION_LABEL, "K=V", 0, "store this label with each sample; repeatable", 0},
    {NULL, 0, NULL, 0, "Pushing (the --push-* options are for Grafana Pyroscope):", 5},
    {"push", OPTION_PUSH, "URL", 0,
     "also send each recording to Pyroscope at this URL, or to s3://BUCKET/PREFIX; once for each", 0},
    {"push-tenant", OPTION_PUSH_TENANT, "ID", 0, "the tenant, for a server that has several", 0},
    {"push-credentials", OPTION_PUSH_CREDENTIALS, "FILE", 0,
     "contains USER:PASSWORD, or a bearer token (default: $" PUSH_CREDENTIALS_VARIABLE ")", 0},
    {"push-ca", OPTION_PUSH_CA, "FILE", 0, "trust these certificates instead of the system's", 0},
    {"push-allow-http", OPTION_PUSH_ALLOW_HTTP, NULL, 0, "send credentials to another host without TLS", 0},
    {NULL, 0, NULL, 0, "Resources and troubleshooting:", 6},
    {"checkpoint", OPTION_CHECKPOINT, "TIME", 0,
     "save the samples this often, so that a crash loses few (default: 30s)", 0},
    {"map-entries", OPTION_MAP_ENTRIES, "N", 0, "the size of the BPF maps for stacks and traces (default: by the rate)",
     0},
    {"table-memory", OPTION_TABLE_MEMORY, "MIB", 0, "kernel memory for unwind tables: a power of two (default: 32)", 0},
    {"leaf-only", OPTION_LEAF_ONLY, NULL, 0, "find mappings with bpf_find_vma alone: no callers, no traces", 0},
    {"verbose", 'v', NULL, 0, "show libbpf's messages and the verifier's log", 0},
    {0},
};

struct record_parser_state {
    struct record_options *options;
    unsigned target_count;
    bool is_per_thread_given;
    struct error *error;
};

static struct error *add_process(struct record_options *options, const char *text)
{
    uint64_t process;
    TRY(option_value_parse_count("--pid", text, 1, INT32_MAX, &process));
    ARRAY_PUSH(options->config.session.target.processes, process);
    return NULL;
}

static struct error *add_event(struct record_options *options, const char *name)
{
    struct event event;
    TRY(event_parse(name, &event));
    ARRAY_FOR_EACH (other, options->config.session.events)
        if (strcmp(other->name, name) == 0)
            return error_usage("event %s is given twice", name);
    if (options->config.session.events.count == EVENT_LIMIT)
        return error_usage("at most %d events can be sampled at once", EVENT_LIMIT);
    ARRAY_PUSH(options->config.session.events, event);
    return NULL;
}

static struct error *add_each(struct record_options *options, const char *list,
                              struct error *(*add)(struct record_options *, const char *))
{
    AUTO_FREE char *copy = xstrdup(list);
    for (char *rest = copy, *item; (item = strsep(&rest, ","));)
        TRY(add(options, item + strspn(item, " ")));
    return NULL;
}

static struct error *parse_uint32(const char *option, const char *text, uint32_t min, uint32_t max, uint32_t *result)
{
    uint64_t count;
    TRY(option_value_parse_count(option, text, min, max, &count));
    *result = count;
    return NULL;
}

static struct error *parse_table_memory(const char *text, uint32_t *bytes)
{
    uint32_t megabytes = 0;
    TRY(parse_uint32("--table-memory", text, 1, MAX_TABLE_MEGABYTES, &megabytes));
    *bytes = megabytes << 20;
    return megabytes & (megabytes - 1) ? error_usage("--table-memory takes a power of two, not '%s'", text) : NULL;
}

static struct error *parse_overhead(const char *text, uint32_t *budget_ppm)
{
    double percent;
    TRY(option_value_parse_percent("--overhead", text, &percent));
    *budget_ppm = lround(percent * PPM_PER_PERCENT);
    return *budget_ppm < MIN_BUDGET_PPM ? error_usage("--overhead takes at least 0.01, not '%s'", text) : NULL;
}

static struct error *set_target(struct record_parser_state *parse, const char **target, const char *value)
{
    parse->target_count++;
    *target = value;
    return NULL;
}

static struct error *add_label(struct record_options *options, const char *label)
{
    TRY(option_value_check_label(label));
    size_t key_length = strcspn(label, "=");
    ARRAY_FOR_EACH (other, options->config.labels)
        if (strncmp(*other, label, key_length + 1) == 0)
            return error_usage("label %.*s is given twice", (int)key_length, label);
    ARRAY_PUSH(options->config.labels, label);
    return NULL;
}

/* Clears `is_option` if `key` is not handled here. */
static struct error *apply_option(struct record_parser_state *parse, int key, const char *value, bool *is_option)
{
    struct record_options *options = parse->options;
    struct session_options *session = &options->config.session;
    switch (key) {
    case 'p':
        parse->target_count += !session->target.processes.count;
        return add_each(options, value, add_process);
    case OPTION_CGROUP:
        return set_target(parse, &session->target.cgroup, value);
    case OPTION_CONTAINER:
        return set_target(parse, &session->target.container, value);
    case OPTION_UNIT:
        return set_target(parse, &session->target.unit, value);
    case 'd':
        return option_value_parse_time("--duration", value, &session->duration);
    case 'e':
        return add_each(options, value, add_event);
    case OPTION_BRANCH_EVENT:
        session->branch_event = value;
        return strcmp(value, BRANCH_EVENT_NONE) == 0 ? NULL : event_parse_branch_counter(value, &(struct event){0});
    case 'F':
        return option_value_parse_count("--frequency", value, 1, INT32_MAX, &session->rate.frequency);
    case 'c':
        return option_value_parse_count("--period", value, 1, INT64_MAX, &session->rate.period);
    case OPTION_DEPTH:
        if (strcmp(value, "full") != 0)
            return parse_uint32("--depth", value, 1, DEPTH_LIMIT, &session->depth);
        /* fall through */
    case 'g':
        session->depth = DEPTH_LIMIT;
        return NULL;
    case OPTION_OVERHEAD:
        session->is_budget_given = true;
        return parse_overhead(value, &session->budget_ppm);
    case OPTION_TRACE:
        session->is_trace_length_given = true;
        return parse_uint32("--trace", value, 0, TRACE_BRANCH_LIMIT, &session->trace_length);
    case OPTION_PER_THREAD:
    case OPTION_NO_PER_THREAD:
        parse->is_per_thread_given = true;
        session->keeps_thread_ids = key == OPTION_PER_THREAD;
        return NULL;
    case OPTION_INTERVAL:
        return option_value_parse_time("--interval", value, &options->config.interval);
    case OPTION_CHECKPOINT:
        return option_value_parse_time("--checkpoint", value, &options->config.checkpoint_period);
    case OPTION_KEEP:
        return option_value_parse_count("--keep", value, 1, INT32_MAX, &options->config.retained_interval_count);
    case OPTION_LABEL:
        return add_label(options, value);
    case OPTION_PUSH:
        push_set_url(&options->push, value);
        return NULL;
    case OPTION_PUSH_TENANT:
        options->push.tenant = value;
        return NULL;
    case OPTION_PUSH_CREDENTIALS:
        options->push.credentials_file = value;
        return NULL;
    case OPTION_PUSH_ALLOW_HTTP:
        options->push.allow_http = true;
        return NULL;
    case OPTION_PUSH_CA:
        options->push.ca_file = value;
        return NULL;
    case OPTION_MAP_ENTRIES:
        return parse_uint32("--map-entries", value, MIN_MAP_ENTRIES, MAX_MAP_ENTRIES, &session->map_entries);
    case OPTION_TABLE_MEMORY:
        return parse_table_memory(value, &session->table_memory);
    case OPTION_LEAF_ONLY:
        session->leaf_only = true;
        return NULL;
    case 'v':
        session->verbose = true;
        return NULL;
    case ARGP_KEY_ARG:
        return error_usage("unknown command '%s'; to profile a program, put it after --", value);
    default:
        *is_option = false;
        return NULL;
    }
}

static error_t parse_option(int key, char *value, struct argp_state *state)
{
    struct record_parser_state *parse = state->input;
    if (key == ARGP_KEY_INIT)
        state->child_inputs[0] = &parse->options->output;
    bool is_option = true;
    struct error *error = apply_option(parse, key, value, &is_option);
    if (!error)
        return is_option ? 0 : ARGP_ERR_UNKNOWN;
    parse->error = error;
    return EINVAL;
}

static struct error *check_combinations(const struct record_parser_state *parse)
{
    struct record_options *options = parse->options;
    if (parse->target_count > 1)
        return error_usage("give one target: --pid, --cgroup, --container, --unit or a command");
    if (options->config.session.target.command && !*options->config.session.target.command)
        return error_usage("no command follows --");
    if (options->config.session.rate.frequency && options->config.session.rate.period)
        return error_usage("--frequency and --period exclude each other");
    if (options->config.session.branch_event && options->config.session.events.count)
        return error_usage("--branch-event and --event exclude each other");
    if (options->config.retained_interval_count && !options->config.interval)
        return error_usage("--keep needs --interval");
    if (options->config.interval && options->config.interval < MIN_INTERVAL)
        return error_usage("--interval takes at least 0.1 seconds");
    TRY(push_check_options(&options->push, &options->config.labels));
    return output_options_finish(&options->output);
}

/* A launched command is a training run, whose slowdown matters less. */
static void apply_default_budget(struct session_options *session)
{
    if (!session->is_budget_given && !session->target.command)
        session->budget_ppm = DEFAULT_BUDGET_PPM;
}

struct error *record_options_init(struct record_options *options, int argc, char **argv)
{
    *options = (struct record_options){
        .config.session = {.depth = DEFAULT_DEPTH,
                           .trace_length = DEFAULT_TRACE_LENGTH,
                           .table_memory = DEFAULT_TABLE_MEGABYTES << 20},
        .config.checkpoint_period = DEFAULT_CHECKPOINT_PERIOD,
    };
    int option_count = 1;
    while (option_count < argc && strcmp(argv[option_count], "--") != 0)
        option_count++;
    struct record_parser_state parse = {.options = options, .target_count = option_count < argc};
    if (option_count < argc)
        options->config.session.target.command = argv + option_count + 1;

    static const struct argp parser = {
        .options = option_table,
        .parser = parse_option,
        .children = output_options_parser,
        .args_doc = "[-- COMMAND...]",
        .doc = "Samples running programs, and writes one LLVM sample profile for each binary."
               "\vThe other commands have a --help of their own: report, export, import, merge, check.",
    };
    argp_parse(&parser, option_count, argv, ARGP_IN_ORDER, NULL, &parse);
    TRY(parse.error);
    struct session_options *session = &options->config.session;
    apply_default_budget(session);
    if (!parse.is_per_thread_given)
        session->keeps_thread_ids = session->target.command || session->target.processes.count;
    return check_combinations(&parse);
}

void record_options_deinit(struct record_options *options)
{
    free(options->config.session.target.processes.items);
    free(options->config.session.events.items);
    output_options_deinit(&options->output);
    free(options->config.labels.items);
}
