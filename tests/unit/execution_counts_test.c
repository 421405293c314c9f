/* Profile inference on random bytes as code. The output of real compilers is tested end to end. */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/mman.h>

#include <cmocka.h>

#include "inference/program_inference.h"
#include "inference/records/record_bias.h"
#include "inference/split_half.h"

enum {
    SEED_COUNT = 150,
    CODE_SIZE = 900,
    PART_SIZE = CODE_SIZE / 3,
    CODE_ADDRESS = sizeof(Elf64_Ehdr) + sizeof(Elf64_Phdr),
};

/* Two functions; the second has a cold part at the lowest address. */
struct inference_fixture {
    unsigned short random[3];
    int descriptor;
    struct elf_file file;
    struct symbol items[3];
    struct symbols symbols;
    struct recording recording;
    struct inference_input input;
};

/* Fills `code` with bytes biased toward x86-64 jumps, calls, returns, padding and references to nearby addresses. */
static void fill_with_code(struct inference_fixture *fixture, uint8_t *code)
{
    static const uint8_t common[] = {0x74, 0x75, 0xeb, 0xe8, 0xc3, 0xff, 0xe0, 0x90, 0x90, 0xcc, 0x8d, 0x05};
    for (size_t i = 0; i < CODE_SIZE; i++) {
        long choice = nrand48(fixture->random) % 24;
        code[i] = choice < (long)sizeof(common) ? common[choice] : choice < 18 ? 0 : nrand48(fixture->random);
    }
}

