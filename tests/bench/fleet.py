"""Times one profile from a week of hourly recordings in a bucket, and from their daily roll-ups. The S3 server runs on
the same machine. Each object is one of a few real recordings of SQLite, with its own times and run ID."""
import argparse
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from programs import ENVIRONMENT, PROGRAMS, TRAINING
from resource_usage import measure_wall_time_and_peak
from results import RESULTS, print_table, write_json
from s3_server import Bucket, S3Server, make_key
from stored_recordings import RecordingCopier
from support import PROFILER, read_summary, record

HOUR = 3600 * 10**9
MARCH_1 = 1740787200 * 10**9
DAY_COUNT = 7
SAMPLES_PER_HOUR = 60 * 3600  # The target: those of one busy CPU, at the default rate.


def record_originals(directory, binary, count, seconds):
    program = PROGRAMS["sqlite"]
    command = program.make_command(binary, TRAINING, program.calibrate_size(TRAINING, seconds))
    for number in range(count):
        record(directory / str(number), "-e", "cpu-clock", "-F", round(SAMPLES_PER_HOUR / seconds), "--label",
               "service_name=shop", "--", *command, env=ENVIRONMENT)
    return [directory / str(number) for number in range(count)]


def fill_bucket(bucket, originals, host_count, directory):
    """Unless `directory` is None, also writes each object there as an interval. Returns the size of all objects."""
    copiers = list(map(RecordingCopier, originals))

    def add_host(host):
        size = 0
        for hour in range(24 * DAY_COUNT):
            copier, start = copiers[(host + hour) % len(copiers)], MARCH_1 + hour * HOUR + host
            head = {"run_id": host, "chunk": hour, "start": start, "duration": HOUR}
            content = copier.encode(**head)
            bucket.put(make_key(start, HOUR, host, hour, hour + 1), content)
            size += len(content)
            if directory:
                copier.write(directory / f"host{host}/profile-202503{1 + hour // 24:02}-{hour % 24:02}0000.000", **head)
        return size

    with ThreadPoolExecutor(8) as pool:
        return sum(pool.map(add_host, range(host_count)))


def measure(server, *commands):
    def get_server_seconds():
        fields = Path(f"/proc/{server.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    environment = [f"{name}={value}" for name, value in server.make_environment().items()]
    before, server_before = os.times(), get_server_seconds()
    runs = [measure_wall_time_and_peak(["env", "-i", *environment, PROFILER, *command], 1) for command in commands]
    figures = {"seconds": round(sum(seconds for seconds, _ in runs), 1),
               "cpu_seconds": round(sum(os.times()[2:4]) - sum(before[2:4]), 1),
               "server_cpu_seconds": round(get_server_seconds() - server_before, 1),
               "megabytes": round(max(megabytes for _, megabytes in runs))}
    print(commands[0][0], figures, flush=True)
    return figures


def measure_all(server, bucket, binary, directory):
    def export(name, *inputs):
        return measure(server, ["export", *inputs, "--label", "service_name=shop", "--binary", binary.name, "--format",
                                "llvm", "-o", directory / f"{name}.prof"])

    figures = {"Hourly objects": export("objects", bucket.url)}
    hosts = list(directory.glob("host*"))
    if hosts:
        figures["The same as local directories"] = export("local", *hosts)
    rollups = f"{bucket.url}-days"
    days = [f"2025-03-0{day + 1}Z" for day in range(DAY_COUNT)]
    figures["Writing the daily roll-ups"] = measure(
        server, *(["merge", bucket.url, "--since", day, "--until", day, "-o", rollups] for day in days))
    figures["Daily roll-ups in a prefix of their own"] = export("apart", rollups)
    apart = Bucket(server, f"{bucket.prefix[:-1]}-days")
    for key in apart.list_keys():
        bucket.put(key, apart.get(key))
    figures["Daily roll-ups beside the hourly objects"] = export("beside", bucket.url)
    assert len({path.read_bytes() for path in directory.glob("*.prof")}) == 1, "the profiles differ"
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hosts", type=int, default=100)
    parser.add_argument("--distinct", type=int, default=3, help="real recordings to make")
    parser.add_argument("--seconds", type=float, default=6, help="the approximate length of each")
    parser.add_argument("--recordings", type=Path, nargs="+", help="use these, of the same program and label")
    parser.add_argument("--skip-local", action="store_true")
    options = parser.parse_args()
    binary = PROGRAMS["sqlite"].build()
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        originals = options.recordings or record_originals(directory, binary, options.distinct, options.seconds)
        server = S3Server(directory)
        try:
            bucket = Bucket(server, "fleet")
            size = fill_bucket(bucket, originals, options.hosts, None if options.skip_local else directory)
            figures = measure_all(server, bucket, binary, directory)
        finally:
            server.stop()
        sample_count = read_summary(originals[0])["samples"]["counted"]
    print_table(f"{options.hosts * 24 * DAY_COUNT:,} recordings of {sample_count:,} samples, {size / 1e6:,.0f} MB in "
                "all. Every profile has the same bytes", ["From", "Seconds", "CPU seconds", "Server's", "MB"],
                [[name, *row.values()] for name, row in figures.items()])
    write_json(RESULTS / "fleet.json", figures)


if __name__ == "__main__":
    main()
