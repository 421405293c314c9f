/* A Valgrind tool that simulates a `branches` counter on x86-64. About once in PERIOD branches it logs a line with the
 * address of the branch and of the MAX_SKID instructions that run after it, in hexadecimal. */
#include "valgrind_tool.h"

enum {
    PERIOD = 4000,
    MAX_SKID = 30,
};

/* Valgrind passes no context to a tool's callbacks. */
static UInt random_state, branches_until_overflow = PERIOD, unlogged_count;

static void load_inputs(void)
{
}

static void count_instruction(HWord address, HWord branch_size)
{
    branches_until_overflow -= branch_size > 0;
    if (!branches_until_overflow) {
        branches_until_overflow = PERIOD / 2 + (VG_(random)(&random_state) >> 8) % PERIOD;
        unlogged_count = MAX_SKID + 1;
    }
    if (unlogged_count)
        VG_(printf)("%lx%c", address, --unlogged_count ? ' ' : '\n');
}
