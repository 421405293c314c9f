/* A recording survives writing and reading, sums do not depend on order, and bad files are refused by name.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "recording/codec.h"
#include "recording/kernel/kernel_frames.h"
#include "recording/merge.h"
#include "recording/schema.h"
#include "recording/sort.h"
#include "recording/storage.h"
#include "recording/sum.h"
#include "util/clock.h"
#include "util/file.h"

enum {
    VERSION_OFFSET = 8,
    SEEDS = 20,
};

struct fixture {
    char path[32];
    int directory;
};

static int set_up(void **state)
{
    struct fixture *fixture = *state = xmalloc(sizeof(*fixture));
    *fixture = (struct fixture){.path = "/tmp/recording-XXXXXX"};
    fixture->directory = mkdtemp(fixture->path) ? open(fixture->path, O_PATH) : -1;
    return fixture->directory < 0;
}

static int tear_down(void **state)
{
    AUTO_FREE struct fixture *fixture = *state;
    unlinkat(fixture->directory, RECORDING_FILE, 0);
    close(fixture->directory);
    return rmdir(fixture->path);
}

static uint32_t get_random_below(size_t limit)
{
    return random() % limit;
}

static uint32_t below_or_none(size_t limit)
{
    return get_random_below(limit + 1) - 1;
}

/* Of any width, up to all 64 bits. */
static uint64_t any_number(void)
{
    return ((uint64_t)random() << 33 ^ (uint64_t)random() << 16 ^ random()) >> get_random_below(64);
}

/* Small enough that all of a recording's add up within the limit. */
static uint64_t any_part(void)
{
    return any_number() >> 10;
}

static uint32_t any_text(struct recording *recording)
{
    char text[8] = {0};
    for (size_t length = get_random_below(sizeof(text)); length--;)
        text[length] = (char)(1 + get_random_below(255));
    return recording_intern(recording, text);
}

static void add_row(struct hash_table *table, const void *row)
{
    memcpy(hash_table_upsert(table, row), row, table->entry_size);
}

static void add_code(struct recording *into)
{
    /* Reading joins a binary without a code hash to another of its build ID. */
    uint32_t code_hash = any_text(into) ?: recording_intern(into, "hash");
    add_row(&into->binaries, &(struct recording_binary){get_random_below(3), any_text(into), code_hash, any_text(into),
                                                        get_random_below(300), get_random_below(3), any_text(into),
                                                        any_text(into), any_number(), any_number(), any_number()});
    add_row(&into->paths, &(struct recording_path){get_random_below(into->binaries.count), any_text(into)});
    add_row(&into->functions, &(struct recording_function){any_text(into), any_text(into), any_number()});
    add_row(&into->frames,
            &(struct recording_frame){below_or_none(into->frames.count), get_random_below(into->functions.count),
                                      any_text(into), any_number()});
    add_row(&into->locations, &(struct recording_location){any_number(), get_random_below(into->binaries.count),
                                                           below_or_none(into->frames.count)});
}

static void add_counts(struct recording *into)
{
    add_row(&into->events, &(struct recording_event){any_text(into), get_random_below(5), get_random_below(4)});
    add_row(&into->counters, &(struct recording_counter){any_text(into), any_number()});
    add_row(&into->labels, &(struct recording_label){any_text(into), any_text(into), recording_intern(into, "set")});
    recording_add_stack(into, below_or_none(into->stacks.count), get_random_below(into->locations.count));
    recording_add_sample(into, &(struct recording_sample){
                                   below_or_none(into->stacks.count), any_text(into), get_random_below(2),
                                   get_random_below(into->events.count), any_text(into), any_text(into), any_text(into),
                                   .pid = any_number(), .tid = any_number(), .process_command = any_text(into),
                                   .has_branch_record = get_random_below(2), .weight = {any_part(), any_part()}});
    recording_add_range(into, &(struct recording_range){
                                  any_number(), any_number(), any_number(), get_random_below(into->binaries.count),
                                  below_or_none(into->binaries.count), get_random_below(into->events.count),
                                  any_text(into), .is_branch_record = get_random_below(2),
                                  .weight = {any_number(), any_number()}, any_number(), any_number()});
}

