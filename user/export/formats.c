#include "export/formats.h"

static const struct export_format formats[] = {
    {"llvm", ".prof", "clang, rustc", .binary_form = &formats[1], .write_source = llvm_write},
    {"llvm-binary", ".profdata", "clang, rustc", .has_symbol_list = true, .write_source = llvm_binary_write},
    {"gcc", ".afdo", "gcc", "-g -fauto-profile=", .for_gcc = true, .write_source = gcc_write},
    {"bolt", ".fdata", "llvm-bolt", "-data=", .for_bolt = true, .write_counts = bolt_write},
    {"bolt-yaml", ".yaml", "llvm-bolt, also for a newer build", "-infer-stale-profile -data=", .for_bolt = true,
     .runs_program = true, .write_counts = bolt_yaml_write},
    {"symbol-order", ".symbol-order", "lld",
     "-ffunction-sections -Wl,--symbol-ordering-file=", .write_counts = symbol_order_write},
    {"call-graph-order", ".call-graph-order", "lld",
     "-ffunction-sections -Wl,--call-graph-ordering-file=", .write_counts = call_graph_order_write},
    {"section-order", ".section-order", "gold",
     "-ffunction-sections -Wl,--section-ordering-file=", .write_counts = section_order_write},
    {"ld-script", ".ld", "GNU ld, lld", "-ffunction-sections -Wl,-T,", .write_counts = ld_script_write},
    {"gmon", ".gmon", "gprof", .write_samples = gmon_write},
    {"callgrind", ".callgrind", "KCachegrind, callgrind_annotate", .write_recording = callgrind_write},
    {"pprof", ".pb.gz", "pprof, Pyroscope", .write_recording = pprof_write},
    {"html", ".html", "a browser, offline", .write_recording = html_write, .write_diff = html_write_diff},
    {"folded", ".folded", "flame graph tools", .write_recording = folded_write},
};

struct error *export_format_find(const char *name, const struct export_format **format)
{
    AUTO_FREE char *names = xstrdup("");
    for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
        *format = &formats[i];
        if (name && strcmp(name, formats[i].name) == 0)
            return NULL;
        names = reconcat(names, names, i ? ", " : "", formats[i].name, NULL);
    }
    if (!name)
        return error_usage("--format is needed; the formats are %s", names);
    return error_usage("unknown format '%s'; the formats are %s", name, names);
}

char *export_formats_describe(void)
{
    char *description = xstrdup("Formats, their files and their readers (NAME is each binary's):");
    for (const struct export_format *format = formats; format < formats + ARRAY_SIZE(formats); format++) {
        AUTO_FREE char *file = concat(format->write_recording ? EXPORT_RECORDING_STEM : "NAME", format->suffix, NULL);
        AUTO_FREE char *line = string_format("\n  %-18s%-24s%s", format->name, file, format->readers);
        description = reconcat(description, description, line, NULL);
    }
    return description;
}
