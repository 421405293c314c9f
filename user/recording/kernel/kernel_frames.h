/* Adds kernel frames to a recording, and separates them from user frames. See enum binary_kind for their addresses. */
#pragma once

#include "recording/recording.h"

/* The name of the kernel image's binary, and of the synthetic leaf of a sample with `in_kernel`. */
#define KERNEL_BINARY_NAME "[kernel]"

/* In the kernel image's binary, stands for every run-time address that belongs to no known code. */
#define KERNEL_UNKNOWN_ADDRESS UINT32_MAX

/* Counters of the samples that have `in_kernel` because the kernel's symbols were unavailable, by cause. */
#define KERNEL_COUNTER_KPTR_RESTRICT "unnamed_kernel_samples.kptr_restrict"
#define KERNEL_COUNTER_NO_CAP_SYSLOG "unnamed_kernel_samples.no_cap_syslog"
#define KERNEL_COUNTER_NO_KALLSYMS "unnamed_kernel_samples.no_kallsyms"

/* Returns the binary of the kernel image if `module` is NULL, and otherwise that of the module, such as "ext4" or
 * "bpf". If `build_id` is empty, its kind is BINARY_KERNEL_NAMES. `release` is as `uname -r` prints it, or empty. */
uint32_t kernel_frames_add_binary(struct recording *recording, const char *module, const char *build_id,
                                  const char *release, uint32_t machine);

/* Returns the location at `offset` in kernel binary `binary`, and names it `function`. In BINARY_KERNEL_NAMES, `offset`
 * is ignored. If `function` is NULL, the location is KERNEL_UNKNOWN_ADDRESS. */
uint32_t kernel_frames_add_location(struct recording *recording, uint32_t binary, uint64_t offset,
                                    const char *function);

/* Whether `stack`, which may be RECORDING_NONE, has a kernel frame as its innermost. */
bool kernel_frames_is_kernel_stack(const struct recording *recording, uint32_t stack);

/* Returns `stack` without its kernel frames, or RECORDING_NONE if it has no other. */
uint32_t kernel_frames_get_user_stack(const struct recording *recording, uint32_t stack);

/* The innermost location of `sample` that is in the same address space, kernel or user, as `binary`; or NULL. */
const struct recording_location *kernel_frames_get_leaf_for(const struct recording *recording,
                                                            const struct recording_sample *sample, uint32_t binary);

/* A read-only view of a recording, in which the addresses of one binary are link-time addresses. */
struct rebased_recording {
    struct recording recording;
    struct recording_location *owned_locations;
};

/* Adds `address_base` to each address in `binary`, which is free if it is 0. `recording` must outlive the result. */
struct rebased_recording kernel_frames_rebase(const struct recording *recording, uint32_t binary,
                                              uint64_t address_base);
void rebased_recording_deinit(struct rebased_recording *rebased);
