#include "callgraph/stack_expander.h"

struct expanded_location stack_expander_expand(struct stack_expander *expander, uint32_t index, uint32_t command)
{
    const struct recording *recording = expander->functions->recording;
    if (!expander->locations)
        expander->locations = xcalloc(recording->locations.count, sizeof(*expander->locations));
    struct expanded_location *slice = &expander->locations[index];
    if (slice->count && slice->command == command)
        return *slice;
    *slice = (struct expanded_location){slice->count ? slice->first : expander->frames.count, 0, command};
    const struct recording_location *location = recording_get_location(recording, index);
    uint32_t next = location->frame;
    do {
        struct recording_frame frame = recording_get_frame_or_unknown(recording, next);
        next = frame.outer;
        if (expander->without_inlined && next != RECORDING_NONE)
            continue;
        if (slice->first + slice->count == expander->frames.count)
            ARRAY_PUSH(expander->frames, (struct expanded_frame){0});
        expander->frames.items[slice->first + slice->count++] = (struct expanded_frame){
            function_table_add(expander->functions, frame.function, location->binary, command), frame.file, frame.line};
    } while (next != RECORDING_NONE);
    return *slice;
}

void stack_expander_deinit(struct stack_expander *expander)
{
    free(expander->locations);
    free(expander->frames.items);
}
