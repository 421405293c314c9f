/* The `check` command: the machine, its branch counter, binaries, or a profile against binaries. */
#include "check/branch_counter_check.h"
#include "check/machine_check.h"
#include "check/profile_check.h"
#include "check/profile_use_check.h"
#include "cli/commands.h"
#include "cli/option_value.h"
#include "cli/record_options.h"

enum {
    DEFAULT_MIN_MATCH = 50
};

struct check_options {
    struct check_request request;
    const char *min_match, *min_profile_use;
    const char *branch_event; /* NULL without --branch-counter. */
    bool json;
};

enum {
    OPTION_PROFILE = 256,
    OPTION_MIN_MATCH,
    OPTION_MIN_PROFILE_USE,
    OPTION_BRANCH_COUNTER,
    OPTION_JSON,
    OPTION_DEBUG_DIR,
};

static const struct argp_option option_table[] = {
    {"profile", OPTION_PROFILE, "FILE", 0,
     "a profile to compare with the binaries: LLVM's, GCC's .afdo or, for Go, pprof; - for standard input", 0},
    {"min-match", OPTION_MIN_MATCH, "PCT", 0, "fail if less of the profile's weight matches (default: 50)", 0},
    {"min-profile-use", OPTION_MIN_PROFILE_USE, "PCT", 0,
     "fail if a smaller share of the compile units is known to be built with a profile (default: 0); clang must be "
     "given "
     "-grecord-command-line",
     0},
    {"branch-counter", OPTION_BRANCH_COUNTER, "EVENT", OPTION_ARG_OPTIONAL,
     "compare the samples of this machine's branch counter with known counts (default: branches)", 0},
    {"json", OPTION_JSON, NULL, 0, "print the results as JSON", 0},
    {"debug-dir", OPTION_DEBUG_DIR, "DIR", 0, "another directory to search for debug files; repeatable", 0},
    {0},
};

