"""The count of a line is that of its source block, wherever the optimizer put its instructions. Inline instances are
repeated only if their count earns it."""
import re

import pytest

from inference import make_exact_recording
from llvm_ir import compile_with_profile
from support import PROFILING_FLAGS, PROGRAMS, build
from synthetic_recordings import export_llvm_profile, parse_profile

CLANGS = ["clang-19", "clang-22"]


def export_exact_profile(binary, directory):
    return export_llvm_profile(make_exact_recording(binary, directory, r"^(main|[a-z]+_[a-z]+)$", rate=10)).stdout


@pytest.fixture(scope="module", params=CLANGS)
def get_executions(request, tmp_path_factory):
    """Returns how often the line with a marker ran in each call of its function."""
    directory = tmp_path_factory.mktemp("moved")
    binary = build("moved_code.c", directory / "app", *PROFILING_FLAGS, compiler=request.param)
    profile = parse_profile(export_exact_profile(binary, directory))
    lines = (PROGRAMS / "moved_code.c").read_text().splitlines()

    def get(function, marker):
        first, marked = (next(index for index, line in enumerate(lines) if text in line)
                         for text in (f" {function}(", marker))
        return max(count for key, count in profile.items() if key[0] == function and len(key) == 2
                   and key[1].split(".")[0] == str(marked - first)) / profile[function, "head"]

    return get


def test_cold_call_is_cold_despite_hoisted_argument(get_executions):
    assert get_executions("push_values", "COLD CALL") < 0.01


def test_copies_of_loop_condition_are_added(get_executions):
    assert get_executions("visit_items", "LOOP CONDITION") == pytest.approx(
        1 + get_executions("visit_items", "LOOP BODY"), rel=0.02)


def test_branches_of_one_switch_are_not_added(get_executions):
    assert get_executions("classify_value", "SWITCH") == pytest.approx(1, rel=0.02)


def test_consecutive_branches_of_one_line_are_not_added(get_executions):
    assert get_executions("divide_value", "DIVISIONS") == pytest.approx(1, rel=0.02)


INLINED_TWICE = """volatile unsigned sink;
__attribute__((noinline)) void log_value(void) { sink++; }
static inline __attribute__((always_inline)) void small_step(void) { sink ^= 1; }
static inline INLINE void large_step(unsigned value)
{
""" + "".join(f"    sink += value >> {shift};\n" for shift in range(12)) + """}
__attribute__((noinline)) void run_step(unsigned value)
{
    large_step(value);
    if (value == 77) {
        log_value();
        large_step(sink);
        small_step();
    }
}
int main(int argc, char **argv)
{
    for (unsigned i = 0; i < 20000; i++)
        run_step(i * argc);
}
"""


def test_large_instance_is_repeated_only_where_it_is_hot(tmp_path):
    source = tmp_path / "steps.c"
    source.write_text(INLINED_TWICE)
    binary = build(source, tmp_path / "app", *PROFILING_FLAGS, "-DINLINE=__attribute__((always_inline))",
                   compiler="clang-22")
    text = export_exact_profile(binary, tmp_path)
    profile = parse_profile(text)
    assert {key[1] for key in profile if key[0] == "run_step" and len(key) > 2 and isinstance(key[1], tuple)} == {
        ("2", "large_step"), ("6", "small_step")}
    assert profile["run_step", "5", "large_step"] == profile["run_step", "5"] == profile["large_step", "head"] > 0
    (tmp_path / "app.prof").write_text(text)
    module = compile_with_profile("clang-22", source, tmp_path / "app.prof", "-DINLINE=").stdout
    assert len(re.findall(r"call [^\n]*@large_step", module)) == 1


def test_instance_that_starts_with_inlined_call_has_its_entry_count(tmp_path):
    source = tmp_path / "steps.c"
    source.write_text(INLINED_TWICE.replace("    large_step(value);", "    forward_step(value);").replace(
        "__attribute__((noinline)) void run_step",
        "static inline INLINE void forward_step(unsigned value) { large_step(value); }\n"
        "__attribute__((noinline)) void run_step"))
    binary = build(source, tmp_path / "app", *PROFILING_FLAGS, "-DINLINE=__attribute__((always_inline))",
                   compiler="clang-22")
    profile = parse_profile(export_exact_profile(binary, tmp_path))
    assert ("forward_step", "head") not in profile
    assert any(key[:3] == ("run_step", ("2", "forward_step"), ("0", "large_step")) for key in profile)


def export_steps(tmp_path, run_step, *flags):
    """Returns the profile of INLINED_TWICE with the body `run_step`, and with a second large function."""
    source = tmp_path / "steps.c"
    large_step = re.search(r"static inline INLINE.*?\n}\n", INLINED_TWICE, re.S)[0]
    source.write_text(re.sub(r"    large_step\(value\);.*?\n}", run_step + "\n}", INLINED_TWICE, flags=re.S).replace(
        large_step, large_step + large_step.replace("large_step", "other_step").replace("+=", "^=")))
    binary = build(source, tmp_path / "app", *flags, "-DINLINE=__attribute__((always_inline))", compiler="clang-22")
    return parse_profile(export_exact_profile(binary, tmp_path))


def test_site_with_hot_and_offlined_instance_keeps_both_counts(tmp_path):
    """Without discriminators, these look like the two targets of a promoted indirect call."""
    profile = export_steps(tmp_path, "    if (value % 1000) other_step(value); else large_step(value);", "-O2", "-g")
    assert profile["run_step", "2", "large_step"] == pytest.approx(profile["run_step", "head"] / 1000, rel=0.1)
    assert profile["run_step", "2"] == pytest.approx(profile["run_step", "head"], rel=0.02)


def test_offlined_calls_on_one_line_are_not_added(tmp_path):
    profile = export_steps(tmp_path, """    small_step();
    if (value % 1000 == 0) {
        log_value(); other_step(value); large_step(value);
    }""", "-O2", "-g")
    assert profile["run_step", "4"] == profile["run_step", "4", "large_step"] == profile["run_step", "4", "other_step"]
