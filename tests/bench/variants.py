"""The ways of building a program that the PGO benchmark compares, and the training that each needs."""
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Optional, Protocol, Sequence, Union

import perf_baseline
from cache import compute_digest, get_cached
from programs import ENVIRONMENT, TRAINING, Program
from support import PROFILER, read_summary, record, run


@dataclass(frozen=True)
class Settings:
    event: str
    recordings: Optional[str]  # names recordings that outlive changes to the profiler


@dataclass(frozen=True)
class Profile:
    flags: tuple[str, ...]  # with which the compiler uses it
    samples: Optional[int] = None


class Source(Protocol):
    def profile(self, program: Program, settings: Settings, repeat: int) -> Profile:
        """Each value of `repeat` stands for an independent profile."""


@dataclass(frozen=True)
class Sampling:
    frequency: int
    seconds: float
    workload: str = TRAINING

    def make_command(self, program: Program, binary: Path) -> list[str]:
        return program.make_command(binary, self.workload, program.calibrate_size(self.workload, self.seconds))

    def get_cache_key(self, program: Program, binary: Path) -> str:
        return compute_digest(self, binary, program.get_workload_key(self.workload, 1))


FEW_SAMPLES = Sampling(1999, 5)
MANY_SAMPLES = Sampling(9973, 10)
INSTRUMENTED_SIZE = 10
BOLT_FLAGS = ("-strict", "-reorder-blocks=ext-tsp", "-reorder-functions=cdsort", "-split-functions", "-split-all-cold")


class Instrumented:
    def profile(self, program: Program, settings: Settings, repeat: int) -> Profile:
        binary, size = program.build("-fprofile-generate"), INSTRUMENTED_SIZE

        def train(directory: Path) -> None:
            program.toolchain.train(program.make_command(binary, TRAINING, size), ENVIRONMENT, directory)

        key = compute_digest(binary, program.get_workload_key(TRAINING, size))
        directory = get_cached(f"instrumented/{program.name}-{key}", train)
        return Profile((f"-fprofile-use={directory}/profile",))


@dataclass(frozen=True)
class Perf:
    sampling: Sampling

    def profile(self, program: Program, settings: Settings, repeat: int) -> Profile:
        def train(directory: Path) -> None:
            data = directory / "perf.data"
            run(*perf_baseline.make_record_command(data, settings.event, self.sampling.frequency), "--",
                *self.sampling.make_command(program, program.build()), env=ENVIRONMENT)
            conversion = perf_baseline.convert(data, program.build(), directory / "profile",
                                               program.toolchain.c.replace("clang", "llvm-profgen"))
            (directory / "samples").write_text(str(conversion.samples))

        key = compute_digest(self.sampling.get_cache_key(program, program.build()), settings.event, repeat)
        directory = get_cached(f"perf/{program.name}-{key}", train)
        return Profile((f"-fprofile-sample-use={directory}/profile", *perf_baseline.COMPILER_FLAGS),
                       int((directory / "samples").read_text()))


def export(program: Program, recording: Path, kind: str, *options: object, profiler: Path = PROFILER) -> Path:
    with tempfile.TemporaryDirectory() as scratch:
        exported = Path(scratch) / "profile"
        run(profiler, "export", recording, "--format", kind, "--binary", program.name, *options, "-o", exported)
        return get_cached(f"profiles/{program.name}-{compute_digest(exported)}", lambda directory:
                          (directory / "profile").write_bytes(exported.read_bytes())) / "profile"


def count_samples(program: Program, recording: Path) -> int:
    return sum(row["samples"] for row in read_summary(recording)["binaries"] if row["name"] == program.name)


@dataclass(frozen=True)
class Recorder:
    sampling: Sampling
    options: tuple[str, ...] = ()
    format: Optional[str] = None  # the default is the toolchain's

    def record_cached(self, program: Program, binary: Path, settings: Settings, repeat: int) -> Path:
        def train(directory: Path) -> None:
            record(directory / "output", "--event", settings.event, "--frequency", self.sampling.frequency,
                   *self.options, "--", *self.sampling.make_command(program, binary), env=ENVIRONMENT)

        key = compute_digest(self.sampling.get_cache_key(program, binary), self.options, settings.event, repeat,
                             settings.recordings or PROFILER)
        return get_cached(f"recordings/{program.name}-{key}", train) / "output"

    def profile(self, program: Program, settings: Settings, repeat: int) -> Profile:
        recording = self.record_cached(program, program.build(), settings, repeat)
        profile = export(program, recording, self.format or program.toolchain.format)
        return Profile((f"{program.toolchain.sample_flag}{profile}",), count_samples(program, recording))

    def get_bolt_profile(self, program: Program, binary: Path, settings: Settings,
                         repeat: int) -> tuple[Path, Optional[int]]:
        recording = self.record_cached(program, binary, settings, repeat)
        return export(program, recording, "bolt"), count_samples(program, recording)


