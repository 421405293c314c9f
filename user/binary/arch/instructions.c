#include "binary/arch/instructions.h"

#include "util/container/range_map.h"

struct error *instruction_set_find(const struct elf_file *file, const struct instruction_set **set)
{
    switch (file->header.e_machine) {
    case EM_X86_64:
        *set = &instruction_set_x86_64;
        return NULL;
    case EM_AARCH64:
        *set = &instruction_set_aarch64;
        return NULL;
    case EM_ARM:
#ifdef HAVE_CAPSTONE
        *set = &instruction_set_arm;
        return NULL;
#else
        return error_create("decoding Arm code needs Capstone; install libcapstone-dev and rebuild bpfsampleprof");
#endif
    default:
        return error_create("there is no instruction decoder for ELF machine %u", file->header.e_machine);
    }
}

bool instruction_set_decode(const struct instruction_set *set, const struct elf_file *file,
                            const struct symbols *symbols, const struct symbol *function, struct instruction_list *list)
{
    const uint8_t *bytes =
        function_is_too_large(function) ? NULL : elf_file_get_code(file, function->address, function->size);
    if (bytes)
        set->decode(&(struct instruction_source){bytes, function->address, function->size, file, symbols}, list);
    return bytes;
}

const struct instruction *instruction_list_find(const struct instruction_list *list, uint64_t address)
{
    size_t index = COUNT_WHILE(list->count, i, list->items[i].address + list->items[i].size <= address);
    return index < list->count && list->items[index].address <= address ? &list->items[index] : NULL;
}
