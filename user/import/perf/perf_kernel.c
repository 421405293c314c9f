#include "import/perf/perf_kernel.h"

#include <fnmatch.h>

#include "binary/elf/build_id.h"
#include "binary/elf/symbols.h"
#include "recording/kernel/kernel_frames.h"

/* Whether the bracketed `path` names memory of a process instead of a module. */
static bool is_user_region(const char *path)
{
    return fnmatch("?@(vdso*|vvar*|vectors|sigpage|uprobes*|heap|stack*|anon*|JIT*|unknown)]*", path, FNM_EXTMATCH) ==
           0;
}

/* perf prints a module as "[NAME]" or as the path of its file, and a BPF program as its symbol. On 32-bit machines the
 * address does not identify the kernel. */
struct perf_kernel_path perf_kernel_parse_path(uint64_t address, const char *path)
{
    const char *name = lbasename(path), *extension = strstr(name, ".ko");
    if (*path == '[' ? strstr(path, "kernel.") != NULL : strncmp(name, "vmlinux", strlen("vmlinux")) == 0)
        return (struct perf_kernel_path){.is_kernel = true};
    if (extension && (!extension[strlen(".ko")] || fnmatch(".ko.[gxz][zs]*", extension, 0) == 0))
        return (struct perf_kernel_path){true, name, extension - name};
    if (*path == '[')
        return (struct perf_kernel_path){address >> 63 || !is_user_region(path), path + 1, strcspn(path + 1, "]")};
    return (struct perf_kernel_path){address >> 63, "bpf", strncmp(name, "bpf_", strlen("bpf_")) ? 0 : strlen("bpf")};
}

uint32_t perf_kernel_add_location(const struct perf_text *text, const struct perf_source *source,
                                  const struct perf_text_frame *frame, bool is_caller, struct recording *recording)
{
    const struct perf_mappings *mappings = &text->mappings;
    struct perf_kernel_path path = perf_kernel_parse_path(frame->address, perf_text_get_name(text, frame->path));
    AUTO_FREE char *module = path.module_length ? xstrndup(path.module, path.module_length) : NULL;
    for (char *dash = module; dash && (dash = strchr(dash, '-'));)
        *dash = '_';
    const char *build_id =
        *mappings->kernel_build_id ? mappings->kernel_build_id : perf_source_get_build_id(source, PERF_KERNEL_PATH);
    uint64_t offset = frame->address - is_caller - mappings->kernel_text_address;
    bool is_in_image =
        !module && (frame->symbol ? offset : 0) < mappings->kernel_text_size && build_id_is_valid(build_id);
    uint32_t binary = kernel_frames_add_binary(recording, module, is_in_image ? build_id : "", "", 0);
    const char *symbol = frame->symbol ? perf_text_get_name(text, frame->symbol) : NULL;
    AUTO_FREE char *function = symbol ? xstrndup(symbol, symbols_get_source_name_length(symbol)) : NULL;
    return kernel_frames_add_location(recording, binary, offset, function);
}
