#include "record/kernel/kernel_resolver.h"

#include <elf.h>
#include <sys/param.h>
#include <sys/utsname.h>

#include "binary/elf/build_id.h"
#include "binary/elf/symbols.h"
#include "recording/kernel/kernel_frames.h"
#include "util/file.h"

#ifdef __aarch64__
#define HOST_MACHINE EM_AARCH64
#else
#define HOST_MACHINE EM_X86_64
#endif

struct resolved_address {
    uint64_t address;

    uint64_t location;
};

struct kernel_module {
    uint64_t start, size; /* `size` is 0 if the module is not loaded. */
    uint32_t binary;      /* RECORDING_NONE until a frame needs it. */
};

void kernel_resolver_init(struct kernel_resolver *resolver, struct sampler *sampler,
                          const struct sampler_drain_batch *batch, struct recording *recording)
{
    *resolver = (struct kernel_resolver){sampler, batch, recording, HASH_TABLE_OF(struct resolved_address, location),
                                         .kernel_binary = RECORDING_NONE};
}

void kernel_resolver_deinit(struct kernel_resolver *resolver)
{
    hash_table_deinit(&resolver->locations);
    string_table_deinit(&resolver->module_names);
    free(resolver->modules.items);
    free(resolver->module_list.data);
}

/* Returns the GNU build ID among the ELF notes in the file `path`, or NULL. */
static char *read_build_id(const char *path)
{
    AUTO_FREE struct bytes notes = {0};
    AUTO_ERROR struct error *error = file_read(AT_FDCWD, path, &notes);
    Elf64_Nhdr header;
    for (size_t offset = 0; !error && offset + sizeof(header) <= notes.size;) {
        memcpy(&header, (const char *)notes.data + offset, sizeof(header));
        const uint8_t *name = (const uint8_t *)notes.data + offset + sizeof(header);
        size_t name_size = roundup((size_t)header.n_namesz, sizeof(Elf64_Word));
        offset += sizeof(header) + name_size + roundup((size_t)header.n_descsz, sizeof(Elf64_Word));
        if (offset <= notes.size && header.n_type == NT_GNU_BUILD_ID && header.n_namesz == sizeof(ELF_NOTE_GNU) &&
            memcmp(name, ELF_NOTE_GNU, sizeof(ELF_NOTE_GNU)) == 0)
            return build_id_from_bytes(name + name_size, header.n_descsz);
    }
    return NULL;
}

/* `module` is as for kernel_frames_add_binary(). `notes_path` is NULL for code without a file. */
static uint32_t add_binary(const struct kernel_resolver *resolver, const char *module, const char *notes_path)
{
    AUTO_FREE char *build_id = notes_path ? read_build_id(notes_path) : NULL;
    struct utsname system = {0};
    uname(&system);
    return kernel_frames_add_binary(resolver->recording, module, build_id ?: "", system.release, HOST_MACHINE);
}

static uint32_t get_kernel_binary(struct kernel_resolver *resolver)
{
    if (resolver->kernel_binary == RECORDING_NONE)
        resolver->kernel_binary = add_binary(resolver, NULL, "/sys/kernel/notes");
    return resolver->kernel_binary;
}

/* A line of /proc/modules is: name, size, reference count, users, state, address. */
static struct kernel_module *find_module(struct kernel_resolver *resolver, const char *name)
{
    uint32_t index = string_table_intern(&resolver->module_names, name);
    if (index < resolver->modules.count)
        return &resolver->modules.items[index];
    if (!index)
        error_destroy(file_read(AT_FDCWD, "/proc/modules", &resolver->module_list));
    struct kernel_module module = {.binary = RECORDING_NONE};
    size_t length = strlen(name);
    for (const char *line = resolver->module_list.data; line && *line; line += *line == '\n') {
        const char *end = strchrnul(line, '\n'), *address = memmem(line, end - line, " 0x", strlen(" 0x"));
        if (address && strncmp(line, name, length) == 0 && line[length] == ' ') {
            module.size = strtoull(line + length, NULL, 10);
            module.start = strtoull(address, NULL, 16);
        }
        line = end;
    }
    ARRAY_PUSH(resolver->modules, module);
    return &resolver->modules.items[index];
}

