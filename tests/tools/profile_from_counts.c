/* profile_from_counts BINARY: prints the LLVM profile for given execution counts, without profile inference.
 * Each input line is "ADDRESS SIZE COUNT CALLEE" in hexadecimal, sorted by address. CALLEE is 0 unless the
 * instruction is a call. A function's entry count is that of its first instruction. */
#include "export/formats.h"
#include "open_binary.h"
#include "pgo/probes/probe_accumulator.h"

static void add_line(struct execution_counts *counts, const struct symbols *symbols, char *line)
{
    uint64_t address = strtoull(line, &line, 16), size = strtoull(line, &line, 16);
    double count = strtoull(line, &line, 16);
    const struct symbol *callee = symbols_find(symbols, strtoull(line, &line, 16));
    const struct symbol *symbol = symbols_find(symbols, address);
    if (!symbol)
        return;
    if (!counts->functions.count || counts->functions.items[counts->functions.count - 1].symbol != symbol)
        ARRAY_PUSH(counts->functions, (struct function_counts){.symbol = symbol, .entry_count = count});
    struct function_counts *function = &counts->functions.items[counts->functions.count - 1];
    ARRAY_PUSH(function->instructions,
               (struct execution_instruction_count){address, size, count,
                                                    .role = callee ? EXECUTION_ROLE_CALL : EXECUTION_ROLE_PLAIN});
    if (callee)
        ARRAY_PUSH(function->calls, (struct execution_call_count){address, callee, .count = count});
}

int main(int argc, char **argv)
{
    CLEANUP(binary_deinit) struct binary binary = {0};
    open_binary(argc, argv, &binary);
    CLEANUP(execution_counts_deinit) struct execution_counts counts = {0};
    for (char line[128]; fgets(line, sizeof(line), stdin);)
        add_line(&counts, &binary.symbols, line);
    CLEANUP(source_counts_deinit)
    struct source_counts source_counts =
        source_counts_create(binary.probes.bodies.count ? profile_dialect_llvm_probes : profile_dialect_llvm);
    if (source_counts.dialect.has_probes)
        probe_accumulator_run(&source_counts, &counts, &binary);
    else
        source_accumulator_run(&source_counts, &counts, binary.index);
    CLEANUP(source_profile_deinit) struct source_profile profile;
    source_profile_init(&profile, &source_counts, "");
    llvm_write(&profile, stdout);
    return EXIT_SUCCESS;
}