@dataclass(frozen=True)
class LiveRecorder(Recorder):
    """Attaches to the running program with a live target's defaults. Several profilers share one run."""
    PROFILER_COUNT = 3

    def record_cached(self, program: Program, binary: Path, settings: Settings, repeat: int) -> Path:
        def train(directory: Path) -> None:
            command = self.sampling.make_command(program, binary)
            with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL,
                                  env=ENVIRONMENT) as target, ThreadPoolExecutor(self.PROFILER_COUNT) as pool:
                list(pool.map(lambda index: record(directory / str(index), "--pid", target.pid, timeout=3600),
                              range(self.PROFILER_COUNT)))

        run_index, index = divmod(repeat, self.PROFILER_COUNT)
        key = compute_digest(self.sampling.get_cache_key(program, binary), run_index, settings.recordings or PROFILER)
        return get_cached(f"recordings/{program.name}-{key}", train) / str(index)


class BoltInstrumentation:
    def get_bolt_profile(self, program: Program, binary: Path, settings: Settings,
                         repeat: int) -> tuple[Path, Optional[int]]:
        def train(directory: Path) -> None:
            run("llvm-bolt-22", binary, "-instrument", f"-instrumentation-file={directory}/profile", "-o",
                directory / program.name, timeout=1800)
            program.output(directory / program.name, TRAINING, INSTRUMENTED_SIZE)

        key = compute_digest(binary, program.get_workload_key(TRAINING, INSTRUMENTED_SIZE))
        return get_cached(f"instrumented/{program.name}-{key}", train) / "profile", None


@dataclass(frozen=True)
class ProfileFile:
    pattern: str  # a path, in which {program} stands for the program's name

    def profile(self, program: Program, settings: Settings, repeat: int) -> Profile:
        path = Path(self.pattern.replace("{program}", program.name)).resolve()
        if not path.is_file():
            raise SystemExit(f"{path} is neither a profile nor the name of a variant")
        return Profile((f"{program.toolchain.sample_flag}{path}",))


class NoProfile:
    def profile(self, program: Program, settings: Settings, repeat: int) -> Profile:
        return Profile(())


def apply_bolt(program: Program, binary: Path, profile: Path) -> Path:
    def rewrite(directory: Path) -> None:
        (directory / "log").write_text(
            run("llvm-bolt-22", binary, f"-data={profile}", *BOLT_FLAGS, "-o", directory / program.name).stdout)

    return get_cached(f"builds/{program.name}-{compute_digest(binary, profile, BOLT_FLAGS)}", rewrite) / program.name


@dataclass(frozen=True)
class Variant:
    name: str
    source: Source
    flags: tuple[str, ...] = ()
    repeated: bool = False      # whether the most sensitive program gets several independent profiles
    sensitive_only: bool = False
    bolt: Union[Recorder, BoltInstrumentation, None] = None  # how the build is profiled again, for BOLT to rewrite it
    common_flags: tuple[str, ...] = ()  # of both the profiled and the optimized build

    def build(self, program: Program, settings: Settings, repeat: int,
              link: Sequence[str] = ()) -> tuple[Path, Profile]:
        program = program.add_flags(*self.common_flags)
        profile = self.source.profile(program, settings, repeat)
        profile = replace(profile, flags=profile.flags + self.flags)
        binary = program.build(*profile.flags, link=link)
        if not self.bolt:
            return binary, profile
        bolt_profile, samples = self.bolt.get_bolt_profile(program, binary, settings, repeat)
        return apply_bolt(program, binary, bolt_profile), replace(profile, samples=samples)

    def derive(self, name: str, flags: tuple[str, ...]) -> "Variant":
        return replace(self, name=name, flags=self.flags + flags)


INSTRUMENTED = "instrumented"
VARIANTS = {variant.name: variant for variant in (
    Variant(INSTRUMENTED, Instrumented()),
    Variant("perf", Perf(FEW_SAMPLES), repeated=True),
    Variant("ours-no-trace", Recorder(FEW_SAMPLES, ("--trace", "0")), repeated=True),
    Variant("ours", Recorder(FEW_SAMPLES), repeated=True),
    Variant("ours-trace-16", Recorder(FEW_SAMPLES, ("--trace", "16")), repeated=True),
    Variant("perf-100k", Perf(MANY_SAMPLES), sensitive_only=True),
    Variant("ours-100k", Recorder(MANY_SAMPLES), sensitive_only=True),
    Variant("bolt", NoProfile(), repeated=True, sensitive_only=True, bolt=Recorder(FEW_SAMPLES)),
    Variant("bolt-no-trace", NoProfile(), sensitive_only=True, bolt=Recorder(FEW_SAMPLES, ("--trace", "0"))),
    Variant("ours-then-bolt", Recorder(FEW_SAMPLES), repeated=True, sensitive_only=True, bolt=Recorder(FEW_SAMPLES)),
)}
GCC_VARIANTS = [INSTRUMENTED, "ours"]
