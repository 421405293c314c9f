"""The compiler options that the Makefile chooses."""
from support import ROOT, run


def compile_with_warning(build_directory, *variables):
    header = build_directory / "warning.h"
    header.write_text("#warning from a newer compiler\n")
    return run("make", "-s", f"BUILD={build_directory}", f"CPPFLAGS=-include {header}", *variables,
               build_directory / "user/util/memory.o", cwd=ROOT, env={"PATH": "/usr/bin:/bin"}, status=None)


def test_warnings_are_errors_only_on_request(tmp_path):
    strict = compile_with_warning(tmp_path, "WERROR=-Werror")
    assert strict.returncode != 0 and "error: #warning from a newer compiler" in strict.stderr
    default = compile_with_warning(tmp_path)
    assert default.returncode == 0 and "warning: #warning from a newer compiler" in default.stderr