static void init_random(struct recording *recording, unsigned seed, unsigned rows)
{
    srandom(seed);
    recording_init(recording);
    recording->start_time = any_number();
    recording->end_time = any_number() | 1;
    recording->duration = any_number();
    while (rows--) {
        add_code(recording);
        add_counts(recording);
    }
}

static void assert_same(const struct recording *left, const struct recording *right)
{
    assert_int_equal(left->start_time, right->start_time);
    assert_int_equal(left->end_time, right->end_time);
    assert_int_equal(left->duration, right->duration);
    assert_int_equal(left->strings.count, right->strings.count);
    for (uint32_t i = 0; i < left->strings.count; i++)
        assert_string_equal(recording_get_string(left, i), recording_get_string(right, i));
    for (size_t i = 0; i < SCHEMA_TABLES; i++) {
        const struct hash_table *one = schema_table_at(left, schema_tables[i].offset);
        const struct hash_table *other = schema_table_at(right, schema_tables[i].offset);
        assert_int_equal(one->count, other->count);
        assert_memory_equal(one->entries, other->entries, one->count * one->entry_size);
    }
}

static void test_round_trip(void **state)
{
    const struct fixture *fixture = *state;
    for (unsigned seed = 0; seed < SEEDS; seed++) {
        CLEANUP(recording_deinit) struct recording written, read_back;
        init_random(&written, seed, seed * seed);
        for (uint64_t run_id = 0; run_id <= seed; run_id++)
            ARRAY_PUSH(written.provenance, (struct chunk_range){run_id, seed, UINT64_MAX, .label_hash = run_id});
        recording_init(&read_back);
        assert_null(recording_write(&written, fixture->directory, 0));
        assert_null(recording_read_sum(&(struct recording_sum){.recording = &read_back}, fixture->directory));
        assert_same(&written, &read_back);
        CLEANUP(recording_reader_deinit) struct recording_reader reader;
        assert_null(recording_reader_init(&reader, fixture->directory));
        CLEANUP(recording_head_deinit) struct recording_head head = {0};
        assert_null(recording_reader_read_head(reader, &head));
        assert_int_equal(head.times.start, written.start_time);
        assert_int_equal(head.times.end, written.end_time);
        assert_int_equal(head.times.duration, written.duration);
        assert_int_equal(head.provenance.count, written.provenance.count);
        assert_memory_equal(head.provenance.items, written.provenance.items,
                            written.provenance.count * sizeof(struct chunk_range));
    }
}

static const char *common_text(void)
{
    static const char *const texts[] = {"", "a", "b"};
    return texts[get_random_below(ARRAY_SIZE(texts))];
}

static uint32_t add_common_frame(struct recording *into)
{
    struct recording_function function = {recording_intern(into, common_text()), .line = get_random_below(2)};
    return hash_table_intern(&into->frames, &(struct recording_frame){below_or_none(into->frames.count),
                                                                      hash_table_intern(&into->functions, &function),
                                                                      .line = get_random_below(2)});
}

/* From so few values that two such recordings share many rows, and disagree about some. */
static void init_overlapping(struct recording *into)
{
    recording_init(into);
    into->start_time = get_random_below(3);
    into->end_time = get_random_below(3);
    into->duration = any_part();
    for (int row = 0; row < 12; row++) {
        uint32_t event = recording_add_event(into, row && get_random_below(2) ? "faults" : "cycles", EVENT_CYCLES,
                                             get_random_below(4));
        uint32_t binary = recording_add_binary(into, get_random_below(2), common_text(), common_text());
        recording_get_binary(into, binary)->symbols = get_random_below(3);
        recording_get_binary(into, binary)->read_error = recording_intern(into, common_text());
        recording_get_binary(into, binary)->first_seen = get_random_below(3);
        recording_get_binary(into, binary)->last_seen = get_random_below(3);
        recording_add_file_metadata(into, binary, get_random_below(3), common_text(), get_random_below(3));
        recording_add_path(into, binary, common_text());
        recording_add_counter(into, common_text(), any_number());
        uint32_t location = recording_add_location(into, binary, get_random_below(2));
        recording_get_location(into, location)->frame = get_random_below(3) ? add_common_frame(into) : RECORDING_NONE;
        uint32_t stack = recording_add_stack(into, below_or_none(into->stacks.count), location);
        struct weight weight = {any_part(), any_part()};
        recording_add_sample(into, &(struct recording_sample){stack, .event = event, .weight = weight});
        recording_add_range(into, &(struct recording_range){get_random_below(2), .binary = binary, .event = event,
                                                            .weight = weight, get_random_below(9)});
    }
}

