/* Resolves the kernel frames of one drain batch to named locations, so that no run-time address enters a recording. */
#pragma once

#include "record/sampler.h"
#include "recording/recording.h"

struct kernel_resolver {
    struct sampler *sampler;
    const struct sampler_drain_batch *batch;
    struct recording *recording;
    struct hash_table locations; /* By run-time address. */
    uint32_t kernel_binary;      /* RECORDING_NONE until a frame needs it. */
    struct string_table module_names;
    ARRAY(struct kernel_module) modules; /* In the order of `module_names`. */
    struct bytes module_list;            /* The content of /proc/modules, once a frame needs it. */
};

void kernel_resolver_init(struct kernel_resolver *resolver, struct sampler *sampler,
                          const struct sampler_drain_batch *batch, struct recording *recording);
void kernel_resolver_deinit(struct kernel_resolver *resolver);

/* Returns the location of `frame`, which has FRAME_KERNEL_BIT. May add a binary to the recording. */
uint32_t kernel_resolver_add_location(struct kernel_resolver *resolver, uint64_t frame);

/* Adds `sample_count` samples without kernel frames to the counter that says why the kernel's symbols are hidden. */
void kernel_resolver_count_hidden_samples(const struct kernel_resolver *resolver, uint64_t sample_count);
