/* Usage: moved_text MEMORY PART. Replaces its own text by a copy in anonymous memory, a memfd or a huge page, as
 * servers do. PART is "whole", or "page" for the page of hot_loop(). It may also be built as a library. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "burn.h"
#include "known_paths.h"

#define HUGE_PAGE_SIZE (2 << 20)

struct address_range {
    uintptr_t start, end;
};

NOINLINE __attribute__((aligned(4096))) static void hot_loop(void)
{
    burn(150);
}

NOINLINE __attribute__((aligned(4096))) static void run_moved_text(void)
{
    hot_loop();
    AFTER_CALL;
}

static int find_text(struct dl_phdr_info *object, __attribute__((unused)) size_t size, void *text)
{
    for (const Elf64_Phdr *segment = object->dlpi_phdr; segment < object->dlpi_phdr + object->dlpi_phnum; segment++) {
        uintptr_t start = object->dlpi_addr + segment->p_vaddr;
        if (segment->p_type == PT_LOAD && (uintptr_t)hot_loop - start < segment->p_memsz)
            *(struct address_range *)text = (struct address_range){start, start + segment->p_memsz};
    }
    return 0;
}

static void *move_text(const char *kind, void *text, size_t size)
{
    if (strcmp(kind, "anonymous") == 0) {
        void *copy = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        mprotect(memcpy(copy, text, size), size, PROT_READ | PROT_EXEC);
        return mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, text);
    }
    int is_huge = strcmp(kind, "hugetlbfs") == 0, descriptor = memfd_create("text", is_huge ? MFD_HUGETLB : 0);
    size_t mapped_size = is_huge ? HUGE_PAGE_SIZE : size;
    if (ftruncate(descriptor, (off_t)mapped_size))
        return MAP_FAILED;
    memcpy(mmap(NULL, mapped_size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0), text, size);
    int sharing = strcmp(kind, "private_memfd") == 0 ? MAP_PRIVATE : MAP_SHARED;
    return mmap(text, mapped_size, PROT_READ | PROT_EXEC, sharing | MAP_FIXED, descriptor, 0);
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    struct address_range text = {(uintptr_t)hot_loop, (uintptr_t)hot_loop + 1};
    if (strcmp(argv[2], "whole") == 0)
        dl_iterate_phdr(find_text, &text);
    uintptr_t page_mask = -(uintptr_t)getpagesize(), start = text.start & page_mask;
    if (move_text(argv[1], (void *)start, (text.end - start + ~page_mask) & page_mask) == MAP_FAILED)
        return 1;
    run_moved_text();
    return 0;
}
