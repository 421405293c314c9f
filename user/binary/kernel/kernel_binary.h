/* Finds and opens the kernel image or a module. Parses untrusted input: call only in a worker. */
#pragma once

#include "binary/binary.h"

struct kernel_binary_search {
    const char *build_id;
    const char *module;  /* Its name, such as "ext4"; NULL for the kernel image. */
    const char *release; /* As `uname -r` prints it; may be empty. */
    struct string_list debug_directories;
    bool skips_debuginfod;
};

/* Like binary_init(), and also sets binary->address_base. */
struct error *kernel_binary_init(struct binary *binary, const struct kernel_binary_search *search);
