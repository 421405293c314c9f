/* The frame of a Valgrind tool that sees every x86-64 instruction. The including file defines the two callbacks. */
#pragma once

#define VGA_amd64 1
#define VGO_linux 1
#define VGP_amd64_linux 1

#include <valgrind/pub_tool_basics.h>
#include <valgrind/pub_tool_libcbase.h>
#include <valgrind/pub_tool_libcprint.h>
#include <valgrind/pub_tool_machine.h>
#include <valgrind/pub_tool_options.h>
#include <valgrind/pub_tool_tooliface.h>

static void load_inputs(void);
/* Called before each instruction. `branch_size` is its length in bytes if it is a branch, and otherwise 0. */
static void count_instruction(HWord address, HWord branch_size);

static Bool is_branch(const UChar *code)
{
    while (*code == 0xf2 || *code == 0xf3 || *code == 0x3e || *code == 0x66 || (*code & 0xf0) == 0x40)
        code++;
    if (*code == 0xff)
        return (code[1] & 0x38) == 0x10 || (code[1] & 0x38) == 0x20;
    if (*code == 0x0f)
        return (code[1] & 0xf0) == 0x80;
    return (*code & 0xf0) == 0x70 || *code == 0xe8 || *code == 0xe9 || *code == 0xeb || *code == 0xc3;
}

static IRSB *instrument_block(VgCallbackClosure *closure, IRSB *block, const VexGuestLayout *layout,
                              const VexGuestExtents *extents, const VexArchInfo *host, IRType guest_word,
                              IRType host_word)
{
    (void)closure, (void)layout, (void)extents, (void)host, (void)guest_word, (void)host_word;
    IRSB *instrumented = deepCopyIRSBExceptStmts(block);
    for (Int i = 0; i < block->stmts_used; i++) {
        addStmtToIRSB(instrumented, block->stmts[i]);
        if (block->stmts[i]->tag != Ist_IMark)
            continue;
        Addr address = block->stmts[i]->Ist.IMark.addr;
        IRExpr **arguments =
            mkIRExprVec_2(mkIRExpr_HWord(address),
                          mkIRExpr_HWord(is_branch((const UChar *)address) ? block->stmts[i]->Ist.IMark.len : 0));
        IRDirty *call = unsafeIRDirty_0_N(0, "count_instruction", VG_(fnptr_to_fnentry)(count_instruction), arguments);
        addStmtToIRSB(instrumented, IRStmt_Dirty(call));
    }
    return instrumented;
}

/* Chasing merges conditional branches, so that instructions which are skipped would count. */
static void start_tool(void)
{
    VG_(clo_vex_control).guest_chase = False;
    load_inputs();
}

static void ignore_exit(Int status)
{
    (void)status;
}

static void register_tool(void)
{
    VG_(details_name)("branch_simulator");
    VG_(details_description)("a simulated PMU");
    VG_(details_copyright_author)("");
    VG_(details_bug_reports_to)("");
    VG_(basic_tool_funcs)(start_tool, instrument_block, ignore_exit);
}

VG_DETERMINE_INTERFACE_VERSION(register_tool)
