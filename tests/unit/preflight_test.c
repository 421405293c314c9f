/* Which kernels are refused, from synthetic BTF and utsname values. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>

#include <bpf/btf.h>
#include <cmocka.h>

#include "record/preflight.h"

enum kernel_feature {
    FEATURE_LOOP = 1,
    FEATURE_FIND_VMA = 2,
    FEATURE_MAPLE_TREE = 4,
    FEATURE_CGROUP_ANCESTORS = 8,
    FEATURE_VMA_LOCKS = 16,
    FEATURES_6_1 = FEATURE_LOOP | FEATURE_FIND_VMA | FEATURE_MAPLE_TREE | FEATURE_CGROUP_ANCESTORS,
    FEATURES_6_4 = FEATURES_6_1 | FEATURE_VMA_LOCKS,
};

static struct btf *create_btf(unsigned features)
{
    struct btf *btf = btf__new_empty();
    int int_id = btf__add_int(btf, "int", 4, BTF_INT_SIGNED);
    btf__add_enum(btf, "bpf_func_id", 4);
    btf__add_enum_value(btf, "BPF_FUNC_unspec", 0);
    if (features & FEATURE_FIND_VMA)
        btf__add_enum_value(btf, "BPF_FUNC_find_vma", 180);
    if (features & FEATURE_LOOP)
        btf__add_enum_value(btf, "BPF_FUNC_loop", 181);
    btf__add_struct(btf, "cgroup", 4);
    btf__add_field(btf, features & FEATURE_CGROUP_ANCESTORS ? "ancestors" : "ancestor_ids", int_id, 0, 0);
    /* As in Linux, the members of mm_struct are in an anonymous structure. */
    int anonymous_id = btf__add_struct(btf, NULL, 8);
    btf__add_field(btf, features & FEATURE_MAPLE_TREE ? "mm_mt" : "mm_rb", int_id, 0, 0);
    if (features & FEATURE_VMA_LOCKS)
        btf__add_field(btf, "mm_lock_seq", int_id, 32, 0);
    btf__add_struct(btf, "mm_struct", 8);
    btf__add_field(btf, NULL, anonymous_id, 0, 0);
    return btf;
}

/* `expected_error` is a part of the message, or NULL if the kernel is to be accepted. */
static void assert_kernel(const char *release, const char *version, unsigned features, const char *expected_error)
{
    struct utsname system = {0};
    snprintf(system.release, sizeof(system.release), "%s", release);
    snprintf(system.version, sizeof(system.version), "%s", version);
    struct btf *btf = create_btf(features);
    AUTO_ERROR struct error *error = preflight_check_kernel(&system, btf);
    btf__free(btf);
    if (expected_error ? !error || !strstr(error->message, expected_error) : error != NULL)
        fail_msg("%s: expected '%s', got '%s'", release, expected_error ?: "", error ? error->message : "");
}

static void missing_features_are_named_in_any_version(void **state)
{
    (void)state;
    assert_kernel("5.15.0-91-generic", "#101-Ubuntu SMP", 0, "5.15.0-91-generic lacks the BPF helper bpf_loop");
    assert_kernel("6.12.1", "#1 SMP", FEATURES_6_4 & ~FEATURE_LOOP, "bpf_loop");
    assert_kernel("6.12.1", "#1 SMP", FEATURES_6_4 & ~FEATURE_FIND_VMA, "bpf_find_vma");
    assert_kernel("6.12.1", "#1 SMP", FEATURES_6_4 & ~FEATURE_MAPLE_TREE, "mm_struct.mm_mt");
    assert_kernel("6.12.1", "#1 SMP", FEATURES_6_4 & ~FEATURE_CGROUP_ANCESTORS, "cgroup.ancestors");
}

static void old_versions_with_backports_are_accepted(void **state)
{
    (void)state;
    assert_kernel("5.14.0-570.12.1.el9_6.x86_64", "#1 SMP PREEMPT_DYNAMIC", FEATURES_6_4, NULL);
    assert_kernel("5.14.0-427.13.1.el9_4.x86_64", "#1 SMP PREEMPT_DYNAMIC", FEATURES_6_1, "5.14.0 can hang");
}

static void releases_that_can_hang_are_refused(void **state)
{
    (void)state;
    assert_kernel("6.1.35", "#1 SMP", FEATURES_6_1, "6.1.35 can hang");
    assert_kernel("6.1.36", "#1 SMP", FEATURES_6_1, NULL);
    assert_kernel("6.2.16-3-pve", "#1 SMP", FEATURES_6_1, "6.2.16 can hang");
    assert_kernel("6.3.9", "#1 SMP", FEATURES_6_1, "can hang");
    assert_kernel("6.3.9-patched", "#1 SMP", FEATURES_6_4, "can hang");
    assert_kernel("6.3.10-arch1", "#1 SMP", FEATURES_6_1, NULL);
    assert_kernel("6.1.0-9-amd64", "#1 SMP PREEMPT_DYNAMIC Debian 6.1.27-1 (2023-05-08)", FEATURES_6_1,
                  "6.1.27 can hang");
    assert_kernel("6.1.0-18-amd64", "#1 SMP PREEMPT_DYNAMIC Debian 6.1.76-1 (2024-02-01)", FEATURES_6_1, NULL);
    assert_kernel("6.1.0-rpi7-rpi-v8", "#1 SMP PREEMPT Debian 1:6.1.63-1+rpt1 (2023-11-24)", FEATURES_6_1, NULL);
    assert_kernel("7.0-rc1", "#1 SMP", FEATURES_6_4, NULL);
}

static bool takes_breakpoints(struct utsname system)
{
    AUTO_ERROR struct error *error = preflight_check_breakpoints(&system);
    return !error;
}

static void breakpoints_are_refused_where_they_would_never_be_passed(void **state)
{
    (void)state;
    assert_true(takes_breakpoints((struct utsname){.release = "6.1.54", .machine = "x86_64"}));
    assert_false(takes_breakpoints((struct utsname){.release = "6.1.54", .machine = "aarch64"}));
    assert_true(takes_breakpoints((struct utsname){.release = "6.1.55", .machine = "aarch64"}));
    assert_false(takes_breakpoints((struct utsname){.release = "6.4.16", .machine = "aarch64"}));
    assert_true(takes_breakpoints((struct utsname){.release = "6.5.5", .machine = "aarch64"}));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(missing_features_are_named_in_any_version),
        cmocka_unit_test(old_versions_with_backports_are_accepted),
        cmocka_unit_test(releases_that_can_hang_are_refused),
        cmocka_unit_test(breakpoints_are_refused_where_they_would_never_be_passed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
