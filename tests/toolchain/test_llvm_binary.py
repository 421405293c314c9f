"""Binary and flow-sensitive LLVM profiles: against llvm-profdata, and by what clang does with them."""
import json
import os
import re
import shutil
from types import SimpleNamespace

import pytest

from inference import make_exact_recording
from llvm_ir import get_likely_arm_probability
from support import PROFILER, PROFILING_FLAGS, PROGRAMS, build, merge, read_build_id, read_summary, run
from synthetic_recordings import (export, export_llvm_profile, list_addresses, make_recording, make_sample,
                                  make_samples_in, parse_profile)

SOURCE = "unrolled_branch.c"
FLOW_SENSITIVE_FLAGS = ["-mllvm", "-enable-fs-discriminator", "-mllvm", "-improved-fs-discriminator"]
EXECUTED = ("main", "scan", "on_set", "on_clear")


def export_binary_profile(directory, path, *arguments):
    export(directory, "llvm-binary", "-o", path, *arguments)
    return path


def show_profile(profile, *options):
    return run("llvm-profdata-19", "show", "--sample", *options, profile).stdout


def convert_to_text(profile, *options):
    return parse_profile(run("llvm-profdata-19", "merge", "--sample", "--text", *options, profile, "-o", "-").stdout)


def read_symbol_list(profile):
    # llvm-profdata crashes on --show-prof-sym-list if there is none.
    if re.search(r"SymbolList.* Size: 0,", show_profile(profile, "--show-sec-info-only")):
        return set()
    return set(show_profile(profile, "--show-prof-sym-list").partition("symbol list ========\n")[2].split())


def is_flow_sensitive(profile):
    return "fs-discriminator" in show_profile(profile, "--show-sec-info-only")


def compile_to_assembly(compiler, profile, *flags, source=SOURCE):
    result = run(compiler, *PROFILING_FLAGS, f"-fprofile-sample-use={profile}", *flags, "-S", "-o", "-",
                 PROGRAMS / source)
    assert not result.stderr
    return result.stdout


def list_cold_functions(compiler, profile, *flags):
    assembly = compile_to_assembly(compiler, profile, "-ffunction-sections", *flags)
    return set(re.findall(r"\.section\s+\.text\.unlikely\.(\w+)", assembly))


def check_profile(binary, profile):
    return json.loads(run(PROFILER, "check", binary, "--profile", profile, "--json", status=None).stdout)


def list_discriminator_findings(binary, profile):
    return [finding["message"] for finding in check_profile(binary, profile)["findings"]
            if finding["topic"] == "discriminators"]


@pytest.fixture(name="plain", scope="module")
def build_plain(tmp_path_factory):
    directory = tmp_path_factory.mktemp("plain")
    binary = build(SOURCE, directory / "app", compiler="clang-19")
    return SimpleNamespace(binary=binary,
                           recording=make_recording(directory / "out", binary, *make_samples_in(binary, *EXECUTED)))