/* An address has an offset only in the permanent text of a module that is still loaded. */
static uint32_t add_module_location(struct kernel_resolver *resolver, const char *name, const char *function,
                                    uint64_t address, bool is_loaded)
{
    struct kernel_module *module = is_loaded ? find_module(resolver, name) : NULL;
    if (!module || address - module->start >= module->size)
        return kernel_frames_add_location(resolver->recording, add_binary(resolver, name, NULL), 0, function);
    if (module->binary == RECORDING_NONE) {
        AUTO_FREE char *notes_path = string_format("/sys/module/%s/notes/.note.gnu.build-id", name);
        module->binary = add_binary(resolver, name, notes_path);
    }
    return kernel_frames_add_location(resolver->recording, module->binary, address - module->start, function);
}

/* Returns the description that the BPF program stored when it sampled `address`, unless it is truncated; or NULL. */
static const char *find_sampled_description(const struct sampler_drain_batch *batch, uint64_t address)
{
    const struct kernel_description *slot = &batch->kernel_descriptions[KERNEL_DESCRIPTION_SLOT(address)];
    size_t length = strnlen(slot->text, sizeof(slot->text));
    return slot->address == address && length && length < sizeof(slot->text) - 1 ? slot->text : NULL;
}

/* A description is "FUNCTION+OFFSET/SIZE", then " [MODULE]" in a module. Without a symbol it is the address. */
static uint32_t resolve_address(struct kernel_resolver *resolver, uint64_t address)
{
    const char *current = sampler_describe_kernel_address(resolver->sampler, address);
    const char *sampled = find_sampled_description(resolver->batch, address) ?: current;
    const char *offset = strchr(sampled, '+'), *module = strstr(sampled, " [");
    AUTO_FREE char *function = offset ? xstrndup(sampled, offset - sampled) : NULL;
    if (function)
        function[symbols_get_source_name_length(function)] = '\0';
    if (function && module) {
        module += strlen(" [");
        AUTO_FREE char *name = xstrndup(module, strcspn(module, " ]"));
        return add_module_location(resolver, name, function, address, strcmp(sampled, current) == 0);
    }
    struct kernel_text text = sampler_get_kernel_text(resolver->sampler);
    bool is_in_image = address >= text.start && address < text.end;
    if (function && !is_in_image && strncmp(function, "bpf_", strlen("bpf_")) == 0)
        return kernel_frames_add_location(resolver->recording, add_binary(resolver, "bpf", NULL), 0, function);
    return kernel_frames_add_location(resolver->recording, get_kernel_binary(resolver), address - text.start,
                                      is_in_image ? function : NULL);
}

uint32_t kernel_resolver_add_location(struct kernel_resolver *resolver, uint64_t frame)
{
    size_t known_count = resolver->locations.count;
    struct resolved_address *resolved = hash_table_upsert(&resolver->locations, &frame);
    if (resolver->locations.count > known_count)
        resolved->location = resolve_address(resolver, frame);
    return resolved->location;
}

void kernel_resolver_count_hidden_samples(const struct kernel_resolver *resolver, uint64_t sample_count)
{
    if (!sample_count)
        return;
    const char *counter = KERNEL_COUNTER_NO_KALLSYMS;
    if (sampler_is_kernel_text_hidden(resolver->sampler))
        counter = file_read_number(AT_FDCWD, "/proc/sys/kernel/kptr_restrict", "", 0) > 1
                      ? KERNEL_COUNTER_KPTR_RESTRICT
                      : KERNEL_COUNTER_NO_CAP_SYSLOG;
    recording_add_counter(resolver->recording, counter, sample_count);
}
