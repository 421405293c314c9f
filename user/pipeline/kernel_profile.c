#include "pipeline/kernel_profile.h"

#include "recording/kernel/kernel_frames.h"

const char *kernel_profile_get_skip_reason(const struct recording *recording, uint32_t binary,
                                           const struct export_format *format, bool is_selected)
{
    const char *name = recording_get_binary_name(recording, binary);
    if (strcmp(name, "[vdso]") == 0)
        return "the vDSO is part of the kernel";
    if (!recording_is_kernel_binary(recording, binary))
        return NULL;
    if (strcmp(name, KERNEL_BINARY_NAME) != 0)
        return "modules and BPF programs get no profile";
    if (!format->write_source || format->for_gcc)
        return "the kernel gets a profile only in the formats llvm and llvm-binary";
    return is_selected ? NULL : "the kernel gets a profile only with --binary '" KERNEL_BINARY_NAME "'";
}

struct error *kernel_profile_check_unmatched_glob(const char *glob)
{
    if (strcmp(glob, KERNEL_BINARY_NAME) != 0)
        return NULL;
    return error_create("--binary %s: the kernel gets no profile, because the recording has no kernel frames", glob);
}