static void write_file(struct inference_fixture *fixture, uint16_t machine)
{
    struct {
        Elf64_Ehdr header;
        Elf64_Phdr load;
        uint8_t code[CODE_SIZE];
    } image = {
        .header = {.e_ident = {0x7f, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                   .e_type = ET_DYN,
                   .e_machine = machine,
                   .e_version = EV_CURRENT,
                   .e_phoff = sizeof(Elf64_Ehdr),
                   .e_phentsize = sizeof(Elf64_Phdr),
                   .e_phnum = 1},
        .load = {.p_type = PT_LOAD, .p_flags = PF_R | PF_X, .p_filesz = CODE_ADDRESS + CODE_SIZE},
    };
    fill_with_code(fixture, image.code);
    fixture->descriptor = memfd_create("code", 0);
    assert_int_equal(write(fixture->descriptor, &image, sizeof(image)), sizeof(image));
    assert_null(elf_file_init(&fixture->file, fixture->descriptor));
}

/* Returns a random address in the code, or up to 10 bytes outside it. */
static uint64_t draw_address(struct inference_fixture *fixture)
{
    return CODE_ADDRESS - 10 + nrand48(fixture->random) % (CODE_SIZE + 20);
}

static void add_samples_and_traces(struct inference_fixture *fixture, bool traced)
{
    struct recording *recording = &fixture->recording;
    for (int i = 0; i < 200; i++) {
        uint64_t count = 1 + nrand48(fixture->random) % 50, first = draw_address(fixture);
        struct recording_sample sample = {RECORDING_NONE, .in_kernel = i % 9 == 0, .weight = {count, 7 * count}};
        for (int depth = 0; depth < 3; depth++)
            sample.stack = recording_add_stack(recording, sample.stack,
                                               recording_add_location(recording, 0, draw_address(fixture)));
        recording_add_sample(recording, &sample);
        struct recording_range range = {first, first + nrand48(fixture->random) % 20 - 2, draw_address(fixture),
                                        .target_binary = i % 5 ? 0 : RECORDING_NONE, .weight = sample.weight};
        if (traced)
            recording_add_range(recording, &range);
    }
}

static void add_branch_samples(struct inference_fixture *fixture)
{
    struct recording *recording = &fixture->recording;
    uint32_t event = recording_add_event(recording, "branches", EVENT_BRANCHES, 0);
    for (int i = 0; i < 100; i++) {
        uint64_t count = 1 + nrand48(fixture->random) % 9;
        uint32_t location = recording_add_location(recording, 0, draw_address(fixture));
        struct recording_sample sample = {recording_add_stack(recording, RECORDING_NONE, location), .event = event,
                                          .weight = {count, 11 * count}};
        recording_add_sample(recording, &sample);
    }
}

static void fixture_init(struct inference_fixture *fixture, unsigned seed, uint16_t machine)
{
    *fixture = (struct inference_fixture){.random = {5, seed, 7}};
    write_file(fixture, machine);
    for (int i = 0; i < 3; i++)
        fixture->items[i] = (struct symbol){.address = CODE_ADDRESS + i * PART_SIZE, .size = PART_SIZE, .name = "f"};
    fixture->items[0].hot = &fixture->items[2];
    fixture->items[2].cold = &fixture->items[0];
    fixture->symbols = (struct symbols){.items = fixture->items, .count = 3};
    recording_init(&fixture->recording);
    recording_add_elf(&fixture->recording, "id", "hash", "program");
    recording_add_event(&fixture->recording, "event", seed % 3 ? EVENT_TIME : EVENT_BRANCHES, 0);
    add_samples_and_traces(fixture, seed % 2);
    fixture->input = (struct inference_input){&fixture->recording,
                                              0,
                                              0,
                                              &fixture->file,
                                              .symbols = &fixture->symbols,
                                              .totals = inference_totals_compute(&fixture->recording, 0)};
}

static void fixture_deinit(struct inference_fixture *fixture)
{
    recording_deinit(&fixture->recording);
    elf_file_deinit(&fixture->file);
    close(fixture->descriptor);
}

static void assert_conserved(const struct cfg *cfg, const struct function_inference *inference)
{
    AUTO_FREE double *in = xcalloc(cfg->blocks.count, sizeof(double));
    AUTO_FREE double *out = xcalloc(cfg->blocks.count, sizeof(double));
    for (uint32_t i = 0; i < cfg->edges.count; i++) {
        in[cfg->edges.items[i].to] += function_inference_get_count(inference, inference->first_edge_arc + i);
        out[cfg->edges.items[i].from] += function_inference_get_count(inference, inference->first_edge_arc + i);
    }
    for (uint32_t block = 0; block < cfg->blocks.count; block++) {
        double count = function_inference_get_count(inference, block);
        assert_true(count > 0 && fabs(in[block] / count - 1) < 1e-3 && fabs(out[block] / count - 1) < 1e-3);
    }
}

static void random_code_and_samples_give_conserved_flow(void **state __attribute__((unused)))
{
    for (unsigned seed = 0; seed < SEED_COUNT; seed++) {
        CLEANUP(fixture_deinit) struct inference_fixture fixture;
        fixture_init(&fixture, seed, EM_X86_64);
        CLEANUP(observed_counts_deinit) struct observed_counts observed;
        assert_null(observed_counts_init(&observed, &fixture.input));
        if (seed % 4 == 1)
            record_bias_choose(&observed);
        CLEANUP(program_inference_deinit) struct program_inference inference;
        program_inference_init(&inference, &observed, sample_model_choose(&observed));
        assert_int_equal(inference.functions.count, 2);
        for (size_t i = 0; i < inference.functions.count; i++)
            assert_conserved(&observed.functions.items[i].cfg, &inference.functions.items[i]);
    }
}

static void counts_are_finite_and_sorted(void **state __attribute__((unused)))
{
    for (unsigned seed = 0; seed < SEED_COUNT; seed++) {
        CLEANUP(fixture_deinit) struct inference_fixture fixture;
        fixture_init(&fixture, seed, EM_X86_64);
        if (seed % 4 < 2)
            add_branch_samples(&fixture);
        fixture.input.totals = inference_totals_compute(&fixture.recording, 0);
        CLEANUP(execution_counts_deinit) struct execution_counts counts;
        assert_null(execution_counts_init(&counts, &fixture.input));
        assert_true(counts.overlap >= 0 && counts.overlap <= 1);
        assert_ptr_equal(counts.functions.items[0].symbol, &fixture.items[1]);
        assert_ptr_equal(counts.functions.items[1].symbol, &fixture.items[2]);
        ARRAY_FOR_EACH (function, counts.functions) {
            assert_true(function->entry_count > 0);
            ARRAY_FOR_EACH (instruction, function->instructions)
                assert_true(isfinite(instruction->count) && instruction->count >= 0);
        }
    }
}

static void a_function_outside_the_file_is_skipped(void **state __attribute__((unused)))
{
    CLEANUP(fixture_deinit) struct inference_fixture fixture;
    fixture_init(&fixture, 1, EM_X86_64);
    fixture.items[2].size = UINT64_MAX / 2;
    CLEANUP(execution_counts_deinit) struct execution_counts counts;
    assert_null(execution_counts_init(&counts, &fixture.input));
    assert_int_equal(counts.functions.count, 1);
}

static void an_architecture_without_a_decoder_still_gets_counts(void **state __attribute__((unused)))
{
    CLEANUP(fixture_deinit) struct inference_fixture fixture;
    fixture_init(&fixture, 1, EM_RISCV);
    CLEANUP(execution_counts_deinit) struct execution_counts counts;
    assert_null(execution_counts_init(&counts, &fixture.input));
    assert_true(counts.functions.count > 0);
}

static void duration_factor_is_quadratic_in_split_half_distance(void **state __attribute__((unused)))
{
    assert_int_equal(split_half_get_duration_factor(1), 1);
    assert_int_equal(split_half_get_duration_factor(0.91), 1);
    assert_int_equal(split_half_get_duration_factor(0.81), 4);
    assert_int_equal(split_half_get_duration_factor(0.61), 16);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_code_and_samples_give_conserved_flow),
        cmocka_unit_test(counts_are_finite_and_sorted),
        cmocka_unit_test(a_function_outside_the_file_is_skipped),
        cmocka_unit_test(an_architecture_without_a_decoder_still_gets_counts),
        cmocka_unit_test(duration_factor_is_quadratic_in_split_half_distance),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