static void init_sum(struct recording *sum, const struct recording *first, const struct recording *second)
{
    recording_init(sum);
    recording_merge(sum, first, NULL);
    recording_merge(sum, second, NULL);
    recording_sort(sum, 0);
}

static void test_merging_is_commutative_and_associative(void **state)
{
    (void)state;
    for (unsigned seed = 0; seed < 10 * SEEDS; seed++) {
        srandom(seed);
        CLEANUP(recording_deinit) struct recording a, b, c, ab, ba, bc, ab_c, a_bc;
        init_overlapping(&a);
        init_overlapping(&b);
        init_overlapping(&c);
        init_sum(&ab, &a, &b);
        init_sum(&ba, &b, &a);
        assert_same(&ab, &ba);
        init_sum(&bc, &b, &c);
        init_sum(&ab_c, &ab, &c);
        init_sum(&a_bc, &a, &bc);
        assert_same(&ab_c, &a_bc);
    }
}

/* In minutes after an arbitrary date in 2023, except that an mtime of 0 is unknown. */
struct build_times {
    unsigned first_seen, last_seen, mtime;
};

static uint32_t add_build(struct recording *recording, const char *build_id, struct build_times times)
{
    const uint64_t origin = 1700000000 * SECOND, minute = 60 * SECOND;
    uint32_t index = recording_add_binary(recording, BINARY_ELF, build_id, "app");
    struct recording_binary *binary = recording_get_binary(recording, index);
    binary->first_seen = origin + times.first_seen * minute;
    binary->last_seen = origin + times.last_seen * minute;
    binary->mtime = times.mtime ? origin + times.mtime * minute : 0;
    return index;
}

static void test_builds_are_ordered_by_age(void **state)
{
    (void)state;
    static const struct build_times older_and_newer[][2] = {
        {{100, 160, 1}, {100, 160, 2}}, /* Both run throughout one recording. */
        {{103, 113, 1}, {100, 110, 2}}, /* The host with the older build starts later. */
        {{100, 163, 1}, {130, 160, 1}}, /* Equal mtimes, and that host stops later during a rollout. */
        {{103, 130, 1}, {100, 160, 1}}, /* Equal mtimes, and the rollout ends. */
        {{100, 110, 0}, {200, 210, 1}}, /* The older build was recorded without an mtime. */
        {{100, 110, 1}, {200, 210, 0}},
    };
    for (size_t i = 0; i < ARRAY_SIZE(older_and_newer); i++) {
        CLEANUP(recording_deinit) struct recording recording;
        recording_init(&recording);
        uint32_t newer = add_build(&recording, "aa", older_and_newer[i][1]);
        uint32_t older = add_build(&recording, "bb", older_and_newer[i][0]);
        assert_true(recording_compare_build_ages(&recording, older, newer) < 0);
        assert_true(recording_compare_build_ages(&recording, newer, older) > 0);
        assert_int_equal(recording_compare_build_ages(&recording, newer, newer), 0);
    }
}

static void assert_refused(const struct fixture *fixture, const char *data, size_t size, const char *cause)
{
    assert_null(file_write(fixture->directory, RECORDING_FILE, data, size));
    CLEANUP(recording_deinit) struct recording recording;
    recording_init(&recording);
    AUTO_ERROR struct error *error =
        recording_read_sum(&(struct recording_sum){.recording = &recording}, fixture->directory);
    const char *message = error ? error->message : "accepted";
    if (!strstr(message, cause))
        fail_msg("expected '%s', got '%s'", cause, message);
}

