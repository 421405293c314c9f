/* A Valgrind tool that simulates LBR hardware on x86-64. When one of three counters overflows, it logs a line with the
 * counter's number, the sampled address and the last DEPTH taken branches, the newest first, in hexadecimal. The file
 * `latencies` holds a float for each address from 0: the cycles of the instruction there. Other instructions take 1. */
#include "valgrind_tool.h"

#include <valgrind/pub_tool_libcassert.h>
#include <valgrind/pub_tool_libcfile.h>
#include <valgrind/pub_tool_vki.h>

enum {
    DEPTH = 32,
    ADDRESS_LIMIT = 8 << 20,
};

enum counter {
    TAKEN_BRANCHES,
    ALL_BRANCHES,
    CYCLES,
    COUNTER_COUNT,
};

static const UInt periods[COUNTER_COUNT] = {8000, 14000, 80000};

/* Valgrind passes no context to a tool's callbacks. */
static double events_until_overflow[COUNTER_COUNT] = {1000, 1000, 1000};
static float latencies[ADDRESS_LIMIT];
static HWord sources[DEPTH], targets[DEPTH], previous_address, previous_branch_size;
static ULong taken_count;
static UInt random_state;

static void load_inputs(void)
{
    Int descriptor = VG_(fd_open)("latencies", VKI_O_RDONLY, 0);
    tl_assert(VG_(read)(descriptor, latencies, sizeof(latencies)) > 0);
    VG_(close)(descriptor);
}

static void count_events(enum counter counter, double event_count, HWord address)
{
    events_until_overflow[counter] -= event_count;
    while (events_until_overflow[counter] <= 0) {
        events_until_overflow[counter] += periods[counter] / 2.0 + (VG_(random)(&random_state) >> 8) % periods[counter];
        VG_(printf)("%u %lx", counter, address);
        for (ULong age = 1; age <= DEPTH && age <= taken_count; age++)
            VG_(printf)(" %lx %lx", sources[(taken_count - age) % DEPTH], targets[(taken_count - age) % DEPTH]);
        VG_(printf)("\n");
    }
}

static void count_instruction(HWord address, HWord branch_size)
{
    if (previous_branch_size && address != previous_address + previous_branch_size) {
        sources[taken_count % DEPTH] = previous_address;
        targets[taken_count++ % DEPTH] = address;
        count_events(TAKEN_BRANCHES, 1, previous_address);
    }
    if (previous_branch_size)
        count_events(ALL_BRANCHES, 1, previous_address);
    count_events(CYCLES, address < ADDRESS_LIMIT && latencies[address] ? latencies[address] : 1, address);
    previous_address = address;
    previous_branch_size = branch_size;
}
