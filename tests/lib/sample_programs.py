"""The builds of tests/programs that every machine gets."""
from concurrent.futures import ThreadPoolExecutor

from arm64 import CROSS_CLANG, CROSS_GCC
from support import PROFILING_FLAGS, PROGRAMS, build, get_breakpoint_options

COLLIDING_BUILD_ID = "0123456789abcdef"
FIXED = ["-no-pie", "-pthread"]  # Breakpoints need addresses that are known beforehand.
CLANG = [*PROFILING_FLAGS, *FIXED]
GCC = ["-O2", "-g", *FIXED]
LAZY = ["-DLAZY_LIBRARY", "-rdynamic", "-Wl,-z,lazy,-rpath,$ORIGIN,--no-as-needed", "-llazy"]
TRACED = [PROGRAMS / "traced.S", "-fPIC", "-Wl,-z,now"]
WITHOUT_CFI = ["-O2", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables"]
HUGE_PAGE_LAYOUT = ["-Wl,--section-start=.init=0x600000,--section-start=.rodata=0x800000"]

LIBRARIES = {
    "liblazy.so": ("lazy_library.c", "gcc", ["-O2", "-g", "-shared", "-fPIC"]),
    "libfirst.so": ("spin.c", "clang-19", [*PROFILING_FLAGS, "-shared", "-fPIC", "-DWORK=first"]),
    "libsecond.so": ("spin.c", "clang-19", [*PROFILING_FLAGS, "-shared", "-fPIC", "-DWORK=second"]),
}
EXECUTABLES = {
    "paths": ("paths.c", "gcc", GCC),
    "threads": ("threads.c", "gcc", GCC),
    "many_stacks": ("many_stacks.c", "clang-19", CLANG),
    "random_stacks": ("random_stacks.c", "clang-19", PROFILING_FLAGS),
    "frames_gcc": ("frames.c", "gcc", [*GCC, *LAZY]),
    "frames_lld": ("frames.c", "clang-19", [*CLANG, *LAZY, "-fuse-ld=lld"]),
    "frames_static": ("frames.c", "gcc", [*GCC, "-static"]),
    "kernel_entries": ("kernel_entries.c", "clang-19", PROFILING_FLAGS),
    "lifecycle": ("lifecycle.c", "clang-19", [*PROFILING_FLAGS, "-pthread"]),
    "jit_frames": ("jit_frames.c", "gcc", [*GCC, "-fno-omit-frame-pointer"]),
    "moved_text": ("moved_text.c", "clang-19", [*CLANG, *HUGE_PAGE_LAYOUT]),
    "paths_without_cfi": ("paths.c", "gcc", [*FIXED, *WITHOUT_CFI]),
    "traced": ("traced.c", "clang-19", [*CLANG, *TRACED]),
    "spin": ("spin.c", "clang-19", PROFILING_FLAGS),
    "spin_one": ("spin.c", "clang-19", [*PROFILING_FLAGS, "-static", "-DWORK=work_one"]),
    "spin_two": ("spin.c", "clang-19", [*PROFILING_FLAGS, "-static", "-DWORK=work_two"]),
}

ARM64_CLANG = [*CLANG, *CROSS_CLANG]
ARM64_LIBRARIES = {
    "liblazy.so": ("lazy_library.c", CROSS_GCC, ["-O2", "-g", "-shared", "-fPIC", "-mbranch-protection=standard"]),
}
ARM64_EXECUTABLES = {
    "paths": ("paths.c", CROSS_GCC, GCC),
    "threads": ("threads.c", CROSS_GCC, GCC),
    "frames_gcc": ("frames.c", CROSS_GCC, [*GCC, *LAZY, "-fomit-frame-pointer"]),
    "frames_signed": ("frames.c", "clang-19", [*ARM64_CLANG, *LAZY, "-mbranch-protection=standard"]),
    "frames_static": ("frames.c", CROSS_GCC, [*GCC, "-static", "-mbranch-protection=pac-ret+leaf+b-key"]),
    "busy_plain": ("busy_frames.c", "clang-19", [*PROFILING_FLAGS, *CROSS_CLANG, "-fomit-frame-pointer"]),
    "busy_signed": ("busy_frames.c", CROSS_GCC, [*GCC, "-mbranch-protection=standard",
                                                 "-Wl,--section-start=.far=0x40000000"]),
    "jit_frames": ("jit_frames.c", CROSS_GCC, GCC),
    "arm32": ("arm32.c", "clang-19", ["--target=armv7a-linux-gnueabi", "-O1", "-nostdlib", "-static", "-fuse-ld=lld"]),
    "traced": ("traced.c", "clang-19", [*ARM64_CLANG, *TRACED]),
    "library_calls": ("library_calls.c", CROSS_GCC, ["-O2", "-static", "-mbranch-protection=standard"]),
    "biased_branch": ("biased_branch.c", "clang-19", [*PROFILING_FLAGS, *CROSS_CLANG]),
}


class SamplePrograms:
    libraries, executables = LIBRARIES, EXECUTABLES

    def __init__(self, directory):
        self.directory = directory
        directory.mkdir()
        with ThreadPoolExecutor() as pool:
            for recipes in (self.libraries, self.executables):
                list(pool.map(self.build, recipes, recipes.values()))

    def build(self, name, recipe):
        source, compiler, flags = recipe
        build(source, self[name], *flags, f"-L{self.directory}", compiler=compiler)

    def __getitem__(self, name):
        return self.directory / name

    def get_breakpoint_options(self, name, function="leaf"):
        return get_breakpoint_options(self[name], function)


class Arm64Programs(SamplePrograms):
    libraries, executables = ARM64_LIBRARIES, ARM64_EXECUTABLES


def find_stack_through(recorded, name):
    stack, = (stack for stack in recorded.stacks if name in stack)
    return stack


def assert_frames_are_unwound(recorded, dynamic):
    """For a recording of frames.c with a breakpoint on its leaf."""
    assert recorded.summary["stacks"]["complete"] == recorded.sample_count == 9 + dynamic
    for frame in ("huge_frame", "variable_frame", "realigned_frame"):
        assert recorded.count_ending_with("main", frame, "leaf") == 1
    assert recorded.count_ending_with("main", "ends_in_a_call", "call_leaf_and_exit", "leaf") == 1
    assert recorded.count_ending_with("main", *["recursive"] * 600, "leaf") == 1
    assert {"_start", "main", "interrupted"} < set(find_stack_through(recorded, "on_signal"))
    assert {"_start", "main"} < set(find_stack_through(recorded, "compared"))
    assert "main" not in find_stack_through(recorded, "in_thread") + find_stack_through(recorded, "before_main")
    if dynamic:
        assert {"_start", "main"} < set(find_stack_through(recorded, "choose"))


def assert_separate_profiles(directory):
    texts = [path.read_text() for path in directory.glob("app.*.prof")]
    assert sorted(("first:" in text, "second:" in text) for text in texts) == [(False, True), (True, False)]
