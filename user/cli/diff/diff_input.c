#include "cli/diff/diff_input.h"

#include <strings.h>

#include "recording/binary_globs.h"

const char *diff_options_parse_builds(struct argp_state *state, const char *text)
{
    const char *comma = strchr(text, ',');
    if (!comma || comma == text || !comma[1] || strchr(comma + 1, ','))
        argp_error(state, "--diff-builds takes two build IDs as ID,ID, not '%s'", text);
    return text;
}

static struct error *read_baseline(struct diff_input *diff, const struct diff_request *request)
{
    diff->baseline_options = *request->input_options;
    diff->baseline_options.directories =
        (struct string_list){.items = (const char **)&request->options.directory, .count = 1};
    diff->baseline_options.event = report_get_event_name(request->report);
    struct input *input = &diff->baseline;
    TRY(input_init(input, &diff->baseline_options));
    TRY(input_symbolize(input, request->scope));
    diff->reports[DIFF_BEFORE] =
        report_create(input->name, &input->selection, &input->locator, request->report->options);
    diff->reports[DIFF_AFTER] = *request->report;
    return NULL;
}

/* `id` is the start of a build ID, the BUILDID8 of NAME.BUILDID8, or anything that --binary accepts. */
static struct error *find_build(const struct recording *recording, const char *id, uint32_t *build)
{
    AUTO_FREE char *glob = concat("*.", id, NULL);
    AUTO_FREE bool *is_named =
        binary_globs_match(recording, &(struct string_list){.items = (const char *[]){id, glob}, .count = 2});
    size_t match_count = 0;
    for (uint32_t binary = 0; binary < recording->binaries.count; binary++) {
        const char *build_id = recording_get_string(recording, recording_get_binary(recording, binary)->build_id);
        if (recording_has_build_id(recording, binary) &&
            (is_named[binary] || strncasecmp(build_id, id, strlen(id)) == 0)) {
            *build = binary;
            match_count++;
        }
    }
    if (match_count == 1)
        return NULL;
    return error_create("--diff-builds: %s matches %zu builds, expected 1; `report --by build` lists them", id,
                        match_count);
}

static struct error *select_builds(struct diff_input *diff, const struct diff_request *request)
{
    const struct report *report = request->report;
    const struct recording *recording = report->selection->recording;
    const char *comma = strchr(request->options.builds, ',');
    AUTO_FREE char *first_id = xstrndup(request->options.builds, comma - request->options.builds);
    uint32_t builds[DIFF_SIDE_COUNT] = {0};
    TRY(find_build(recording, first_id, &builds[DIFF_BEFORE]));
    TRY(find_build(recording, comma + 1, &builds[DIFF_AFTER]));
    if (builds[DIFF_BEFORE] == builds[DIFF_AFTER])
        return error_create("--diff-builds %s names one build twice", request->options.builds);
    for (enum diff_side side = DIFF_BEFORE; side < DIFF_SIDE_COUNT; side++) {
        struct sample_selection *selection = &diff->build_selections[side];
        *selection = *report->selection;
        selection->stacks = selection_find_stacks_through(recording, builds[side]);
        diff->build_names[side] = binary_globs_make_build_name(recording, builds[side]);
        diff->reports[side] = report_create(diff->build_names[side], selection, report->locator, report->options);
        if (!diff->reports[side].total.count)
            return error_create("--diff-builds: no samples of %s match the event and filters asked for",
                                diff->build_names[side]);
    }
    return NULL;
}

struct error *diff_input_init(struct diff_input *diff, const struct diff_request *request)
{
    *diff = (struct diff_input){0};
    TRY(request->options.directory ? read_baseline(diff, request)
                                   : error_context(select_builds(diff, request), request->report->name));
    diff->reports[DIFF_AFTER].baseline = &diff->reports[DIFF_BEFORE];
    return NULL;
}

void diff_input_deinit(struct diff_input *diff)
{
    input_deinit(&diff->baseline);
    for (enum diff_side side = DIFF_BEFORE; side < DIFF_SIDE_COUNT; side++) {
        free((void *)diff->build_selections[side].stacks);
        free(diff->build_names[side]);
    }
}
