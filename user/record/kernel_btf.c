#include "record/kernel_btf.h"

#include <bpf/btf.h>

#include "util/container/hash_table.h"
#include "util/file.h"

#define KERNEL_BTF_PATH "/sys/kernel/btf/vmlinux"

struct error *kernel_btf_read(struct btf **kernel)
{
    *kernel = btf__parse_raw(KERNEL_BTF_PATH);
    return *kernel ? NULL
                   : error_system("cannot read the kernel's types, which need CONFIG_DEBUG_INFO_BTF and a mounted "
                                  "/sys: " KERNEL_BTF_PATH);
}

void kernel_btf_release(struct btf **btf)
{
    btf__free(TAKE(*btf));
}

struct btf_subset {
    const struct btf *kernel;
    struct btf *types;
    uint32_t *ids; /* For each type ID of `kernel`, its ID in `types`; 0 until it is copied. */
    bool has_failed;
};

/* Adding a type invalidates the result. */
static struct btf_type *get_copy(const struct btf_subset *subset, uint32_t id)
{
    return (struct btf_type *)btf__type_by_id(subset->types, id);
}

/* Returns the ID of the copy. No type contains itself, so the recursion ends. */
static uint32_t copy_type(struct btf_subset *subset, uint32_t kernel_id)
{
    if (!kernel_id || subset->ids[kernel_id])
        return subset->ids[kernel_id];
    const struct btf_type *type = btf__type_by_id(subset->kernel, kernel_id);
    int id = btf_is_ptr(type) ? btf__add_ptr(subset->types, 0) : btf__add_type(subset->types, subset->kernel, type);
    if (id < 0) {
        subset->has_failed = true;
        return 0;
    }
    subset->ids[kernel_id] = id;
    for (int i = 0; btf_is_composite(type) && i < btf_vlen(type); i++) {
        uint32_t member_id = copy_type(subset, btf_members(type)[i].type);
        btf_members(get_copy(subset, id))[i].type = member_id;
    }
    if (btf_is_array(type)) {
        struct btf_array array = *btf_array(type);
        array.type = copy_type(subset, array.type);
        array.index_type = copy_type(subset, array.index_type);
        *btf_array(get_copy(subset, id)) = array;
    }
    if (btf_is_typedef(type) || btf_is_mod(type)) {
        uint32_t target_id = copy_type(subset, type->type);
        get_copy(subset, id)->type = target_id;
    }
    return id;
}

/* NULL unless the type is a named struct or typedef. */
static const char *get_relocatable_name(const struct btf *btf, uint32_t id)
{
    const struct btf_type *type = btf__type_by_id(btf, id);
    return type->name_off && (btf_is_struct(type) || btf_is_typedef(type)) ? btf__name_by_offset(btf, type->name_off)
                                                                           : NULL;
}

struct error *kernel_btf_write_subset(const struct btf *kernel, const struct btf *object, int descriptor)
{
    CLEANUP(string_table_deinit) struct string_table names = {0};
    for (uint32_t id = 1; id < btf__type_cnt(object); id++) {
        const char *name = get_relocatable_name(object, id) ?: "";
        /* CO-RE ignores a suffix that begins with three underscores. */
        AUTO_FREE char *base_name = xstrndup(name, (strstr(name, "___") ?: strchr(name, '\0')) - name);
        string_table_intern(&names, base_name);
    }
    CLEANUP(kernel_btf_release) struct btf *types = btf__new_empty();
    AUTO_FREE uint32_t *ids = xcalloc(btf__type_cnt(kernel), sizeof(*ids));
    struct btf_subset subset = {kernel, types, ids, .has_failed = !types};
    for (uint32_t id = 1, count = btf__type_cnt(kernel); id < count && !subset.has_failed; id++) {
        const char *name = get_relocatable_name(kernel, id);
        if (name && string_table_find(&names, name) != HASH_TABLE_NONE)
            copy_type(&subset, id);
    }
    uint32_t size;
    const void *data = subset.has_failed ? NULL : btf__raw_data(types, &size);
    return data && file_write_all(descriptor, data, size) ? NULL : error_system("cannot copy the kernel's BTF types");
}
