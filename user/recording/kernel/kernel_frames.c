#include "recording/kernel/kernel_frames.h"

#include <sys/param.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "recording/merge.h"

uint32_t kernel_frames_add_binary(struct recording *recording, const char *module, const char *build_id,
                                  const char *release, uint32_t machine)
{
    AUTO_FREE char *name = module ? string_format("[%s]", module) : xstrdup(KERNEL_BINARY_NAME);
    enum binary_kind kind = !*build_id ? BINARY_KERNEL_NAMES : module ? BINARY_KERNEL_MODULE : BINARY_KERNEL;
    uint32_t binary = recording_add_binary(recording, kind, *build_id ? build_id : name, name);
    recording_add_file_metadata(recording, binary, machine, release, 0);
    return binary;
}

uint32_t kernel_frames_add_location(struct recording *recording, uint32_t binary, uint64_t offset, const char *function)
{
    if (!function)
        return recording_add_location(recording, binary, KERNEL_UNKNOWN_ADDRESS);
    struct recording_binary *row = recording_get_binary(recording, binary);
    row->symbols = MAX(row->symbols, SYMBOLS_NAMES);
    uint64_t address = row->kind == BINARY_KERNEL_NAMES ? XXH3_64bits(function, strlen(function)) >> 16 : offset;
    uint32_t location = recording_add_location(recording, binary, address);
    struct recording_function function_row = {.name = recording_intern(recording, function)};
    struct recording_frame frame_row = {RECORDING_NONE,
                                        .function = hash_table_intern(&recording->functions, &function_row)};
    uint32_t frame = hash_table_intern(&recording->frames, &frame_row);
    if (recording_prefers_frame(recording, frame, recording_get_location(recording, location)->frame))
        recording_get_location(recording, location)->frame = frame;
    return location;
}

bool kernel_frames_is_kernel_stack(const struct recording *recording, uint32_t stack)
{
    if (stack == RECORDING_NONE)
        return false;
    uint32_t location = recording_get_stack(recording, stack)->location;
    return recording_is_kernel_binary(recording, recording_get_location(recording, location)->binary);
}

uint32_t kernel_frames_get_user_stack(const struct recording *recording, uint32_t stack)
{
    while (kernel_frames_is_kernel_stack(recording, stack))
        stack = recording_get_stack(recording, stack)->caller;
    return stack;
}

const struct recording_location *kernel_frames_get_leaf_for(const struct recording *recording,
                                                            const struct recording_sample *sample, uint32_t binary)
{
    uint32_t stack = sample->stack;
    if (!recording_is_kernel_binary(recording, binary))
        stack = kernel_frames_get_user_stack(recording, stack);
    else if (!kernel_frames_is_kernel_stack(recording, stack))
        return NULL;
    return stack == RECORDING_NONE ? NULL
                                   : recording_get_location(recording, recording_get_stack(recording, stack)->location);
}

struct rebased_recording kernel_frames_rebase(const struct recording *recording, uint32_t binary, uint64_t address_base)
{
    struct rebased_recording rebased = {*recording, NULL};
    if (!address_base)
        return rebased;
    rebased.owned_locations = xcalloc(recording->locations.count, sizeof(*rebased.owned_locations));
    for (uint32_t i = 0; i < recording->locations.count; i++) {
        struct recording_location *location = &rebased.owned_locations[i];
        *location = *recording_get_location(recording, i);
        location->address += location->binary == binary ? address_base : 0;
    }
    rebased.recording.locations.entries = rebased.owned_locations;
    rebased.recording.locations.index = (struct hash_table_index){0};
    return rebased;
}

void rebased_recording_deinit(struct rebased_recording *rebased)
{
    free(rebased->owned_locations);
}
