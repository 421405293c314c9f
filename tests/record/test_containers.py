"""Containers, units, and recording with few privileges."""
import pytest

from containers import prepare_container
from runners import quote
from support import PROFILER

ID = "5b1f" * 16
CAPABILITIES = ["bpf", "perfmon", "sys_ptrace", "dac_read_search", "checkpoint_restore"]


@pytest.mark.one_kernel
def test_running_container_is_found_by_id(machine, programs):
    recorded = machine.record_with_script(prepare_container("/bin/app 100000") + f"""
        cp {programs["spin_one"]} $work/image/bin/app
        mkdir $cgroup
        container_cgroup=${{cgroup#$cgroups}}/libpod-{ID}.scope
        mkdir $cgroup/libpod-conmon-{ID}.scope
        {programs["spin_two"]} 100000 & background_pids=$!
        run_container &
        until comm=$(grep -ls app $(sed 's|.*|/proc/&/comm|' $cgroups$container_cgroup/cgroup.procs) /dev/null); do
            kill -0 $!
            sleep 0.1
        done 2> /dev/null
        start -g -F 499 --container {ID[:12]}
        wait_for_cpu_time $(echo $comm | cut -d / -f 3) 1000
        finish
        echo $container_cgroup
    """)
    app = recorded.get_binary("app")
    assert (app["path"][-8:], app["profile"]) == ("/bin/app", "app.prof")
    assert recorded.summary["stacks"]["complete"] == recorded.sample_count
    assert recorded.count_through("work_one") == recorded.sample_count > 30
    assert recorded.summary["cgroups"] == {recorded.output.strip(): recorded.sample_count}
    machine.run_shell(f"cmp {recorded.directory}/binaries/{app['build_id']} {programs['spin_one']}")
    machine.run_shell(
        f"mv {recorded.directory} {recorded.directory}.moved; "
        f"{PROFILER} export {recorded.directory}.moved --format llvm --binary app -o - | grep -q ^work_one")


def test_container_started_and_stopped_during_recording_is_symbolized(machine, programs):
    """Its second program lives only in the upper layer, and is deleted. Each runs until it has 100 samples."""
    script = "/bin/one 100000; cp /bin/two /tmp/written; /tmp/written 100000; rm /tmp/written"
    recorded = machine.record_with_script(prepare_container(script) + f"""
        cp {programs["spin_one"]} $work/image/bin/one
        cp {programs["spin_two"]} $work/image/bin/two
        mkdir $cgroup
        container_cgroup=${{cgroup#$cgroups}}/{ID}
        start -F 499 --cgroup $cgroup --checkpoint 0.1
        run_container & container=$!
        for name in one written; do
            wait_for_samples 100 work_ --comm $name
            for process in $(cat $cgroups$container_cgroup/cgroup.procs); do
                if grep -qsx $name /proc/$process/comm; then kill $process; fi
            done
        done
        wait $container
        finish
    """)
    assert recorded.count_through("work_one") > 30 and recorded.count_through("work_two") > 30
    assert recorded.get_binary("one")["profile"] and recorded.get_binary("written")["profile"]
    assert {"one", "written"} <= set(recorded.summary["commands"])


@pytest.mark.parametrize("option, directory", [
    (f"--container {ID[:5]}", f"docker-{ID}.scope"),
    (f"--container {ID}", f"docker/{ID}"),
    (f"--container {ID[:12]}", f"kubepods-pod1.slice/cri-containerd-{ID}.scope"),
    (f"--container {ID[:12]}", f"kubepods-pod1.slice:cri-containerd:{ID}"),
    (f"--container {ID[:12]}", f"crio-{ID}.scope"),
    ("--unit profiled-by-test", "system.slice/profiled-by-test.service"),
    ("--unit profiled-by-test.scope", "profiled-by-test.scope"),
])
def test_cgroup_names_of_container_runtimes_and_systemd_are_recognized(host, programs, option, directory):
    recorded = host.record_with_script(f"""
        mkdir -p $cgroup/{directory}/inner $cgroup/crio-conmon-{ID}.scope
        start {quote(*programs.get_breakpoint_options("paths"))} {option}
        in_cgroup $cgroup/{directory}/inner {programs["paths"]}
        in_cgroup $cgroup/crio-conmon-{ID}.scope {programs["paths"]}
        finish
    """)
    assert recorded.sample_count == 1370


