"""The kernel's LLVM profile, from samples of a small image with the kernel's patched and masked code."""
import re

import pytest

from inference import format_observation, infer_counts, read_cfgs
from kernel_image import FLAGS, SOURCE, TARGETS, TEXT_START, build_kernel_image
from support import read_build_id, run
from synthetic_recordings import export, export_llvm_profile, make_recording, make_sample, parse_profile

SAMPLE_COUNT = 20


@pytest.fixture(scope="module", params=TARGETS)
def image(request, tmp_path_factory):
    return build_kernel_image(tmp_path_factory.mktemp("kernel"), request.param)


@pytest.fixture(scope="module")
def x86_image(tmp_path_factory):
    return build_kernel_image(tmp_path_factory.mktemp("kernel"), "x86_64")


def disassemble_function(image, function):
    """(offset, text) for each instruction."""
    listing = run("llvm-objdump-19", "--no-show-raw-insn", f"--disassemble-symbols={function}", image).stdout
    return [(int(address, 16) - TEXT_START, text) for address, text in re.findall(r"^(\w+):\s+(.*)", listing, re.M)]


def record_samples(directory, image, counts):
    return make_recording(directory, ("kernel", "", read_build_id(image)),
                          *(make_sample((0, offset), count=count) for offset, count in counts.items()))


def export_kernel_profile(recording, image):
    return export_llvm_profile(recording, "--binary", "[kernel]", "--debug-dir", image.parent).stdout


def get_line_share(profile, function, text):
    """The count of the first line of `function` that contains `text`, divided by the function's entry count."""
    lines = SOURCE.read_text().partition(f"void {function}(")[2].splitlines()
    offset = next(index for index, line in enumerate(lines) if text in line)
    counts = [count for key, count in profile.items() if key[0] == function and key[1].split(".")[0] == str(offset)]
    return max(counts) / profile[function, "head"]


def record_critical_section(directory, image):
    """The critical section always runs, and its time is sampled where interrupts are enabled."""
    instructions = disassemble_function(image, "critical_section")
    start, end = (index for index, (_, text) in enumerate(instructions) if re.match(r"callq\s+\*|sti|msr", text))
    counts = {offset: SAMPLE_COUNT for offset, _ in instructions[:start + 1] + instructions[end + 1:]}
    counts[instructions[end + 1][0]] *= 30
    return record_samples(directory, image, counts)


def test_code_with_interrupts_disabled_is_as_hot_as_its_surroundings(tmp_path, image):
    profile = parse_profile(export_kernel_profile(record_critical_section(tmp_path, image), image))
    assert get_line_share(profile, "critical_section", "value + 1") > 0.8
    for callee in "masked_callee", "fifth_callee":
        assert profile[callee, "head"] / profile["critical_section", "head"] == pytest.approx(1, abs=0.2)


def test_enabled_static_branch_takes_the_flow(tmp_path, image):
    instructions = disassemble_function(image, "static_branch")
    site = next(index for index, (_, text) in enumerate(instructions) if text == "nop")
    first_return = next(index for index, (_, text) in enumerate(instructions) if re.match("ret|jmp", text))
    counts = {offset: SAMPLE_COUNT for offset, _ in instructions[:site + 1] + instructions[first_return + 1:]}
    profile = parse_profile(export_kernel_profile(record_samples(tmp_path, image, counts), image))
    assert get_line_share(profile, "static_branch", "value * 7") > 0.9
    assert get_line_share(profile, "static_branch", "value + 1") < 0.1


def test_clang_applies_the_profile(tmp_path, image):
    (tmp_path / "profile").write_text(export_kernel_profile(record_critical_section(tmp_path, image), image))
    code = run("clang-19", *FLAGS, f"-fprofile-sample-use={tmp_path}/profile", "-S", "-emit-llvm", SOURCE, "-o", "-")
    assert re.search(r'"function_entry_count", i64 \d{7}', code.stdout) and "branch_weights" in code.stdout


def test_kernel_gets_a_profile_only_if_selected_and_for_llvm(tmp_path, image):
    recording = record_critical_section(tmp_path, image)
    assert "no binary got a profile" in export_llvm_profile(recording, "--debug-dir", image.parent, status=1).stderr
    assert "only in the formats llvm" in export(recording, "bolt", "--binary", "[kernel]", status=1).stderr


def test_alternatives_of_linux_before_6_3_are_read(tmp_path):
    image = build_kernel_image(tmp_path, "x86_64", "-DOLD_ALTERNATIVES")
    profile = parse_profile(export_kernel_profile(record_critical_section(tmp_path / "out", image), image))
    assert get_line_share(profile, "critical_section", "value + 1") > 0.8


def infer_sampled_function(image, function, get_sample_count):
    """`get_sample_count` maps the text of an instruction to its samples."""
    return infer_counts(image, "time", [format_observation("sample", get_sample_count(text), TEXT_START + offset)
                                        for offset, text in disassemble_function(image, function)])


def test_feature_test_branches_to_both_outcomes(x86_image):
    cfg = next(cfg for cfg in read_cfgs(x86_image) if cfg.name == "feature_test")
    assert sorted((target, kind) for source, target, kind in cfg.edges if source == 1) == [(2, "next"), (3, "taken")]


@pytest.mark.parametrize("function", ["call_fentry", "call_indirect_thunk", "call_trampoline"])
def test_patched_call_does_not_enter_its_link_time_target(x86_image, function):
    assert list(infer_sampled_function(x86_image, function, lambda text: SAMPLE_COUNT).entries) == [function]


def test_samples_of_a_repeated_string_instruction_are_no_executions(x86_image):
    counts = infer_sampled_function(x86_image, "clear_memory", lambda text: 2000 if "rep" in text else SAMPLE_COUNT)
    assert counts.entries["clear_memory"] == pytest.approx(SAMPLE_COUNT, rel=0.1)
