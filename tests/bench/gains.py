"""Computes and prints the speed-ups of the PGO benchmark from its times."""
import json
import statistics
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Optional, Sequence

from interleaved_runs import compute_gain, measure
from programs import ALL_PROGRAMS, PROGRAMS, Program
from results import print_table
from variants import INSTRUMENTED

BASELINE = "-O2"
BASELINE_AGAIN = "-O2 again"


@dataclass
class Build:
    variant: str
    binary: str
    flags: Sequence[str] = ()
    samples: Optional[int] = None
    layouts: Sequence[str] = ()  # links of the same objects with other padding; if there are any, they are timed
    times: Sequence[float] = ()  # one for each round


@dataclass(frozen=True)
class Figure:
    """One variant of one program: the median over its independent profiles."""
    percent: float
    error: float
    each: list[float]
    samples: Optional[int]


Figures = dict[str, Figure]  # by variant
Plan = dict[str, list[Build]]  # by program


def read_plan(path: Path, names: Sequence[str]) -> Plan:
    return {name: [Build(**fields) for fields in builds]
            for name, builds in json.loads(path.read_text()).items() if name in names}


def compute_figures(builds: Sequence[Build]) -> Figures:
    """The first two builds are the baseline. Their mean is the reference, their difference the noise."""
    first, second = builds[0].times, builds[1].times
    reference = [statistics.geometric_mean(pair) for pair in zip(first, second)]
    figures = {}
    for variant in dict.fromkeys(build.variant for build in builds[1:]):
        own = [build for build in builds if build.variant == variant]
        gains = [compute_gain(first if variant == BASELINE_AGAIN else reference, build.times) for build in own]
        each = [item.percent for item in gains]
        figures[variant] = Figure(statistics.median(each), max(item.error for item in gains), each,
                                  own[0].samples)
    return figures


def measure_builds(program: Program, builds: Sequence[Build], rounds: int, seconds: float) -> Figures:
    """Also sets the `times` of each build."""
    layouts = [list(map(Path, build.layouts or [build.binary])) for build in builds]
    for build, times in zip(builds, measure(program, layouts, rounds, seconds)):
        build.times = times
    return compute_figures(builds)


def serialize_results(plan: Plan, figures: dict[str, Figures]) -> dict[str, object]:
    return {"gains": {name: {variant: asdict(figure) for variant, figure in figures[name].items()} for name in plan},
            "builds": {name: [asdict(build) for build in builds] for name, builds in plan.items()}}


def compute_mean_gains(programs: Sequence[Figures]) -> dict[str, float]:
    """The geometric mean of each variant that all these programs have, in percent."""
    return {variant: statistics.geometric_mean(100 + figures[variant].percent for figures in programs) - 100
            for variant in programs[0] if all(variant in figures for figures in programs)}


def compute_group_means(figures: dict[str, Figures]) -> dict[str, dict[str, float]]:
    """Over the programs used for tuning, and over all."""
    by_clang = [name for name in figures if name in PROGRAMS]
    groups = [[name for name in by_clang if not PROGRAMS[name].held_out], by_clang]
    return {", ".join(names): compute_mean_gains([figures[name] for name in names]) for names in groups if names[1:]}


def format_share(gains: dict[str, float], variant: str) -> str:
    if variant == BASELINE_AGAIN or gains.get(INSTRUMENTED, 0) <= 0:
        return ""
    return f"{gains[variant] / gains[INSTRUMENTED]:.0%}"


def print_program(name: str, figures: Figures) -> None:
    gains = {variant: figure.percent for variant, figure in figures.items()}
    rows = [[variant, f"{figure.percent:+.1f}%", f"{figure.error:.1f}", format_share(gains, variant),
             " ".join(f"{percent:+.1f}" for percent in figure.each) if figure.each[1:] else "",
             figure.samples or ""] for variant, figure in figures.items()]
    print_table(f"{name}{' (held out from tuning)' * ALL_PROGRAMS[name].held_out}: speed-up over {BASELINE}",
                ["Build", "Gain", "Standard error", "Share of instrumented", "Each profile", "Samples"], rows)


def print_summary(figures: dict[str, Figures]) -> None:
    for names, gains in compute_group_means(figures).items():
        rows = [[variant, f"{percent:+.1f}%", format_share(gains, variant)] for variant, percent in gains.items()]
        print_table(f"Geometric mean of {names}", ["Build", "Gain", "Share of instrumented"], rows)
    slower = [f"{name} ({variant})" for name in figures for variant, figure in figures[name].items()
              if figure.percent < -max(2 * figure.error, abs(figures[name][BASELINE_AGAIN].percent))]
    print(f"\nSlower than {BASELINE} beyond noise: {', '.join(slower) or 'none'}")
