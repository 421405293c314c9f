/* Reads the kernel's BTF, and reduces it to the types that the BPF object refers to. Given the complete BTF, libbpf
 * would parse it again, and then search all of its 100,000 types once for each type that it relocates. */
#pragma once

#include "util/error.h"

struct btf;

struct error *kernel_btf_read(struct btf **kernel);

/* Frees `*btf`, which may be NULL, and sets it to NULL. */
void kernel_btf_release(struct btf **btf);

/* Writes raw BTF to `descriptor`: each type of `kernel` that has the name of a struct or typedef in `object`, and the
 * types of its members. Pointers become `void *`, which CO-RE takes as compatible with every pointer. */
struct error *kernel_btf_write_subset(const struct btf *kernel, const struct btf *object, int descriptor);
