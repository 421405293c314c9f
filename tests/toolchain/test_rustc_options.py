"""The rebuild hint spells rustc's options as the release that built the binary does."""
import pytest

from support import PROFILER, build, run
from synthetic_recordings import export_llvm_profile, make_recording, make_samples_in

OPTIONS_BY_VERSION = {
    "1.97.1": ("-Zdebug-info-for-profiling", "-Zprofile-sample-use="),
    "1.98.0": ("-Zdebuginfo-for-profiling", "-Zprofile-sample-use="),
    "1.100.0-nightly": ("-Zdebuginfo-for-profiling", "-Cprofile-sample-use="),
}


@pytest.mark.parametrize("version", OPTIONS_BY_VERSION)
def test_rustc_options_match_version_in_comment_section(tmp_path, version):
    debug_option, profile_option = OPTIONS_BY_VERSION[version]
    source = tmp_path / "app.c"
    source.write_text(f'#ident "rustc version {version} (0123abcde 2026-01-01)"\nint main(void) {{ return 0; }}\n')
    binary = build(source, tmp_path / "app", "-O2", compiler="gcc")
    findings = run(PROFILER, "check", binary, status=1).stdout
    assert debug_option in findings and f"{profile_option}NAME.prof" in findings
    recording = make_recording(tmp_path / "out", binary, *make_samples_in(binary, "main"))
    assert debug_option in export_llvm_profile(recording, status=1).stderr
