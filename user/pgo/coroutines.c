#include "pgo/coroutines.h"

static bool has_suffix(const char *name, size_t length, const char *suffix)
{
    return length > strlen(suffix) && memcmp(name + length - strlen(suffix), suffix, strlen(suffix)) == 0;
}

bool coroutine_is_continuation(const char *name)
{
    size_t length = symbols_get_source_name_length(name);
    return has_suffix(name, length, ".resume") || has_suffix(name, length, ".destroy") ||
           has_suffix(name, length, ".cleanup");
}

void coroutine_strip_suffix(char *name)
{
    /* NAME.noalloc is a second ramp, for callers that provide the coroutine's frame. */
    if (coroutine_is_continuation(name) || has_suffix(name, strlen(name), ".noalloc"))
        *strrchr(name, '.') = '\0';
}

/* Whether `name` is resume() or destroy() of std::coroutine_handle. */
static bool is_handle_dispatch(const char *name)
{
    if (strncmp(name, "_ZNKSt", strlen("_ZNKSt")) != 0 || !strstr(name, "16coroutine_handleI"))
        return false;
    size_t length = strlen(name);
    return has_suffix(name, length, "6resumeEv") || has_suffix(name, length, "7destroyEv");
}

/* In clang 19 the linkage name has no suffix, so only the caller identifies a continuation. */
bool coroutine_is_inlined_continuation(const char *name, const char *caller)
{
    return coroutine_is_continuation(name) || (is_handle_dispatch(caller) && !is_handle_dispatch(name));
}

bool coroutine_offline_continuation(struct inline_stack *stack)
{
    for (size_t level = 0; level + 1 < stack->count; level++) {
        if (coroutine_is_inlined_continuation(stack->items[level].name, stack->items[level + 1].name)) {
            stack->count = level + 1;
            return true;
        }
    }
    return false;
}
