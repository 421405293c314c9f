#include "store/binary_locator.h"

#include <errno.h>
#include <fcntl.h>

#include "binary/kernel/kernel_binary.h"

struct error *binary_locator_check(const struct binary_locator *locator)
{
    ARRAY_FOR_EACH (path, locator->debug_directories) {
        AUTO_CLOSE int directory = open(*path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (directory < 0)
            return error_system("--debug-dir %s", *path);
    }
    return NULL;
}

int binary_locator_open(const struct binary_locator *locator, const struct recording *recording, uint32_t index)
{
    if (locator->archives)
        return archive_index_open(locator->archives, recording, index);
    const struct archive_source *source = locator->source;
    int descriptor = source ? source->open(source->context, recording, index) : -1;
    errno = ENOENT;
    return descriptor < 0 && locator->directory ? archive_open(locator->directory, recording, index) : descriptor;
}

static struct error *load_kernel_code(const struct binary_locator *locator, const struct recording *recording,
                                      const struct recording_binary *recorded, struct binary *binary)
{
    const char *name = recording_get_string(recording, recorded->name);
    name += *name == '[';
    AUTO_FREE char *module = recorded->kind == BINARY_KERNEL_MODULE ? xstrndup(name, strcspn(name, "]")) : NULL;
    return kernel_binary_init(
        binary, &(struct kernel_binary_search){recording_get_string(recording, recorded->build_id), module,
                                               recording_get_string(recording, recorded->soname),
                                               locator->debug_directories, locator->skips_kernel_download});
}

struct error *binary_locator_load(const struct binary_locator *locator, const struct recording *recording,
                                  uint32_t index, int descriptor, struct binary *binary)
{
    const char *unreadable_reason = binary_locator_get_unreadable_reason(recording, index);
    if (unreadable_reason)
        return error_create("%s", unreadable_reason);
    const struct recording_binary *recorded = recording_get_binary(recording, index);
    if (recording_is_kernel_binary(recording, index))
        return load_kernel_code(locator, recording, recorded, binary);
    AUTO_FREE struct string_list paths = {0};
    HASH_TABLE_FOR_EACH (struct recording_path, path, recording->paths)
        if (path->binary == index)
            ARRAY_PUSH(paths, recording_get_string(recording, path->path));
    struct file_search search = {.build_id = recording_get_string(recording, recorded->build_id),
                                 .name = recording_get_string(recording, recorded->name),
                                 .descriptor = descriptor,
                                 .paths = paths,
                                 .debug_directories = locator->debug_directories,
                                 .code_hash = recording_get_string(recording, recorded->code_hash)};
    return binary_init(binary, &search);
}

const char *binary_locator_get_unreadable_reason(const struct recording *recording, uint32_t index)
{
    const struct recording_binary *binary = recording_get_binary(recording, index);
    if (binary->kind == BINARY_ANONYMOUS)
        return "JIT code, which has no file";
    if (binary->kind == BINARY_KERNEL_NAMES)
        return "kernel code that has no file, or whose build ID is unknown";
    if (binary->kind == BINARY_UNREAD)
        return binary->read_error ? recording_get_string(recording, binary->read_error) : "the file could not be read";
    return NULL;
}
