/* Disassembly through Capstone. Requires HAVE_CAPSTONE. */
#pragma once

#include <capstone/capstone.h>

#include "binary/arch/instructions.h"

/* Returns the disassembly of instruction `index` in the `size` bytes at `code`, or NULL. The caller frees it. */
static inline char *capstone_disassemble(cs_arch arch, cs_mode mode, const uint8_t *code, size_t size, uint64_t address,
                                         size_t index)
{
    csh handle;
    if (cs_open(arch, mode, &handle) != CS_ERR_OK)
        return NULL;
    cs_insn *decoded = NULL;
    size_t count = cs_disasm(handle, code, size, address, index + 1, &decoded);
    char *disassembly = NULL;
    if (count > index)
        disassembly = concat(decoded[index].mnemonic, *decoded[index].op_str ? " " : "", decoded[index].op_str, NULL);
    cs_free(decoded, count);
    cs_close(&handle);
    return disassembly;
}
