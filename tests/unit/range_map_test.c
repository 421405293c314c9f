/* The range map against a search through every range. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "util/container/range_map.h"

enum {
    SPACE = 64,
    RANGE_LIMIT = 40
};

static void check_random_map(uint32_t count, enum range_precedence precedence)
{
    CLEANUP(range_map_deinit) struct range_map map = {0};
    uint32_t expected[SPACE];
    memset(expected, 0xff, sizeof(expected));
    for (uint32_t value = 0; value < count; value++) {
        uint64_t start = random() % SPACE, end = random() % SPACE;
        range_map_add(&map, start, end, value);
        for (uint64_t address = start; address < end; address++)
            if (precedence == RANGE_LAST_WINS || expected[address] == RANGE_MAP_NONE)
                expected[address] = value;
    }
    range_map_finish(&map, precedence);
    for (uint64_t address = 0; address < SPACE; address++)
        assert_int_equal(range_map_find(&map, address), expected[address]);
}

static void test_overlapping_ranges(void **state)
{
    (void)state;
    srandom(1);
    for (uint32_t round = 0; round < 10 * RANGE_LIMIT; round++) {
        check_random_map(round % RANGE_LIMIT, RANGE_FIRST_WINS);
        check_random_map(round % RANGE_LIMIT, RANGE_LAST_WINS);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_overlapping_ranges)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
