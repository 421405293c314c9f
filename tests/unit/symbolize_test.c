/* The validation of the symbols that a worker returns. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "recording/limits.h"
#include "symbolize/symbolize.h"

/* A reply with one string, one function, a stack of `depth` frames and one location. Zero is valid for each index. */
struct synthetic_reply {
    uint32_t depth, function_name, function_file, frame_function, frame_file, outer_offset;
    uint32_t location, frame_offset, detail;
};

static struct error *write_reply(void *argument, FILE *output)
{
    const struct synthetic_reply *fields = argument;
    reply_write(output, &(size_t){1}, sizeof(size_t));
    reply_write_string(output, "main");
    struct recording_function function = {fields->function_name, fields->function_file, 1};
    reply_write(output, &function, sizeof(function));
    AUTO_FREE struct recording_frame *frames = xcalloc(fields->depth, sizeof(*frames));
    for (uint32_t i = 0; i < fields->depth; i++)
        frames[i] =
            (struct recording_frame){i - 1 + fields->outer_offset, fields->frame_function, fields->frame_file, 1};
    reply_write(output, frames, fields->depth * sizeof(*frames));
    uint32_t location[] = {0, 0, fields->location, fields->depth - 1 + fields->frame_offset};
    reply_write(output, location, sizeof(location));
    reply_write(output, &fields->detail, sizeof(fields->detail));
    return NULL;
}

/* Location 0 is in the binary that is symbolized, and location 1 in another. */
static bool is_accepted(struct synthetic_reply fields)
{
    CLEANUP(recording_deinit) struct recording recording;
    recording_init(&recording);
    recording_add_location(&recording, recording_add_binary(&recording, BINARY_ELF, "aa", "first"), 0);
    recording_add_location(&recording, recording_add_binary(&recording, BINARY_ELF, "bb", "second"), 0);
    CLEANUP(reply_deinit) struct reply reply = {0};
    assert_null(reply_run_job(&reply, &(struct worker_job){write_reply, &fields, -1, .privileged = true}));
    AUTO_ERROR struct error *error = symbolize_apply_reply(&recording, 0, &reply);
    assert_int_equal(recording_get_location(&recording, 1)->frame, RECORDING_NONE);
    if (!error)
        assert_int_equal(recording_get_location(&recording, 0)->frame, fields.depth - 1);
    return !error;
}

static void test_limits_the_inline_depth(void **state)
{
    (void)state;
    assert_true(is_accepted((struct synthetic_reply){.depth = RECORDING_INLINE_LIMIT}));
    assert_false(is_accepted((struct synthetic_reply){.depth = RECORDING_INLINE_LIMIT + 1}));
}

static void test_rejects_invalid_indexes(void **state)
{
    (void)state;
    assert_true(is_accepted((struct synthetic_reply){1, .detail = SYMBOLS_LINES}));
    const struct synthetic_reply malformed[] = {
        {1, .function_name = 1}, {1, .function_file = 1}, {1, .frame_function = 1},
        {1, .frame_file = 1},    {1, .outer_offset = 1},  {1, .location = 1},
        {1, .location = 2},      {1, .frame_offset = 1},  {1, .detail = SYMBOLS_LINES + 1},
    };
    for (size_t i = 0; i < ARRAY_SIZE(malformed); i++)
        assert_false(is_accepted(malformed[i]));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_limits_the_inline_depth),
                                       cmocka_unit_test(test_rejects_invalid_indexes)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
