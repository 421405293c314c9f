#include "recording/event_kind.h"

#include <sys/param.h>

#include "util/text/ascii.h"

#define MODIFIERS "ukhIpPGHSDWebRX" /* As in perf-list(1). */

/* The names are in lower case, with "_" for each separator. Those of Intel, AMD, Arm and POWER follow perf's own. */
static const struct {
    enum event_kind kind;
    const char *names;
} known_events[] = {
    {EVENT_TIME, " cpu_clock task_clock "},
    {EVENT_CYCLES, " cycles cpu_cycles ref_cycles cycles_t cpu_clk_unhalted cpu_clk_unhalted_thread"
                   " cpu_clk_unhalted_thread_p cpu_clk_unhalted_core cpu_clk_unhalted_core_p cpu_clk_unhalted_ref_tsc"
                   " cpu_clk_unhalted_ref_tsc_p unhalted_core_cycles unhalted_reference_cycles ls_not_halted_cyc"
                   " cycles_not_in_halt ibs_op pm_cyc pm_run_cyc "},
    {EVENT_INSTRUCTIONS, " instructions inst_retired inst_retired_any inst_retired_any_p inst_retired_prec_dist"
                         " instruction_retired instructions_retired ex_ret_instr retired_instructions pm_inst_cmpl"
                         " pm_run_inst_cmpl "},
    {EVENT_BRANCHES, " branches branch_instructions br_inst_retired br_inst_retired_all_branches"
                     " br_inst_retired_all_branches_pebs branch_instructions_retired br_inst_retired_near_taken"
                     " br_inst_retired_taken br_inst_retired_any br_inst_retired_all_taken_branches"
                     " br_inst_exec_taken br_inst_exec_all_branches ex_ret_brn"
                     " ex_ret_brn_tkn branch_brs retired_branch_instructions retired_taken_branch_instructions"
                     " br_retired br_taken_retired pc_write_retired pm_br_cmpl pm_br_taken_cmpl "},
};

/* The encodings, UMASK << 8 | EVENT, that mean the same on every x86 processor that defines them. */
static enum event_kind classify_x86_encoding(uint64_t encoding)
{
    switch (encoding) {
    case 0x003c:
        return EVENT_CYCLES;
    case 0x00c0:
        return EVENT_INSTRUCTIONS;
    case 0x00c4:
    case 0x20c4:
        return EVENT_BRANCHES;
    default:
        return EVENT_OTHER;
    }
}

/* `name` has no PMU, terms or modifiers. */
static enum event_kind classify_name(const char *name)
{
    AUTO_FREE char *word = concat(" ", name, " ", NULL);
    for (char *next = word + 1; next[1]; next++)
        *next = strchr("-.: ", *next) ? '_' : ascii_to_lower(*next);
    for (size_t i = 0; i < ARRAY_SIZE(known_events); i++)
        if (strstr(known_events[i].names, word))
            return known_events[i].kind;
    char *end;
    if (*name != 'r')
        return EVENT_OTHER;
    uint64_t encoding = strtoull(name + (strncmp(name, "raw ", strlen("raw ")) ? 1 : strlen("raw ")), &end, 16);
    return *end ? EVENT_OTHER : classify_x86_encoding(encoding);
}

/* Removes the ":MODIFIERS" and libpfm's ":ATTRIBUTE=VALUE" that end `name`, and adds their "p" to `precise`. */
static void remove_modifiers(char *name, unsigned *precise)
{
    for (char *colon;
         (colon = strrchr(name, ':')) && (!colon[1 + strspn(colon + 1, MODIFIERS)] || strchr(colon, '='));) {
        for (const char *letter = colon; *letter && !strchr(colon, '='); letter++)
            *precise += *letter == 'p';
        *colon = '\0';
    }
}

/* Classifies "TERM,TERM...", in which each is an event's name or "KEY=VALUE". */
static enum event_kind classify_terms(char *terms, unsigned *precise)
{
    enum event_kind kind = EVENT_OTHER;
    uint64_t encoding = 0;
    for (char *term; (term = strsep(&terms, ","));) {
        char *key = strsep(&term, "=");
        if (!term) {
            remove_modifiers(key, precise);
            kind = kind ?: classify_name(key);
        } else if (strcmp(key, "event") == 0 || strcmp(key, "config") == 0) {
            encoding |= strtoull(term, NULL, 0);
        } else if (strcmp(key, "umask") == 0) {
            encoding |= strtoull(term, NULL, 0) << 8;
        } else if (strcmp(key, "cmask") == 0 && strtoull(term, NULL, 0)) {
            return EVENT_OTHER;
        }
    }
    return kind ?: classify_x86_encoding(encoding);
}

struct event_meaning event_kind_parse_name(const char *name)
{
    struct event_meaning meaning = {0};
    const char *libpfm_prefix = strstr(name, "::");
    AUTO_FREE char *copy = xstrdup(libpfm_prefix ? libpfm_prefix + strlen("::") : name);
    char *rest = copy, *first = strsep(&rest, "/"), *terms = strsep(&rest, "/");
    for (; rest && *rest; rest++)
        meaning.precise += *rest == 'p';
    remove_modifiers(first, &meaning.precise);
    /* `first` is an event, as in "cycles/period=1000/", or else a PMU. Only a core's PMU samples instructions. */
    meaning.kind = classify_name(first);
    if (terms && !meaning.kind && (strcmp(first, "cpu") == 0 || event_kind_is_core_type(first)))
        meaning.kind = classify_terms(terms, &meaning.precise);
    meaning.precise = meaning.kind == EVENT_OTHER ? 0 : MIN(meaning.precise, 3);
    return meaning;
}

bool event_kind_is_core_type(const char *pmu)
{
    static const char *const prefixes[] = {"cpu_core", "cpu_atom", "cpu_lowpower", "armv7_",
                                           "armv8_",   "armv9_",   "apple_"};
    for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
        if (strncmp(pmu, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    return false;
}

bool event_kind_is_auxiliary(const struct recording *recording, uint32_t event)
{
    if (recording_get_event(recording, 0)->kind != EVENT_TIME ||
        recording_get_event(recording, event)->kind != EVENT_BRANCHES)
        return false;
    HASH_TABLE_FOR_EACH (struct recording_range, range, recording->ranges)
        if (range->event == event)
            return false;
    return true;
}
