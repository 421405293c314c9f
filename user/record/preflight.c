#include "record/preflight.h"

#include <bpf/btf.h>
#include <linux/capability.h>

#define VERSION(major, minor, patch) ((major) << 24 | (minor) << 16 | (patch))

/* Debian's release is an ABI name such as 6.1.0-18; its version text has the upstream number. */
static const char *find_upstream_version(const struct utsname *system)
{
    static const char mark[] = " Debian ";
    const char *debian = strstr(system->version, mark);
    if (!debian)
        return system->release;
    const char *version = debian + strlen(mark), *epoch_end = version + strspn(version, "0123456789");
    return *epoch_end == ':' ? epoch_end + 1 : version;
}

static unsigned long parse_kernel_version(const struct utsname *system)
{
    char *rest;
    unsigned long major = strtoul(find_upstream_version(system), &rest, 10);
    unsigned long minor = *rest == '.' ? strtoul(rest + 1, &rest, 10) : 0;
    unsigned long patch = *rest == '.' ? strtoul(rest + 1, &rest, 10) : 0;
    return VERSION(major, minor, patch);
}

struct error *preflight_check_breakpoints(const struct utsname *system)
{
    /* "hw_breakpoint: fix single-stepping when using bpf_overflow_handler" reached 6.1.55, 6.5.5 and 6.6. */
    unsigned long version = parse_kernel_version(system);
    if (strcmp(system->machine, "aarch64") == 0 &&
        (version < VERSION(6, 1, 55) || (version >= VERSION(6, 2, 0) && version < VERSION(6, 5, 5))))
        return error_create("on arm64 this kernel would hold the target at a breakpoint for ever; upgrade to "
                            "6.1.55 or a later 6.1, or to 6.5.5 or later, or choose another event");
    return NULL;
}

/* Searches the structure or enumeration `type_id`, and the anonymous structures and unions in it. */
static bool type_has_member(const struct btf *btf, int type_id, const char *member_name)
{
    const struct btf_type *type = type_id > 0 ? btf__type_by_id(btf, type_id) : NULL;
    if (!type || !(btf_is_enum(type) || btf_is_composite(type)))
        return false;
    for (int i = 0; i < btf_vlen(type); i++) {
        uint32_t name_offset = btf_is_enum(type) ? btf_enum(type)[i].name_off : btf_members(type)[i].name_off;
        if (name_offset ? strcmp(btf__name_by_offset(btf, name_offset), member_name) == 0
                        : btf_is_composite(type) && type_has_member(btf, btf_members(type)[i].type, member_name))
            return true;
    }
    return false;
}

static bool btf_has_member(const struct btf *btf, int kind, const char *type_name, const char *member_name)
{
    return type_has_member(btf, btf__find_by_name_kind(btf, type_name, kind), member_name);
}

/* The newest features that the BPF programs use. */
static struct error *check_features(const struct utsname *system, const struct btf *btf)
{
    static const struct {
        int kind;
        const char *type_name, *member_name, *description;
    } features[] = {
        {BTF_KIND_ENUM, "bpf_func_id", "BPF_FUNC_loop", "the BPF helper bpf_loop"},
        {BTF_KIND_ENUM, "bpf_func_id", "BPF_FUNC_find_vma", "the BPF helper bpf_find_vma"},
        {BTF_KIND_STRUCT, "mm_struct", "mm_mt", "the maple tree of mappings (mm_struct.mm_mt)"},
        {BTF_KIND_STRUCT, "cgroup", "ancestors", "the array of a cgroup's ancestors (cgroup.ancestors)"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(features); i++)
        if (!btf_has_member(btf, features[i].kind, features[i].type_name, features[i].member_name))
            return error_create("Linux %s lacks %s; recording needs the features of Linux 6.1.36 or later",
                                system->release, features[i].description);
    return NULL;
}

/* "mm: Fix copy_from_user_nofault()" reached 6.1.36, 6.3.10 and 6.4, and never 6.2. It changes no type, so it
 * cannot be probed. A vendor's kernel with an older version, such as RHEL 9's 5.14, is taken to have it if it
 * has the per-VMA locks of 6.4. */
static bool can_hang(unsigned long version, const struct btf *btf)
{
    if (version < VERSION(6, 1, 0))
        return !btf_has_member(btf, BTF_KIND_STRUCT, "mm_struct", "mm_lock_seq");
    return version < VERSION(6, 1, 36) || (version >= VERSION(6, 2, 0) && version < VERSION(6, 3, 10));
}

struct error *preflight_check_kernel(const struct utsname *system, const struct btf *btf)
{
    TRY(check_features(system, btf));
    unsigned long version = parse_kernel_version(system);
    if (can_hang(version, btf))
        return error_create("Linux %lu.%lu.%lu can hang when BPF reads user memory; upgrade to 6.1.36 or a later "
                            "6.1, to 6.3.10 or later, or to a vendor's kernel with the memory management of 6.4",
                            version >> 24, version >> 16 & 0xff, version & 0xffff);
    return NULL;
}

struct error *preflight_check_running_kernel(struct btf **btf)
{
    struct utsname system;
    uname(&system);
    TRY(kernel_btf_read(btf));
    return preflight_check_kernel(&system, *btf);
}

static struct error *check_capabilities(void)
{
    uint64_t capabilities = sys_get_capabilities(true);
    bool bpf = capabilities >> CAP_BPF & 1, perfmon = capabilities >> CAP_PERFMON & 1;
    if ((capabilities >> CAP_SYS_ADMIN & 1) || (bpf && perfmon))
        return NULL;
    return error_create("recording needs %s%s%s; run bpfsampleprof with sudo", bpf ? "" : "CAP_BPF",
                        bpf || perfmon ? "" : " and ", perfmon ? "" : "CAP_PERFMON");
}

static struct error *check_proc(void)
{
    char process_id[16] = "";
    if (readlink("/proc/self", process_id, sizeof(process_id) - 1) < 0 || strtol(process_id, NULL, 10) != getpid())
        return error_create(
            "/proc does not show this PID namespace; mount one that does, as unshare --mount-proc would");
    return NULL;
}

struct error *preflight_check_process(void)
{
    TRY(check_capabilities());
    return check_proc();
}