@pytest.fixture(name="flow_sensitive", scope="module", params=["clang-19", "clang-22"])
def build_flow_sensitive(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp("flow_sensitive")
    binary = build(SOURCE, directory / "app", *PROFILING_FLAGS, *FLOW_SENSITIVE_FLAGS, compiler=request.param)
    recording = make_exact_recording(binary, directory, "|".join(EXECUTED), 1000)
    export(recording, "llvm")
    return SimpleNamespace(compiler=request.param, binary=binary, recording=recording, text=recording / "app.prof",
                           profile=recording / "app.profdata")


@pytest.mark.parametrize("compiler", ["clang-19", "clang-22"])
def test_binary_and_text_profiles_give_identical_code(tmp_path, compiler):
    flags = ["-funique-internal-linkage-names"]
    binary = build("inline_levels.c", tmp_path / "app", *PROFILING_FLAGS, *flags, PROGRAMS / "inline_classes.cc",
                   "-fno-exceptions", compiler=compiler)
    samples = [make_sample((0, address), count=address % 97 + 1) for address in list_addresses(binary, "outer", "main")]
    directory = make_recording(tmp_path / "out", binary, *samples)
    for name in ("llvm", "llvm-binary"):
        export(directory, name)
    text, profile = directory / "app.prof", directory / "app.profdata"
    assert export_binary_profile(directory, tmp_path / "again").read_bytes() == profile.read_bytes()
    assert convert_to_text(profile) == parse_profile(text.read_text()) and not is_flow_sensitive(profile)
    assert show_profile(profile, "--detailed-summary") == show_profile(text, "--detailed-summary")
    flags += ["-mllvm", "-profile-accurate-for-symsinlist=false"]
    assert (compile_to_assembly(compiler, profile, *flags, source="inline_levels.c") ==
            compile_to_assembly(compiler, text, *flags, source="inline_levels.c"))
    modules = [compile_to_assembly(compiler, path, *flags, "-emit-llvm", source="inline_levels.c")
               for path in (profile, text)]
    assert modules[0] == modules[1] and "DetailedSummary" in modules[0]


def test_listed_function_without_samples_is_cold(plain, tmp_path):
    profile = export_binary_profile(plain.recording, tmp_path / "app.profdata")
    assert read_symbol_list(profile) >= {*EXECUTED, "add_twice", "unused", "inlined_unused"}
    for compiler in ("clang-19", "clang-22"):
        assert list_cold_functions(compiler, profile, "-DNEW_FUNCTION") == {"unused"}


def test_short_recording_has_no_symbol_list(plain, tmp_path):
    def read_list(sample_count):
        samples = [make_sample((0, list_addresses(plain.binary, function)[0]), count=count)
                   for function, count in (("scan", sample_count), ("on_set", 1), ("on_clear", 1))]
        directory = make_recording(tmp_path / str(sample_count), plain.binary, *samples)
        return read_symbol_list(export_binary_profile(directory, tmp_path / "app.profdata"))

    assert not read_list(250) and "unused" in read_list(350)


def test_function_that_has_only_kernel_samples_is_not_listed(plain, tmp_path):
    kernel_sample = make_sample((0, list_addresses(plain.binary, "unused")[0]), in_kernel=1)
    directory = make_recording(tmp_path / "out", plain.binary, *make_samples_in(plain.binary, "scan"), kernel_sample)
    listed = read_symbol_list(export_binary_profile(directory, tmp_path / "app.profdata"))
    assert listed & {"main", "unused", "inlined_unused"} == {"main"}


def test_new_function_of_target_is_not_listed(plain, tmp_path):
    target = build(SOURCE, tmp_path / "app", *PROFILING_FLAGS, "-DNEW_FUNCTION", compiler="clang-19")
    profile = export_binary_profile(plain.recording, tmp_path / "app.profdata", "--target", target)
    assert list_cold_functions("clang-19", profile, "-DNEW_FUNCTION") == {"unused"}


def test_sampled_function_that_target_lacks_is_not_listed(plain, tmp_path):
    source = tmp_path / SOURCE
    source.write_text((PROGRAMS / SOURCE).read_text().replace("on_clear(i);", "sink = 0;")
                      .replace("__attribute__((noinline)) void on_clear", "static inline void on_clear"))
    target = build(source, tmp_path / "app", compiler="clang-19")
    profile = export_binary_profile(plain.recording, tmp_path / "app.profdata", "--target", target)
    assert read_symbol_list(profile) & {"on_set", "on_clear", "unused"} == {"on_set", "unused"}


def test_copies_add_up_to_text_profile(flow_sensitive):
    counts = convert_to_text(flow_sensitive.profile)
    assert counts["scan", "5"] > 0 == counts["scan", "5.256"] and counts["scan", "7"] == 0 < counts["scan", "7.256"]
    folded = convert_to_text(flow_sensitive.profile, "--fs-discriminator-pass=Base")
    assert folded == parse_profile(flow_sensitive.text.read_text()) and is_flow_sensitive(flow_sensitive.profile)


def test_count_of_line_zero_is_hidden_from_machine_loaders(flow_sensitive):
    def list_line_zero_discriminators(first_pass):
        counts = convert_to_text(flow_sensitive.profile, f"--fs-discriminator-pass={first_pass}")
        return {key[1].partition(".")[2] for key in counts if re.match(r"65\d{3}\b", str(key[1]))}

    assert list_line_zero_discriminators("Base") == {""}
    assert list_line_zero_discriminators("Pass1") == {str(63 << 8)}


def test_machine_loader_sets_probability_of_each_copy(flow_sensitive):
    def read_probabilities(profile):
        machine_code = compile_to_assembly(flow_sensitive.compiler, profile, *FLOW_SENSITIVE_FLAGS, "-mllvm",
                                           "-stop-before=block-placement")
        scan = re.search(r"^name: +scan$.*?^\.\.\.", machine_code, re.M | re.S)[0]
        pairs = re.findall(r"successors: \S+\((\w+)\), \S+\((\w+)\)", scan)
        return [round(max(int(weight, 16) for weight in pair) / 2**31, 2) for pair in pairs]

    assert read_probabilities(flow_sensitive.text) == [0.5, 0.5]
    assert read_probabilities(flow_sensitive.profile) == [1, 1]


def test_function_splitter_moves_unexecuted_copies(flow_sensitive):
    text_code, binary_code = (
        compile_to_assembly(flow_sensitive.compiler, profile, *FLOW_SENSITIVE_FLAGS, "-fsplit-machine-functions")
        for profile in (flow_sensitive.text, flow_sensitive.profile))
    assert "scan.cold" not in text_code
    cold_part = binary_code.split("\nscan.cold:")[1].split(".size\tscan.cold")[0]
    assert sorted(re.findall(r"callq\s+(\w+)", cold_part)) == ["on_clear", "on_set"]


def test_pseudo_probes_keep_checksums_and_copies(tmp_path):
    flags = ["-fpseudo-probe-for-profiling", *FLOW_SENSITIVE_FLAGS]
    binary = build(SOURCE, tmp_path / "app", *PROFILING_FLAGS, *flags, compiler="clang-22")
    directory = make_exact_recording(binary, tmp_path, "|".join(EXECUTED), 1000)
    export(directory, "llvm")
    text, profile = directory / "app.prof", directory / "app.profdata"
    counts = convert_to_text(profile, "--fs-discriminator-pass=Base")
    assert counts == parse_profile(text.read_text()) and ("scan", "!CFGChecksum") in counts
    assert ["scan.cold" in compile_to_assembly("clang-22", path, *flags, "-fsplit-machine-functions")
            for path in (text, profile)] == [False, True]


@pytest.mark.skipif(not shutil.which("rustc"), reason="the optional toolchain Rust is not installed")
def test_rustc_applies_binary_profile(tmp_path):
    def run_rustc(*flags):
        run("rustc", "-O", "-Cdebuginfo=1", "-Zdebug-info-for-profiling", *flags, PROGRAMS / "biased_branch.rs",
            cwd=tmp_path, env={**os.environ, "RUSTC_BOOTSTRAP": "1"})

    run_rustc()
    directory = make_exact_recording(tmp_path / "biased_branch", tmp_path, "biased_branch", 1000)
    run_rustc(f"-Zprofile-sample-use={export_binary_profile(directory, tmp_path / 'profile')}", "--emit=llvm-ir")
    assert get_likely_arm_probability((tmp_path / "biased_branch.ll").read_text()) == pytest.approx(0.9, abs=0.02)


def test_flow_sensitive_build_gets_both_files_by_default(flow_sensitive, plain, tmp_path):
    output = tmp_path / "out"
    message = merge(output, flow_sensitive.recording).stderr
    assert f"{' '.join(FLOW_SENSITIVE_FLAGS)} -fprofile-sample-use={output}/app.profdata\n" in message
    assert (output / "app.profdata").read_bytes() == flow_sensitive.profile.read_bytes()
    row, = read_summary(output)["binaries"]
    assert (row["profile"], row["binary_profile"]) == ("app.prof", "app.profdata")
    assert "use --format llvm-binary" in export_llvm_profile(output).stderr
    merge(output, "--overwrite", plain.recording)
    assert [path.name for path in output.glob("app.*")] == ["app.prof"]


def test_append_renames_only_automatic_binary_profile(flow_sensitive, plain, tmp_path):
    def list_after_append(first, second):
        output = tmp_path / first.recording.parent.name
        merge(output, first.recording)
        export(output, "llvm-binary")
        merge(output, "--append", second.recording)
        return {path.name for path in output.glob("*.profdata")}

    own_file = f"app.{read_build_id(flow_sensitive.binary)[:8]}.profdata"
    assert own_file in list_after_append(flow_sensitive, plain)
    assert list_after_append(plain, flow_sensitive) == {"app.profdata", own_file}


def test_sum_has_copies_of_newest_build(flow_sensitive, plain, tmp_path):
    def export_sum(older, newer):
        copies = [tmp_path / age / "app" for age in ("older", "newer")]
        for time, (copy, binary) in enumerate(zip(copies, (older, newer)), 1):
            copy.parent.mkdir(exist_ok=True)
            copy.write_bytes(binary.read_bytes())
            run("touch", "-d", f"@{time * 10**8}", copy)
        samples = [sample for index, copy in enumerate(copies)
                   for sample in make_samples_in(copy, *EXECUTED, index=index)]
        directory = make_recording(tmp_path / older.parent.name, *copies, *samples)
        export(directory, "llvm")
        return parse_profile((directory / "app.prof").read_text()), directory / "app.profdata"

    text_counts, profile = export_sum(plain.binary, flow_sensitive.binary)
    assert convert_to_text(profile, "--fs-discriminator-pass=Base") == text_counts
    counts = convert_to_text(profile)
    assert counts["scan", "4"] == pytest.approx(counts["scan", "4.256"], rel=0.01)
    assert not export_sum(flow_sensitive.binary, plain.binary)[1].exists()


def test_append_removes_binary_profile_that_sum_no_longer_has(tmp_path):
    def record_build(age, *flags):
        directory = tmp_path / str(age)
        directory.mkdir()
        binary = build(SOURCE, directory / "app", *PROFILING_FLAGS, *flags, compiler="clang-19")
        os.utime(binary, (10**9 - age * 10**8,) * 2)
        return make_recording(directory / "out", binary, *make_samples_in(binary, *EXECUTED))

    output = tmp_path / "out"
    merge(output, record_build(2), record_build(1, *FLOW_SENSITIVE_FLAGS))
    assert read_summary(output)["sums"][0]["binary_profile"] == "app.profdata"
    merge(output, "--append", record_build(0, "-DNEW_FUNCTION"))
    assert (output / "app.prof").exists() and not (output / "app.profdata").exists()


def test_sum_keeps_copies_of_code_that_only_another_binary_ran(flow_sensitive, tmp_path):
    other = build(SOURCE, tmp_path / "other", *PROFILING_FLAGS, *FLOW_SENSITIVE_FLAGS, "-DNEW_FUNCTION",
                  compiler=flow_sensitive.compiler)
    samples = make_samples_in(flow_sensitive.binary, "scan") + make_samples_in(other, "added", index=1)
    directory = make_recording(tmp_path / "out", flow_sensitive.binary, other, *samples)
    counts = convert_to_text(export_binary_profile(directory, tmp_path / "sum", "--binary=app", "--binary=other"))
    assert counts["scan", "4.256"] > 0 and counts["added", "total"] > 0


def test_target_folds_flow_sensitive_discriminators(flow_sensitive, tmp_path):
    arguments = ["--target", flow_sensitive.binary]
    profile = export_binary_profile(flow_sensitive.recording, tmp_path / "app.profdata", *arguments)
    assert not is_flow_sensitive(profile)
    assert convert_to_text(profile) == parse_profile(export_llvm_profile(flow_sensitive.recording, *arguments).stdout)


def test_check_reads_binary_profiles_like_text(plain, tmp_path):
    source = tmp_path / SOURCE
    source.write_text((PROGRAMS / SOURCE).read_text().replace("        if (values", "\n\n        if (values"))
    edited = build(source, tmp_path / "app", compiler="clang-19")
    text = tmp_path / "app.prof"
    export(plain.recording, "llvm", "-o", text)
    expected = check_profile(edited, text)["profile"]
    assert 0 < expected["match_share"] < 90
    profiles = [export_binary_profile(plain.recording, tmp_path / "app.profdata")]
    for options in [], ["--compress-all-sections"]:
        profiles.append(tmp_path / f"converted{len(profiles)}")
        run("llvm-profdata-19", "merge", "--sample", "--extbinary", *options, text, "-o", profiles[-1])
    for profile in profiles:
        actual = check_profile(edited, profile)["profile"]
        assert (actual["format"], actual["match_share"]) == ("llvm-binary", expected["match_share"])
        assert actual["functions"] == expected["functions"]


def test_check_names_cause_of_unreadable_binary_profile(plain, tmp_path):
    def read_error(content):
        (tmp_path / "bad").write_bytes(content)
        return run(PROFILER, "check", plain.binary, "--profile", tmp_path / "bad", status=1).stderr

    def convert_text(text, *options):
        run("llvm-profdata-19", "merge", "--sample", "--extbinary", *options, "-", "-o", tmp_path / "other", input=text)
        return (tmp_path / "other").read_bytes()

    content = export_binary_profile(plain.recording, tmp_path / "app.profdata").read_bytes()
    assert "truncated in its section table" in read_error(content[:100])
    assert f"its {len(content) - 1} bytes cannot hold a section" in read_error(content[:-1])
    assert "has version 104, not 103" in read_error(content[:9] + b"\x68" + content[10:])
    assert "type 5 is corrupt: a number is truncated" in read_error(content[:-1] + b"\x80")
    assert "without --use-md5" in read_error(convert_text("main:1:1\n 1: 1\n", "--use-md5"))
    assert "calling contexts" in read_error(convert_text("[main:1 @ scan]:1:1\n 1: 1\n"))
    nested = "main:1:1\n" + "".join(f"{' ' * depth}1: main:1\n" for depth in range(1, 1003))
    assert "nested more than 1000 deep" in read_error(convert_text(nested))
    repetitive = convert_text(f"{'a' * 1000000}:1:1\n 1: 1\n", "--compress-all-sections")
    assert "100 times the size of the file" in read_error(repetitive)


def test_check_reports_flow_sensitivity_mismatch(flow_sensitive, plain):
    assert check_profile(flow_sensitive.binary, flow_sensitive.profile)["profile"]["match_share"] == 100
    assert not list_discriminator_findings(flow_sensitive.binary, flow_sensitive.profile)
    assert not list_discriminator_findings(plain.binary, flow_sensitive.text)
    message, = list_discriminator_findings(plain.binary, flow_sensitive.profile)
    assert f"add {' '.join(FLOW_SENSITIVE_FLAGS)}" in message
    message, = list_discriminator_findings(flow_sensitive.binary, flow_sensitive.text)
    assert "use the NAME.profdata" in message


def test_thin_lto_needs_flags_in_link(tmp_path):
    def profile_build(name, *link_flags):
        (tmp_path / name).mkdir()
        binary = build(SOURCE, tmp_path / name / "app", *flags, *link_flags, compiler="clang-19")
        recording = make_exact_recording(binary, tmp_path / name, "|".join(EXECUTED), 1000)
        return binary, export(recording, "llvm-binary").stderr, recording / "app.profdata"

    flags = [*PROFILING_FLAGS, *FLOW_SENSITIVE_FLAGS, "-flto=thin", "-fuse-ld=lld"]
    binary, warning, profile = profile_build("without")
    link_flag = re.search(r"the link needs (\S+) too", warning)[1]
    assert link_flag in run(PROFILER, "check", binary).stdout and not is_flow_sensitive(profile)
    binary, warning, profile = profile_build("with", link_flag)
    assert link_flag not in warning + run(PROFILER, "check", binary).stdout
    rebuilt = build(SOURCE, tmp_path / "rebuilt", *flags, link_flag, f"-fprofile-sample-use={profile}",
                    "-fsplit-machine-functions", compiler="clang-19")
    assert "scan.cold" in run("nm", rebuilt).stdout
