/* Disassembles one function, and gives each instruction its samples, source line and branch counts. It covers the
 * function's out-of-line code and its inline instances in sampled functions. */
#pragma once

#include "callgraph/instruction_weights.h"
#include "report/report.h"
#include "util/process/reply.h"

/* In both structs, a string that does not apply is empty. */
struct disassembly_line {
    const char *file, *inlined; /* `inlined` is the inlined callee that the line belongs to. */
    uint32_t number, has_source;
    const char *source;
    struct weight self;
};

struct disassembly_instruction {
    uint64_t address, size;
    uint64_t jump;               /* The target of a direct jump, or INSTRUCTION_NO_TARGET. */
    uint32_t line, inlined_line; /* For disassembly_get_line(): in the function, and in the innermost inlined callee. */
    struct weight self, calls;
    struct weight taken, traced; /* Of a conditional jump; zero if its ratio is unknown. */
    const char *assembly, *target, *inlined_into;
};

struct disassembly {
    ARRAY(struct disassembly_instruction) instructions; /* Sorted by address. */
    ARRAY(struct disassembly_line) lines;
    struct string_list notes;
    struct weight self;
    struct error *error; /* If set, the code was not decoded, and at most the sampled addresses are listed. */
    struct reply reply;  /* Owns the strings. */
};

void disassembly_init(struct disassembly *disassembly, const struct report *report,
                      const struct call_function *function);
void disassembly_deinit(struct disassembly *disassembly);

/* Returns NULL if `index` denotes no line. */
static inline const struct disassembly_line *disassembly_get_line(const struct disassembly *disassembly, uint32_t index)
{
    return index < disassembly->lines.count ? &disassembly->lines.items[index] : NULL;
}
