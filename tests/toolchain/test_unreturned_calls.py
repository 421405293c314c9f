"""Code after a call that never returned gets the count 0, and code after one that did return does not."""
import pytest

from support import build, record
from synthetic_recordings import export_llvm_profile, list_instructions, make_recording, make_sample, parse_profile


@pytest.fixture(scope="module")
def binary(tmp_path_factory):
    return build("endless_call.c", tmp_path_factory.mktemp("endless") / "app")


def get_count_after_spin(profile_text):
    profile = parse_profile(profile_text)
    assert profile["serve", "2"] > 0
    return profile["serve", ("3", "after_spin"), "2"]


def list_calls(binary, caller):
    """The last byte of each call instruction, as in a stack."""
    return [address + size - 1 for function, address, size, text in list_instructions(binary)
            if function == caller and text.startswith("call")]


def export_with_stacks(binary, directory, main_calls, count=100, extra_samples=()):
    """Samples in the loop of `spin`, below each of `main_calls`."""
    loop_address = next(address for function, address, _, text in list_instructions(binary)
                        if function == "spin" and "<sink>" in text)
    stacks = [make_sample((0, call), (0, list_calls(binary, "serve")[0]), (0, loop_address), count=count)
              for call in main_calls]
    return export_llvm_profile(make_recording(directory, binary, *stacks, *extra_samples)).stdout


@pytest.mark.root
@pytest.mark.parametrize("options", [[], ["-g"], ["--trace", "0"]], ids=["default", "stacks", "no-traces"])
def test_live_recording_gives_zero_after_call_that_exits(binary, tmp_path, options):
    record(tmp_path / "out", "-e", "cpu-clock", *options, "--", binary)
    assert get_count_after_spin((tmp_path / "out" / "app.prof").read_text()) == 0


def test_every_stack_frame_gets_zero_after_its_call(binary, tmp_path):
    text = export_with_stacks(binary, tmp_path, list_calls(binary, "main")[-1:])
    assert get_count_after_spin(text) == 0 and parse_profile(text)["main", "8"] == 0


def test_later_call_proves_that_earlier_call_returned(binary, tmp_path):
    assert get_count_after_spin(export_with_stacks(binary, tmp_path, list_calls(binary, "main"))) > 0


@pytest.mark.parametrize("function", ["spin", "serve", "main"])
def test_sample_on_return_path_proves_return(binary, tmp_path, function):
    return_address = next(address for name, address, _, text in list_instructions(binary)
                          if name == function and text.startswith("ret"))
    text = export_with_stacks(binary, tmp_path, list_calls(binary, "main")[-1:],
                              extra_samples=[make_sample((0, return_address))])
    assert get_count_after_spin(text) > 0


def test_few_samples_infer_no_zero_count(binary, tmp_path):
    assert get_count_after_spin(export_with_stacks(binary, tmp_path, list_calls(binary, "main")[-1:], count=5)) > 0
