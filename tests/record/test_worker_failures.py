"""A worker that fails while `record` reads a sampled file is retried, and its failure is not blamed on the file."""
import pytest

from runners import quote
from support import build, get_breakpoint_options

RETRY_COUNT = 3


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return build("failing_worker.c", tmp_path_factory.mktemp("library") / "failing_worker.so", "-D_GNU_SOURCE",
                 "-shared", "-fPIC", compiler="gcc")


def make_faulty_profiler(library, program, kind, count):
    """Shell code that injects the faults into $record."""
    return f"""record="env LD_PRELOAD={library} FAULT_KIND={kind} FAULT_COUNT={count} FAULT_TRIGGER=$work/trigger \
        FAULT_FILE_SIZE={program.stat().st_size} CLOCK_SHIFT_FILE=$work/shift $record" """


@pytest.mark.parametrize("kind", ["kill", "read", "fork"])
def test_retry_succeeds_after_process_has_ended(host, programs, library, kind):
    """The program is sampled once, and deleted."""
    options = quote(*get_breakpoint_options(programs["paths"], "main"))
    recorded = host.record_with_script(f"""
        {make_faulty_profiler(library, programs["paths"], kind, RETRY_COUNT)}
        cp {programs["paths"]} $work/app
        $record {options} --checkpoint 1h -- sh -c ": > $work/trigger; $work/app; rm $work/app"
    """)
    assert recorded.count_ending_with("main") == 1


@pytest.mark.parametrize("kind, cause", [("kill", "SIGKILL"), ("read", "Input/output error")])
def test_last_failure_is_reported_with_its_cause(host, programs, library, kind, cause):
    """The program runs from an unlinked file, which would count as JIT code if it were not ELF."""
    options = quote(*get_breakpoint_options(programs["paths"]))
    recorded = host.record_with_script(f"""
        {make_faulty_profiler(library, programs["paths"], kind, RETRY_COUNT + 1)}
        cp {programs["paths"]} $work/app
        exec 3< $work/app
        rm $work/app
        $record {options} -- sh -c '/proc/self/fd/3; sleep 2; /proc/self/fd/3'
    """)
    binary = recorded.get_binary("app")
    assert binary["samples"] == recorded.sample_count > 0 and cause in binary["problem"]


def test_file_is_read_again_long_after_last_retry(host, programs, library):
    recorded = host.record_with_script(f"""
        {make_faulty_profiler(library, programs["spin"], "kill", RETRY_COUNT + 1)}
        {programs["spin"]} 100000 & app=$! background_pids=$!
        start --pid $app -F 999 --checkpoint 0.1
        wait_for_samples 1 '[spin]'
        while printf 1 >> $work/shift; do sleep 1; done & background_pids="$app $!"
        wait_for_samples 1 work
        kill $!
        finish
    """)
    assert recorded.count_through("[spin]") > 0 and recorded.count_through("work") > 0
