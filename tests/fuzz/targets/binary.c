/* An ELF file: its symbols, unwind rows, line tables and inline stacks, and with synthetic samples and traces
 * its instructions, control flow, inferred counts and profiles. */
#include <sys/param.h>

#include "binary/cfg/cfg.h"
#include "binary/elf/build_id.h"
#include "binary/elf/elf_summary.h"
#include "binary/elf/symbols.h"
#include "binary/function_index.h"
#include "binary/go/go_lines.h"
#include "cli/commands.h"
#include "fuzz/harness.h"
#include "util/file.h"

enum {
    WINDOW = 32,
    SAMPLES = 60,
    EMBEDDED_CODE_OFFSET = 0x1100, /* In the seed that is a zip archive. */
};

/* Inserting or removing bytes would move all that follows away from the offsets that lead to it. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t limit, unsigned seed)
{
    if (size < WINDOW)
        return LLVMFuzzerMutate(data, size, limit);
    LLVMFuzzerMutate(data + seed % (size - WINDOW + 1), WINDOW, WINDOW);
    return size;
}

static uint64_t any_address(const struct symbols *symbols, unsigned *seed)
{
    const struct symbol *symbol = &symbols->items[rand_r(seed) % symbols->count];
    return symbol->address + (rand_r(seed) % 4 ? rand_r(seed) % MAX(symbol->size, 1) : 0);
}

static void add_observed_counts(struct recording *recording, const struct symbols *symbols, unsigned *seed)
{
    struct recording_sample sample = {RECORDING_NONE, .weight = {7, 7000}};
    for (int depth = 0; depth < 2; depth++)
        sample.stack = recording_add_stack(recording, sample.stack,
                                           recording_add_location(recording, 0, any_address(symbols, seed)));
    recording_add_sample(recording, &sample);
    uint64_t first = any_address(symbols, seed);
    recording_add_range(recording, &(struct recording_range){first, first + rand_r(seed) % 24,
                                                             any_address(symbols, seed), .weight = sample.weight});
}

static void look_up_go_functions(const struct elf_file *file)
{
    struct go_table table;
    go_table_init(&table, file);
    CLEANUP(go_lines_deinit) struct go_lines lines = {0};
    AUTO_FREE struct inline_stack stack = {0};
    struct go_function function;
    for (uint64_t index = 0; index < SAMPLES && go_table_read_function(&table, index, &function); index++)
        go_lines_lookup(&lines, &table, function.start + (function.end - function.start) / 2, &stack);
}

/* Without symbols, the index reads Go's functions and the FDE ranges. */
static void find_unnamed_functions(const struct elf_file *file)
{
    struct binary binary = {.files.code = {.path = (char[]){HARNESS_INPUT}, .elf = *file}};
    CLEANUP(function_index_deinit) struct function_index index;
    function_index_init(&index, &binary, HARNESS_INPUT);
    ARRAY_FOR_EACH (segment, file->segments)
        for (uint64_t step = 0; step < SAMPLES; step++)
            function_index_find(&index, segment->address + segment->size / SAMPLES * step);
}

/* Reads the input as a kernel image: its tables of patched code, and the CFGs of its first functions. */
static void read_patched_text(const struct elf_file *file, const struct symbols *symbols)
{
    CLEANUP(patched_text_deinit) struct patched_text text = {0};
    struct cfg_source source = {file, symbols, .kernel = &text};
    AUTO_ERROR struct error *error = instruction_set_find(file, &source.set);
    if (error)
        return;
    patched_text_init(&text, file, symbols, source.set);
    for (size_t i = 0; i < MIN(symbols->count, SAMPLES); i++) {
        struct cfg cfg;
        if (symbols->items[i].hot || !cfg_init(&cfg, &source, &symbols->items[i]))
            continue;
        ARRAY_FOR_EACH (instruction, cfg.instructions) {
            patched_text_get_interrupt_effect(&text, instruction);
            patched_text_is_repeated(&text, instruction);
        }
        cfg_deinit(&cfg);
    }
}

static bool needs_table(const void *context, const struct elf_summary *summary)
{
    (void)context;
    (void)summary;
    return true;
}

/* As a recording does: the layout and the unwind table, of the file or of a library inside it. */
static void summarize_input(int descriptor)
{
    struct elf_summary_request request = {descriptor, needs_table, .code_offset = EMBEDDED_CODE_OFFSET,
                                          .path = HARNESS_INPUT};
    FILE *output = fopen("/dev/null", "w");
    error_destroy(elf_summary_run(&request, output));
    fclose(output);
}

/* Moves the input's profile to itself, or to the intact program, which is the same as some seeds. */
static void retarget(const struct recording *recording, unsigned seed)
{
    if (harness_store_recording(recording))
        HARNESS_RUN(command_export, ".", rand_r(&seed) % 4 ? "--format=llvm" : "--format=gcc", "--output=/dev/null",
                    "--binary", HARNESS_INPUT, "--target", rand_r(&seed) % 3 ? HARNESS_PROGRAM : HARNESS_INPUT);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    harness_store(HARNESS_INPUT, data, size);
    AUTO_CLOSE int descriptor = file_open_regular(AT_FDCWD, HARNESS_INPUT);
    CLEANUP(elf_file_deinit) struct elf_file file;
    AUTO_ERROR struct error *error = elf_file_init(&file, descriptor);
    summarize_input(descriptor);
    if (error)
        return 0;
    AUTO_FREE char *build_id = build_id_compute(&file);
    CLEANUP(symbols_deinit) struct symbols symbols;
    symbols_init(&symbols, &file, NULL, NULL);
    look_up_go_functions(&file);
    find_unnamed_functions(&file);
    if (!symbols.count)
        return 0;
    read_patched_text(&file, &symbols);

    CLEANUP(recording_deinit) struct recording recording;
    recording_init(&recording);
    unsigned seed = harness_choice(data, size);
    recording_add_event(&recording, "event", rand_r(&seed) % 2 ? EVENT_TIME : EVENT_BRANCHES, 0);
    recording_add_path(&recording, recording_add_binary(&recording, BINARY_ELF, build_id, HARNESS_INPUT),
                       HARNESS_INPUT);
    recording_get_binary(&recording, 0)->machine = file.header.e_machine;
    for (int i = 0; i < SAMPLES; i++)
        add_observed_counts(&recording, &symbols, &seed);
    if (rand_r(&seed) % 8 == 0)
        HARNESS_RUN(command_check, HARNESS_INPUT, rand_r(&seed) % 2 ? "--profile=program.prof" : "--");
    else if (rand_r(&seed) % 6 == 0)
        retarget(&recording, seed);
    else
        harness_use(&recording, symbols.items[seed % symbols.count].name, seed / symbols.count);
    return 0;
}