static void test_bad_files_are_refused(void **state)
{
    const struct fixture *fixture = *state;
    CLEANUP(recording_deinit) struct recording recording;
    init_random(&recording, 1, 3);
    assert_null(recording_write(&recording, fixture->directory, 0));
    AUTO_FREE struct bytes file = {0};
    assert_null(file_read(fixture->directory, RECORDING_FILE, &file));
    for (size_t size = 0; size < file.size; size++)
        assert_refused(fixture, file.data, size, "truncated");
    for (size_t i = file.size / 2; i < file.size; i++) {
        file.data[i] = (char)~file.data[i];
        assert_refused(fixture, file.data, file.size, "corrupt");
        file.data[i] = (char)~file.data[i];
    }
    file.data[VERSION_OFFSET]++;
    assert_refused(fixture, file.data, file.size, "use a newer one");
    file.data[0]++;
    assert_refused(fixture, file.data, file.size, "not written by bpfsampleprof");
}

/* Workers send bodies with no checksum. Merging follows every index, so the sanitizers see any bad one. */
static void test_corrupt_bodies_are_refused_or_valid(void **state)
{
    (void)state;
    CLEANUP(recording_deinit) struct recording recording;
    init_random(&recording, 2, 5);
    AUTO_FREE struct bytes body = recording_encode(&recording);
    unsigned bad_indexes = 0;
    for (size_t i = 0; i < body.size; i++) {
        char original = body.data[i];
        body.data[i] = (char)random();
        CLEANUP(recording_deinit) struct recording decoded, sum;
        recording_init(&decoded);
        recording_init(&sum);
        AUTO_ERROR struct error *error = recording_decode(&decoded, body.data, body.size);
        if (!error)
            recording_merge(&sum, &decoded, NULL);
        bad_indexes += error && strstr(error->message, "has an invalid");
        body.data[i] = original;
    }
    assert_true(bad_indexes > 0);
}

/* Adds one sample with the user addresses 0 to 5 and, below them, the kernel addresses 6 to 11. */
static void add_part_with_kernel_stack(struct recording_sum *sum)
{
    CLEANUP(recording_deinit) struct recording part;
    recording_init(&part);
    recording_add_event(&part, "cpu-clock", EVENT_TIME, 0);
    uint32_t binaries[] = {recording_add_elf(&part, "aa", "", "app"),
                           kernel_frames_add_binary(&part, NULL, "bb", "", 0)};
    struct recording_sample sample = {RECORDING_NONE, .weight = {1, 1}};
    for (uint64_t address = 0; address < 12; address++)
        sample.stack =
            recording_add_stack(&part, sample.stack, recording_add_location(&part, binaries[address / 6], address));
    recording_add_sample(&part, &sample);
    assert_null(recording_sum_add(sum, &part));
}

static void test_truncated_sum_keeps_user_frames_and_kernel_leaf(void **state)
{
    (void)state;
    CLEANUP(recording_deinit) struct recording total;
    recording_init(&total);
    struct recording_sum sum = {&total, .stack_limit = 1};
    add_part_with_kernel_stack(&sum);
    add_part_with_kernel_stack(&sum);
    static const uint64_t expected[] = {2, 3, 4, 5, 11};
    assert_int_equal(total.stacks.count, ARRAY_SIZE(expected));
    for (uint32_t i = 0; i < ARRAY_SIZE(expected); i++)
        assert_int_equal(recording_get_location(&total, recording_get_stack(&total, i)->location)->address,
                         expected[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_round_trip),
        cmocka_unit_test(test_merging_is_commutative_and_associative),
        cmocka_unit_test(test_builds_are_ordered_by_age),
        cmocka_unit_test(test_truncated_sum_keeps_user_frames_and_kernel_leaf),
        cmocka_unit_test(test_bad_files_are_refused),
        cmocka_unit_test(test_corrupt_bodies_are_refused_or_valid),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
