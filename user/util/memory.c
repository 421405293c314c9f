#include "util/memory.h"

#include <malloc.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    HUGE_PAGE = 2 << 20
};

void *memory_allocate_large(size_t size)
{
    void *block;
    if (posix_memalign(&block, size < HUGE_PAGE ? sizeof(void *) : HUGE_PAGE, size))
        return NULL;
    madvise(block, size & -HUGE_PAGE, MADV_HUGEPAGE);
    return block;
}

void *memory_reallocate_large(void *block, size_t size)
{
    block = xrealloc(block, size);
    if (size < 2 * (size_t)HUGE_PAGE)
        return block;
    /* Advice for a part of a block's mapping would split it, and the next realloc() could not use mremap(). */
    size_t page_offset = (uintptr_t)block % getpagesize();
    madvise((char *)block - page_offset, page_offset + malloc_usable_size(block), MADV_HUGEPAGE);
    return block;
}

void memory_release_freed_blocks(void)
{
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}

void memory_retain_freed_blocks(void)
{
#ifdef __GLIBC__
    mallopt(M_MMAP_THRESHOLD, 8 << 20);
    mallopt(M_TRIM_THRESHOLD, 32 << 20);
#endif
}

char *string_format_list(const char *format, va_list arguments)
{
    char *text;
    if (vasprintf(&text, format, arguments) < 0)
        xmalloc_failed(strlen(format));
    return text;
}

char *string_format(const char *format, ...)
{
    return STRING_FORMAT_VARARGS(format);
}
