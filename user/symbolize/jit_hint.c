#include "symbolize/jit_hint.h"

#include <fnmatch.h>

#include "util/log.h"

enum {
    MIN_UNNAMED_PERCENT = 1,
};

/* `globs` match the names of a runtime's command and binaries. */
static const struct jit_runtime {
    const char *globs[3];
    const char *hint;
} runtimes[] = {
    {{"node", "nodejs", "libnode.so*"}, "run node with --perf-basic-prof"},
    {{"java", "libjvm.so"},
     "run java with -XX:+PreserveFramePointer -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit, or run "
     "`jcmd PID Compiler.perfmap` before the recording ends"},
    {{"php*", "libphp*", "opcache.so"}, "run php with -d opcache.jit_debug=16"},
    {{"dotnet", "libcoreclr.so"}, "run .NET with DOTNET_PerfMapEnabled=1"},
    {{"beam.smp"}, "run erl with +JPperf true"},
    {{"ruby*", "libruby*"}, "run ruby with --yjit-perf"},
    {{"wasmtime"}, "run wasmtime with --profile=perfmap"},
    {{"python*", "libpython*"}, "run python with -X perf"},
};

static const struct jit_runtime *find_runtime(const char *name)
{
    for (const struct jit_runtime *runtime = runtimes; runtime < runtimes + ARRAY_SIZE(runtimes); runtime++)
        for (size_t i = 0; i < ARRAY_SIZE(runtime->globs) && runtime->globs[i]; i++)
            if (fnmatch(runtime->globs[i], name, 0) == 0)
                return runtime;
    return NULL;
}

/* Returns the earliest runtime that has one of the binaries that `is_candidate` marks, or any if that is NULL. */
static const struct jit_runtime *find_runtime_by_binaries(const struct recording *recording, const bool *is_candidate)
{
    const struct jit_runtime *best = NULL;
    for (uint32_t binary = 0; binary < recording->binaries.count; binary++) {
        if (is_candidate && !is_candidate[binary])
            continue;
        const struct jit_runtime *runtime = find_runtime(recording_get_binary_name(recording, binary));
        if (runtime && (!best || runtime < best))
            best = runtime;
    }
    return best;
}

/* A thread's command may be its own name. The binaries that it ran then identify the runtime, or else all binaries. */
static const struct jit_runtime *find_sampled_runtime(const struct recording *recording, uint32_t command)
{
    AUTO_FREE bool *is_run = xcalloc(recording->binaries.count, sizeof(*is_run));
    HASH_TABLE_FOR_EACH (struct recording_sample, sample, recording->samples) {
        const struct recording_location *leaf = recording_get_leaf(recording, sample);
        if (leaf && sample->command == command)
            is_run[leaf->binary] = true;
    }
    const struct jit_runtime *runtime = find_runtime(recording_get_string(recording, command));
    return runtime ?: find_runtime_by_binaries(recording, is_run) ?: find_runtime_by_binaries(recording, NULL);
}

void jit_hint_log(const struct sample_selection *selection)
{
    const struct recording *recording = selection->recording;
    AUTO_FREE uint64_t *command_periods = xcalloc(recording->strings.count, sizeof(*command_periods));
    struct weight total = {0}, unnamed = {0};
    uint32_t main_command = 0;
    HASH_TABLE_FOR_EACH (struct recording_sample, sample, recording->samples) {
        if (!selection_has_sample(selection, sample))
            continue;
        weight_add(&total, sample->weight);
        const struct recording_location *leaf = recording_get_leaf(recording, sample);
        if (!leaf || sample->in_kernel || leaf->frame != RECORDING_NONE ||
            recording_get_binary(recording, leaf->binary)->kind != BINARY_ANONYMOUS)
            continue;
        weight_add(&unnamed, sample->weight);
        command_periods[sample->command] += sample->weight.period;
        if (command_periods[sample->command] > command_periods[main_command])
            main_command = sample->command;
    }
    if (!unnamed.count || weight_get_share(unnamed, total) < MIN_UNNAMED_PERCENT)
        return;
    const struct jit_runtime *runtime = find_sampled_runtime(recording, main_command);
    log_message("%.1f%% of the samples are in JIT code that no perf map names; %s", weight_get_share(unnamed, total),
                runtime ? runtime->hint : "make the runtime write /tmp/perf-PID.map");
}