static error_t parse_option(int key, char *value, struct argp_state *state)
{
    struct check_options *options = state->input;
    struct check_request *request = &options->request;
    switch (key) {
    case OPTION_PROFILE:
        if (request->profile)
            argp_error(state, "only one profile can be checked at a time");
        request->profile = value;
        return 0;
    case OPTION_MIN_MATCH:
        options->min_match = value;
        return 0;
    case OPTION_MIN_PROFILE_USE:
        options->min_profile_use = value;
        return 0;
    case OPTION_BRANCH_COUNTER:
        options->branch_event = value ?: "branches";
        return 0;
    case OPTION_JSON:
        options->json = true;
        return 0;
    case OPTION_DEBUG_DIR:
        ARRAY_PUSH(request->debug_directories, value);
        return 0;
    case ARGP_KEY_ARG:
        ARRAY_PUSH(request->binaries, value);
        return 0;
    case ARGP_KEY_END:
        if (!request->binaries.count &&
            (request->profile || request->debug_directories.count || options->min_profile_use))
            argp_error(state, "name the binary to check");
        if (options->branch_event && request->binaries.count)
            argp_error(state, "--branch-counter takes no binary; name an event as --branch-counter=EVENT");
        if (options->min_match && !request->profile)
            argp_error(state, "--min-match needs --profile");
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static void options_deinit(struct check_options *options)
{
    free(options->request.binaries.items);
    free(options->request.debug_directories.items);
}

static struct error *check_files(struct check_options *options, struct check_result *result, struct findings *findings)
{
    struct check_request *request = &options->request;
    if (options->min_match)
        TRY(option_value_parse_percent("--min-match", options->min_match, &request->min_match));
    if (options->min_profile_use)
        TRY(option_value_parse_percent("--min-profile-use", options->min_profile_use, &request->min_profile_use));
    TRY(binary_locator_check(&(struct binary_locator){.debug_directories = request->debug_directories}));
    TRY(check_result_compute(result, request));
    if (request->profile)
        profile_check_add_findings(request, result, findings);
    ARRAY_FOR_EACH (binary, result->binaries) {
        ARRAY_FOR_EACH (finding, binary->findings)
            ARRAY_PUSH(*findings, *finding);
        binary->findings.count = 0;
    }
    profile_use_check_add_findings(request, result, findings);
    return NULL;
}

static struct error *check_machine(const char *branch_event, struct findings *findings, json_object *object)
{
    CLEANUP(record_options_deinit) struct record_options defaults;
    TRY(record_options_init(&defaults, 1, (char *[]){"bpfsampleprof", NULL}));
    if (!branch_event) {
        machine_check(&defaults.config.session, findings);
        return NULL;
    }
    struct event event;
    TRY(event_parse_branch_counter(branch_event, &event));
    branch_counter_check(&defaults.config.session, &event, findings, object);
    return NULL;
}

static void add_binaries_to_json(const struct check_result *result, json_object *object)
{
    static const char *const compiler_keys[COMPILER_COUNT] = {
        [COMPILER_CLANG] = "clang", [COMPILER_RUSTC] = "rustc", [COMPILER_GCC] = "gcc", [COMPILER_GO] = "go"};
    json_object *array = json_add_member(object, "binaries", json_object_new_array());
    ARRAY_FOR_EACH (binary, result->binaries) {
        json_object *item = json_append_object(array);
        json_add_string(item, "path", binary->path);
        json_add_string(item, "build_id", *binary->build_id ? binary->build_id : NULL);
        json_add_string(item, "compiler", compiler_keys[binary->facts.toolchain.compiler]);
        profile_use_check_add_to_json(&binary->facts.profile_use, item);
    }
    struct profile_use sum = check_result_sum_profile_use(result);
    profile_use_check_add_to_json(&sum, object);
}

static void print_json(const struct check_request *request, const struct check_result *result,
                       const struct findings *findings, json_object *object)
{
    findings_add_to_json(findings, object);
    if (result->binaries.count)
        add_binaries_to_json(result, object);
    if (request->profile)
        profile_check_add_to_json(request, result, object);
    puts(json_format(object));
}

static struct error *create_failure(const struct check_request *request, const struct check_result *result,
                                    const struct finding *failure)
{
    if (!result->binaries.count)
        return error_create("this machine is not ready to record");
    const char *binaries = result->binaries.count > 1 ? "the binaries" : result->binaries.items->path;
    if (failure->topic == TOPIC_PROFILE_USE)
        return error_create("less than %g%% of the compile units of %s are known to be built with a profile",
                            request->min_profile_use, binaries);
    if (failure->topic != TOPIC_PROFILE)
        return error_create("%s failed a build check; see the findings above", failure->binary_path);
    if (!profile_check_is_below_minimum(request, result))
        return error_create("%s: %s", request->profile, failure->message);
    if (request->min_match == DEFAULT_MIN_MATCH)
        return error_create("less than half of %s matches %s", request->profile, binaries);
    return error_create("less than %g%% of %s matches %s", request->min_match, request->profile, binaries);
}

struct error *command_check(int argc, char **argv, int *status)
{
    (void)status;
    static const struct argp parser = {
        .options = option_table,
        .parser = parse_option,
        .args_doc = "[BINARY...]",
        .doc = "Tells whether this machine can record; or whether each BINARY is built so that a profile will help; "
               "or how much of a profile matches the binaries, taken together."
               "\vThe status is 1 if a line says FIX. With --profile, that is when less than --min-match matches. To "
               "catch an optimized build that did not get the profile, add --min-profile-use.",
    };
    CLEANUP(options_deinit) struct check_options options = {.request.min_match = DEFAULT_MIN_MATCH};
    argp_parse(&parser, argc, argv, 0, NULL, &options);
    CLEANUP(check_result_deinit) struct check_result result = {0};
    CLEANUP(findings_deinit) struct findings findings = {0};
    AUTO_JSON json_object *object = json_object_new_object();
    TRY(options.request.binaries.count ? check_files(&options, &result, &findings)
                                       : check_machine(options.branch_event, &findings, object));
    if (options.json)
        print_json(&options.request, &result, &findings, object);
    else
        findings_print(&findings, result.binaries.count > 1);
    if (fflush(stdout))
        return error_system("cannot write standard output");
    const struct finding *failure = findings_find_failure(&findings);
    if (failure && options.branch_event)
        return error_create("event %s did not pass the test of a branch counter", options.branch_event);
    return failure ? create_failure(&options.request, &result, failure) : NULL;
}
