#include "binary/arch/abi.h"

#include <sys/param.h>

const struct abi *abi_find(const struct elf_file *file)
{
    static const struct abi *const abis[] = {&abi_x86_64, &abi_aarch64};
    if (file->header.e_ident[EI_CLASS] != ELFCLASS64 || file->header.e_ident[EI_DATA] != ELFDATA2LSB)
        return NULL;
    for (size_t i = 0; i < ARRAY_SIZE(abis); i++)
        if (abis[i]->machine == file->header.e_machine)
            return abis[i];
    return NULL;
}

void abi_gap_context_init(struct abi_gap_context *context, const struct elf_file *file)
{
    static const char *const names[STUB_SECTION_COUNT] = {
        [STUB_PLT] = ".plt", [STUB_INIT] = ".init", [STUB_FINI] = ".fini", ".plt.sec", ".plt.got", ".iplt"};
    *context = (struct abi_gap_context){.file = file};
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        Elf_Scn *section = elf_file_find_section(file, names[i]);
        GElf_Shdr header;
        if (section && gelf_getshdr(section, &header))
            context->stubs[i] = (struct abi_stub_section){header.sh_addr, header.sh_addr + header.sh_size};
    }
}

struct stack_effect abi_decode_effect(const struct abi *abi, const uint8_t *code, uint64_t size)
{
    struct code_bytes bytes = {0};
    memcpy(&bytes, code, MIN(size, sizeof(bytes)));
    struct stack_effect effect;
    abi->decode_effect(bytes, &effect);
    return effect;
}
