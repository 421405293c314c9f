/* The rules for which kernel code gets a compiler's profile: only the kernel image, in LLVM's formats, on request. */
#pragma once

#include "export/formats.h"

/* Why these rules give `binary` no profile in `format`; NULL if they allow one, or if it is not kernel code.
 * `is_selected` says whether a --binary glob matches it. */
const char *kernel_profile_get_skip_reason(const struct recording *recording, uint32_t binary,
                                           const struct export_format *format, bool is_selected);

/* For a --binary `glob` that matches no binary: fails if it names the kernel image. Time in the kernel may still have
 * been sampled, without frames. */
struct error *kernel_profile_check_unmatched_glob(const char *glob);
