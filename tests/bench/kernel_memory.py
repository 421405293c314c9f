"""The profiler's kernel memory in QEMU guests with 2 to 32 CPUs, extrapolated to a large host.

The total sample rate sizes the maps, so each guest is given that of the large host. What remains grows linearly with
the CPUs. The figure is the loss of free pages, less the pages of user memory, so it includes perf events and slabs.
"""
import argparse
import statistics
import tempfile
from pathlib import Path

import runners
from results import RESULTS, print_table, write_json
from runners import KERNELS, Guest

MAX_DEFAULT_FREQUENCY = 76  # What the default budget allows where an interrupt costs almost nothing.
MIN_LINEAR_CPU_COUNT = 8  # Up to this count, each CPU also adds an emulator.
SETTINGS = {"defaults": "", "-g": "-g"}
# /proc/zoneinfo has a `count` of free pages for each CPU's cache. The target is idle, since samples allocate nothing.
SCRIPT = """
count_other_pages() {{
    sleep 1
    echo 1 > /proc/sys/vm/stat_refresh
    awk '$1 ~ /^(count:|nr_free_pages|nr_zone_(in)?active_(anon|file))$/ {{ sum += $2 }}
         END {{ print sum }}' /proc/zoneinfo
}}
mkdir $cgroup
before=$(count_other_pages)
start --cgroup $cgroup -F {frequency} --overhead 100 {options}
echo $((before - $(count_other_pages)))
finish || true
"""
BOOT_TIMEOUT_SECONDS = 600
PAGE_MEGABYTES = 4096 / 1e6


class SizedGuest(Guest):
    def __init__(self, kernel: str, directory: Path, cpu_count: int) -> None:
        self.cpu_count = cpu_count
        super().__init__(kernel, directory, [])

    def get_emulator_command(self) -> list[str]:
        """One thread runs all CPUs, so that they do not spin while they wait for each other."""
        command = super().get_emulator_command()
        command[command.index("-smp") + 1] = str(self.cpu_count)
        command[command.index("-accel") + 1] = "tcg,thread=single"
        return command


def measure_megabytes(kernel: str, cpu_count: int, host_count: int) -> dict[str, float]:
    frequency = MAX_DEFAULT_FREQUENCY * host_count // cpu_count
    with tempfile.TemporaryDirectory() as directory:
        guest = SizedGuest(kernel, Path(directory), cpu_count)
        try:
            assert int(guest.run_shell("nproc").stdout) == cpu_count
            scripts = {name: SCRIPT.format(frequency=frequency, options=options) for name, options in SETTINGS.items()}
            return {name: PAGE_MEGABYTES * int(guest.run_script(script).stdout) for name, script in scripts.items()}
        finally:
            guest.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cpus", type=int, nargs="+", default=[2, 4, 8, 16, 32],
                        help=f"of each guest; at least two need {MIN_LINEAR_CPU_COUNT} or more")
    parser.add_argument("--host-cpus", type=int, default=192)
    parser.add_argument("--kernel", choices=KERNELS, default=max(KERNELS))
    options = parser.parse_args()
    runners.RESPONSE_TIMEOUT_SECONDS = BOOT_TIMEOUT_SECONDS
    host_count = options.host_cpus
    figures = {str(count): measure_megabytes(options.kernel, count, host_count) for count in options.cpus}
    counts = [count for count in options.cpus if count >= MIN_LINEAR_CPU_COUNT]
    fits = {name: statistics.linear_regression(counts, [figures[str(count)][name] for count in counts])
            for name in SETTINGS}
    figures[f"{host_count}, extrapolated"] = {name: fit.intercept + fit.slope * host_count
                                              for name, fit in fits.items()}
    print_table("Kernel memory in MB", ["CPUs", *SETTINGS],
                [[name, *(f"{value:.1f}" for value in row.values())] for name, row in figures.items()])
    write_json(RESULTS / "kernel_memory.json", figures)


if __name__ == "__main__":
    main()
