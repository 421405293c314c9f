/* Memory allocation that exits on failure, and cleanup attributes that release a variable when it leaves scope. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "util/process/system_calls.h"

/* xmalloc, xcalloc, xrealloc, xstrdup, lbasename and ARRAY_SIZE. They end the process
 * with a message when memory runs out. */
#define HAVE_DECL_BASENAME 1
#define HAVE_DECL_ASPRINTF 1
#if __has_include(<libiberty/libiberty.h>)
#include <libiberty/libiberty.h>
#else
#include <libiberty.h> /* Red Hat's layout. */
#endif

/* Allocates `size` bytes in transparent huge pages where possible, for a block that is filled at once. Returns NULL on
 * failure. */
void *memory_allocate_large(size_t size);

/* Like xrealloc(). A large block gets huge pages, which also make fork() faster. */
void *memory_reallocate_large(void *block, size_t size);

/* Returns the pages of freed blocks to the kernel, so that fork() need not copy their page table entries. */
void memory_release_freed_blocks(void);

/* Tunes malloc() for a loop that allocates and frees some megabytes in each iteration: the process keeps them, where it
 * would fault them in again. */
void memory_retain_freed_blocks(void);

/* libiberty's own two parse the format themselves, and misread %zu and %.*s. */
#pragma GCC poison xasprintf xvasprintf
__attribute__((format(printf, 1, 2), returns_nonnull)) char *string_format(const char *format, ...);
__attribute__((format(printf, 1, 0), returns_nonnull)) char *string_format_list(const char *format, va_list arguments);

/* In a variadic function, formats the arguments that follow the parameter `format`. The caller frees the result. */
#define STRING_FORMAT_VARARGS(format)                                                                                  \
    ({                                                                                                                 \
        va_list arguments;                                                                                             \
        va_start(arguments, format);                                                                                   \
        char *formatted = string_format_list(format, arguments);                                                       \
        va_end(arguments);                                                                                             \
        formatted;                                                                                                     \
    })

#define CLEANUP(function) __attribute__((cleanup(function), unused)) /* clang 14 sees no use in it. */
#define AUTO_FREE CLEANUP(memory_release)
#define AUTO_CLOSE CLEANUP(descriptor_release)
#define MUST_CHECK __attribute__((warn_unused_result))

/* Moves a pointer, or a descriptor, out of a variable that would release it. */
#define TAKE(pointer) ((__typeof__(pointer))memory_take(&(pointer)))
#define TAKE_DESCRIPTOR(descriptor) descriptor_take(&(descriptor))

static inline void memory_release(void *variable)
{
    free(*(void **)variable);
}

static inline void *memory_take(void *variable)
{
    void *pointer = *(void **)variable;
    *(void **)variable = NULL;
    return pointer;
}

static inline int descriptor_take(int *variable)
{
    int descriptor = *variable;
    *variable = -1;
    return descriptor;
}

static inline void descriptor_release(int *variable)
{
    if (*variable >= 0)
        close(descriptor_take(variable));
}
