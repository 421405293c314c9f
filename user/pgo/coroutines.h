/* Maps C++ coroutine continuations back to their source function. clang splits a coroutine NAME into the ramp NAME and
 * the continuations NAME.resume, NAME.destroy and NAME.cleanup, but applies the profile to NAME before that split. */
#pragma once

#include "binary/dwarf/inline_index.h"

/* Whether the symbol or linkage name `name` is that of a continuation. Calling one does not enter NAME. */
bool coroutine_is_continuation(const char *name);

/* Removes from `name` the suffix that the split added, if there is one. */
void coroutine_strip_suffix(char *name);

/* Whether the function `name`, inlined into `caller`, is a continuation. */
bool coroutine_is_inlined_continuation(const char *name, const char *caller);

/* Removes the callers of the innermost inlined continuation from `stack`, because clang inlines continuations only
 * after applying the profile. Returns whether `stack` had one. */
bool coroutine_offline_continuation(struct inline_stack *stack);