def test_ambiguous_container_id_is_rejected(host):
    result = host.run_script(f"mkdir -p $cgroup/{ID} $cgroup/{ID[:-1]}0; $record -d 1 --container {ID[:12]}", status=1)
    assert "more than one container" in result.stderr


@pytest.mark.one_kernel
def test_profiler_in_separate_mount_namespace_reads_target_files(guest, programs):
    """It shares the PID namespace, as it must, but sees none of the target's files by path."""
    recorded = guest.record_with_script(f"""
        mkdir $cgroup $work/hidden
        cp {programs["spin_one"]} $work/hidden/app
        in_cgroup $cgroup $work/hidden/app 100000 &
        until grep -qs app /proc/$(cat $cgroup/cgroup.procs)/comm; do sleep 0.05; done
        unshare -m sh -c "mount -t tmpfs none $work/hidden; $record -F 499 -d 0.5 --cgroup $cgroup"
    """)
    assert recorded.get_binary("app")["profile"] == "app.prof"


@pytest.mark.one_kernel
def test_target_outside_pid_namespace_is_counted_and_reported(guest, programs):
    recorded = guest.record_with_script(f"""
        mkdir $cgroup
        record="unshare -pf --mount-proc $record"
        start -F 499 --cgroup $cgroup
        in_cgroup $cgroup {programs["spin_one"]} 700
        rmdir $cgroup
        await
    """)
    assert recorded.get_binary("spin_one")["samples"] > 30
    assert "outside the profiler's PID namespace" in recorded.get_binary("spin_one")["problem"]


def record_with_capabilities(guest, programs, capabilities, paranoid, status=0):
    """An ordinary user profiles another's private, deleted program. That program runs only while the profiler waits,
    which leaves the other virtual CPU idle."""
    granted = ",".join(f"+{name}" for name in capabilities)
    return guest.run_script(f"""
        taskset -p 1 $$
        chmod 777 $work
        cp {programs["spin_one"]} $work/app
        chown 2000 $work/app
        chmod 700 $work/app
        /usr/bin/setpriv --reuid 2000 sh -c "exec $work/app 100000" & background_pids=$!
        until grep -q app /proc/$background_pids/comm; do sleep 0.1; done
        renice -n 19 -p $background_pids
        rm $work/app
        echo {paranoid} > /proc/sys/kernel/perf_event_paranoid
        /usr/bin/setpriv --reuid 1000 --regid 1000 --clear-groups --inh-caps={granted} --ambient-caps={granted} \\
            $record -e cpu-clock -F 499 -d 0.3 --binary app --pid $background_pids
    """, status)


def test_minimal_capabilities_are_sufficient(guest, programs):
    result = record_with_capabilities(guest, programs, CAPABILITIES, 2)
    assert guest.load(result.directory).get_binary("app")["profile"] == "app.prof"


@pytest.mark.one_kernel
def test_each_minimal_capability_is_required(guest, programs):
    for missing in CAPABILITIES:
        result = record_with_capabilities(guest, programs, set(CAPABILITIES) - {missing}, 2, status=None)
        assert "app.prof" not in result.stderr and f"CAP_{missing.upper()}" in result.stderr


@pytest.mark.one_kernel
def test_perf_event_paranoid_3_requires_cap_sys_admin(guest, programs):
    assert "CAP_SYS_ADMIN" in record_with_capabilities(guest, programs, CAPABILITIES, 3, status=1).stderr
    assert "app.prof" in \
        record_with_capabilities(guest, programs, ["sys_admin", "sys_ptrace", "dac_read_search"], 3).stderr
