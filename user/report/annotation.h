/* Formats one function's source lines, interleaved with its disassembly and jump arrows, as a listing. */
#pragma once

#include "report/report.h"

#define ANNOTATION_HEADER "   Line    Self   Calls"

/* Appends the annotation of `function` to `listing`. Returns the row index of its hottest instruction. */
size_t annotation_add(const struct report *report, const struct call_function *function, struct listing *listing);

/* Whether a sample's address may lie past the instruction that caused it. */
bool annotation_may_skid(const struct report *report);
