/* Prints the CFGs or the inferred execution counts of a binary. Addresses are hexadecimal.
 * A binary that is linked in the upper half of the address space is a kernel image.
 *
 *   infer_counts BINARY                 the CFG of every function
 *   infer_counts BINARY DIRECTORY       counts from the recording in an output directory, and the lines below
 *   infer_counts BINARY time|branches   counts from these lines on standard input:
 *       sample|kernel COUNT ADDRESS [CALLER...]
 *       branch COUNT ADDRESS            of a branch counter beside the first event
 *       unpaired COUNT ADDRESS          of the first event, on a host without that counter
 *       range COUNT FIRST LAST [TARGET] */
#include <inttypes.h>
#include <stdio.h>

#include "binary/cfg/cfg.h"
#include "binary/elf/build_id.h"
#include "inference/execution_counts.h"
#include "recording/kernel/kernel_frames.h"
#include "recording/storage.h"
#include "util/file.h"

static bool is_kernel_image(const struct elf_file *file)
{
    return file->segments.count && file->segments.items[0].address > INT64_MAX;
}

static void print_cfg(const struct cfg *cfg)
{
    static const char *const kinds[] = {
        [CFG_EDGE_FALLTHROUGH] = "next", [CFG_EDGE_TAKEN] = "taken", [CFG_EDGE_RARE] = "rare"};
    ARRAY_FOR_EACH (block, cfg->blocks) {
        printf("block");
        for (uint32_t i = block->first; i < block->first + block->count; i++)
            printf(" %" PRIx64 "%s", cfg->instructions.items[i].address,
                   instruction_is_branch(&cfg->instructions.items[i]) ? "*" : "");
        printf("\n");
    }
    ARRAY_FOR_EACH (edge, cfg->edges)
        printf("edge %u %u %s\n", edge->from, edge->to, kinds[edge->kind]);
}

static struct error *print_cfgs(const struct elf_file *file, const struct symbols *symbols)
{
    struct cfg_source source = {.file = file, .symbols = symbols};
    TRY(instruction_set_find(file, &source.set));
    CLEANUP(patched_text_deinit) struct patched_text kernel = {0};
    if (is_kernel_image(file)) {
        patched_text_init(&kernel, file, symbols, source.set);
        source.kernel = &kernel;
    }
    ARRAY_FOR_EACH (symbol, *symbols) {
        struct cfg cfg;
        if (symbol->hot || !cfg_init(&cfg, &source, symbol))
            continue;
        printf("function %s %" PRIx64 "\n", symbol->name, symbol->address);
        print_cfg(&cfg);
        cfg_deinit(&cfg);
    }
    return NULL;
}

static void read_line(struct recording *recording, uint32_t binary, char *line)
{
    char *rest = line + strcspn(line, " ");
    uint64_t count = strtoull(rest, &rest, 10);
    uint64_t addresses[16] = {0};
    size_t length = 0;
    while (length < ARRAY_SIZE(addresses) && *rest == ' ')
        addresses[length++] = strtoull(rest + 1, &rest, 16);
    if (line[0] == 'r') {
        struct recording_range range = {addresses[0], addresses[1], addresses[2], binary, .weight = {count, count}};
        range.target_binary = length > 2 ? binary : RECORDING_NONE;
        range.half_count = count / 2;
        recording_add_range(recording, &range);
        return;
    }
    struct recording_sample sample = {RECORDING_NONE, .in_kernel = line[0] == 'k', .weight = {count, count}};
    sample.is_unpaired = line[0] == 'u';
    if (line[0] == 'b')
        sample.event = recording_add_event(recording, "branches", EVENT_BRANCHES, 0);
    while (length-- > 0)
        sample.stack =
            recording_add_stack(recording, sample.stack, recording_add_location(recording, binary, addresses[length]));
    recording_add_sample(recording, &sample);
}

static struct error *read_recording(struct recording *recording, const char *source)
{
    bool branches = strcmp(source, "branches") == 0;
    if (!branches && strcmp(source, "time") != 0) {
        AUTO_CLOSE int directory = open(source, O_RDONLY | O_DIRECTORY);
        return recording_read_sum(&(struct recording_sum){.recording = recording}, directory);
    }
    recording_add_event(recording, source, branches ? EVENT_BRANCHES : EVENT_TIME, 0);
    return NULL;
}

static void print_function(const struct function_counts *function)
{
    printf("function %s %.9g\n", function->symbol->name, function->entry_count);
    ARRAY_FOR_EACH (instruction, function->instructions)
        printf("count %" PRIx64 " %.9g\n", instruction->address, instruction->count);
    ARRAY_FOR_EACH (call, function->calls)
        printf("call %" PRIx64 " %s %.9g\n", call->site, call->callee->name, call->count);
}

/* Prints the counts inferred from `source`, and then the raw samples for comparison. */
static struct error *print_counts(const struct elf_file *file, const struct symbols *symbols, const char *source)
{
    CLEANUP(recording_deinit) struct recording recording;
    recording_init(&recording);
    AUTO_FREE char *build_id = build_id_compute(file), *code_hash = build_id_hash_code(file);
    TRY(read_recording(&recording, source));
    uint32_t binary = is_kernel_image(file)
                          ? kernel_frames_add_binary(&recording, NULL, build_id, "", file->header.e_machine)
                          : recording_add_elf(&recording, build_id, code_hash, "");
    struct inference_input input = {&recording, binary, recording_get_counting_event(&recording), file,
                                    .symbols = symbols};
    for (char line[512]; fgets(line, sizeof(line), stdin);)
        read_line(&recording, input.binary, line);
    input.totals = inference_totals_compute(&recording, input.event);
    CLEANUP(execution_counts_deinit) struct execution_counts counts;
    TRY(execution_counts_init(&counts, &input));

    printf("overlap %g\n", counts.overlap);
    static const char *const uses[] = {[BRANCH_SAMPLES_NONE] = "none",
                                       [BRANCH_SAMPLES_USED] = "used",
                                       [BRANCH_SAMPLES_CONTRADICTORY] = "contradictory"};
    printf("branches %s\n", uses[counts.branch_samples]);
    ARRAY_FOR_EACH (function, counts.functions)
        print_function(function);
    HASH_TABLE_FOR_EACH (struct recording_sample, sample, recording.samples) {
        const struct recording_location *location = recording_get_leaf(&recording, sample);
        if (sample->event == input.event && !sample->in_kernel && location && location->binary == input.binary)
            printf("sample %" PRIx64 " %" PRIu64 "\n", location->address, sample->weight.count);
    }
    return NULL;
}

static struct error *run_tool(int argc, char **argv)
{
    AUTO_CLOSE int descriptor = argc > 1 ? file_open_regular(AT_FDCWD, argv[1]) : -1;
    CLEANUP(elf_file_deinit) struct elf_file file;
    TRY(elf_file_init(&file, descriptor));
    CLEANUP(symbols_deinit) struct symbols symbols;
    symbols_init(&symbols, &file, NULL, NULL);
    return argc > 2 ? print_counts(&file, &symbols, argv[2]) : print_cfgs(&file, &symbols);
}

int main(int argc, char **argv)
{
    AUTO_ERROR struct error *error = run_tool(argc, argv);
    if (error)
        fprintf(stderr, "%s\n", error->message);
    return error ? EXIT_FAILURE : EXIT_SUCCESS;
}
