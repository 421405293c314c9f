/* The interpreter's step loop. Include after defining `struct emulator_state` and emulator_step(). */
#pragma once

#include "memory.h"

/* The verifier checks each iteration separately. */
#define STEPS_PER_CALL 8

NOINLINE int emulator_run(struct emulator_state *state)
{
    REQUIRE_POINTER(state);
    int status = STEP_CONTINUE;
#pragma GCC unroll 1
    for (int step = 0; step < STEPS_PER_CALL && status == STEP_CONTINUE; step++)
        status = emulator_step(state);
    return status;
}
