"""The BPF program in NMI context, where a PMU runs it. On x86-64, a breakpoint on kernel code is handled as an NMI."""
import re

from runners import KERNELS


def get_breakpoint_event(guest, kernel_function):
    address = guest.run_shell(f"grep -m 1 ' {kernel_function}$' /proc/kallsyms").stdout.split()[0]
    return f"mem:0x{address}:x"


def test_samples_in_nmi_context_have_exact_counts_and_complete_stacks(guest, programs):
    """A kprobe logs the context in which the program reads user memory. The third flag is Z or z in an NMI."""
    recorded = guest.record_with_script(f"""
        tracing=$work/tracing
        mkdir $tracing && mount -t tracefs none $tracing
        echo 'p:read_user copy_from_user_nofault' > $tracing/kprobe_events
        echo 'comm == "kernel_entries"' > $tracing/events/kprobes/filter
        echo 1 > $tracing/events/kprobes/enable
        $record -e {get_breakpoint_event(guest, "__x64_sys_getppid")} -g -- {programs["kernel_entries"]} 25 || failed=1
        echo 0 > $tracing/events/kprobes/enable
        cat $tracing/trace
        : > $tracing/kprobe_events
        umount $tracing
        [ -z "$failed" ]""")
    contexts = re.findall(r"\[\d+\] ..(.).* read_user:", recorded.output)
    assert len(contexts) >= 200 and set(contexts) <= set("zZ")
    assert recorded.summary["stacks"]["complete"] == recorded.sample_count == 200 and recorded.lost_count == 0
    assert (recorded.count_through("often"), recorded.count_through("seldom")) == (150, 50)
    for stack in recorded.stacks:
        assert "getppid;entry_SYSCALL_64_after_hwframe;do_syscall_64;" in ";".join(stack)
        assert stack[-1].endswith("sys_getppid") and not stack[-2].endswith("sys_getppid")


def test_nmi_within_timer_sample_leaves_that_sample_intact(guests, programs):
    """The branch event is a breakpoint on a function that the program calls for each timer sample."""
    guest = guests(max(KERNELS))
    recorded = guest.record("--branch-event", get_breakpoint_event(guest, "copy_from_user_nofault"), "-F", 499, "-g",
                            "--", programs["spin"], 200)
    assert recorded.summary["events"]["cpu-clock"] == recorded.sample_count > 20 and recorded.lost_count == 0
    callers = {stack[:stack.index("work")][-1:] for stack in recorded.stacks if "work" in stack}
    assert ("main",) in callers <= {("main",), ()} and recorded.summary["traces"]["count"] > 10
