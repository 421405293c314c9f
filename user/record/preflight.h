/* Preflight checks before recording: kernel features and versions, capabilities, and /proc. */
#pragma once

#include <sys/utsname.h>

#include "record/kernel_btf.h"

/* Refuses a kernel whose `btf` lacks a feature that recording needs, and the releases in which reading user
 * memory from BPF can hang the machine. */
struct error *preflight_check_kernel(const struct utsname *system, const struct btf *btf);
/* Reads the kernel's types into `*btf`. Release them even after a failure. */
struct error *preflight_check_running_kernel(struct btf **btf);

/* Checks the capabilities and /proc. */
struct error *preflight_check_process(void);

/* Refuses kernels that do not step past a breakpoint which has a BPF program. */
struct error *preflight_check_breakpoints(const struct utsname *system);
