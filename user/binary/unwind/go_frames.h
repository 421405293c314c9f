/* Derives unwind rules for Go code from the frame sizes in the runtime's function table. Unlike frame pointers, they
 * find the caller of a function without a frame, and unlike Go's CFI they lead from the system stack to the goroutine.
 */
#pragma once

#include "binary/arch/abi.h"
#include "binary/go/go_table.h"

/* Appends the rules of `function` to `rows`. Returns the end address of the code that they cover, which is
 * function->start if it has no frame sizes, as C code that Go's linker has linked. */
uint64_t go_frames_add_rows(const struct go_table *table, const struct go_function *function,
                            struct abi_unwind_rows *rows);
