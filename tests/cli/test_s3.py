"""s3:// inputs and roll-ups, against a real server. The proxy only injects faults and lists the requests."""
import itertools
import os
import pty
import re
import ssl
import struct
import subprocess
import zlib
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit
from urllib.request import ProxyHandler, build_opener

import pytest

from pyroscope import make_certificate
from s3_server import ACCESS_KEY, REGION, SECRET_KEY, Bucket, make_key
from support import PROFILER, PROFILING_FLAGS, build, export_folded, merge, parse_folded, run
from synthetic_recordings import list_addresses, make_context, make_named_recording, make_recording, make_samples_in

SECOND, HOUR = 10**9, 3600 * 10**9
MARCH_1 = 1740787200 * SECOND


@pytest.fixture
def run_s3(s3_server, s3_proxy):
    """Runs the profiler against the proxy. Keyword arguments change the environment."""
    def run_s3(*arguments, status=0, **variables):
        environment = s3_server.make_environment(**{"AWS_ENDPOINT_URL": s3_proxy.url, **variables})
        result = run(PROFILER, *arguments, status=status, env=environment)
        assert SECRET_KEY not in result.stderr and "Signature=" not in result.stderr
        return result
    return run_s3


@pytest.fixture
def read_hours(run_s3, bucket):
    """The hours of put_hours() that the bucket gives, each of which must count once."""
    def read_hours(*options, **variables):
        result = run_s3("export", bucket.url, "--format", "folded", "-o", "-", *options, **variables)
        read_hours.messages = result.stderr
        stacks = parse_folded(result.stdout)
        assert set(stacks.values()) == {8}
        return sorted(int(name[1:]) for name, in stacks)
    return read_hours


@pytest.fixture
def put_hours(bucket, tmp_path):
    """Returns the keys. Hour N after March 1 is chunk N of one run, with 8 samples of the function hN."""
    def put_hours(*hours, duration=HOUR, target=bucket):
        keys = [make_key(MARCH_1 + hour * HOUR, duration, 7, hour, hour + 1) for hour in hours]
        for hour, key in zip(hours, keys):
            directory = make_named_recording(tmp_path / f"h{hour}", {f"h{hour}": 8}, ("chunks", 7, hour, hour + 1),
                                             ("start", MARCH_1 + hour * HOUR), ("duration", duration))
            target.put(key, (directory / "recording").read_bytes())
        return keys
    return put_hours


def test_bucket_gives_same_bytes_as_local_directories(run_s3, bucket, tmp_path):
    app = build("inline_levels.c", tmp_path / "app", *PROFILING_FLAGS, "-Wl,--build-id")
    outer, hosts = list_addresses(app, "outer"), [tmp_path / f"host{number}" for number in range(3)]
    for (number, host), hour in itertools.product(enumerate(hosts), range(4)):
        host.mkdir(exist_ok=True)
        start = MARCH_1 + hour * HOUR + number
        directory = make_recording(
            host / f"profile-20250301-0{hour}0000.000", app, make_context(period=1000 + 77 * hour),
            *make_samples_in(app, "outer", "main")[number::hour + 1], ("run", 7, outer[number], outer[3 + hour]),
            ("label", "zone", number % 2), ("start", start), ("duration", HOUR), ("chunks", number, hour, hour + 1),
            ("resolve",))
        bucket.put(make_key(start, HOUR, number, hour, hour + 1), (directory / "recording").read_bytes())
    for options in [], ["--since=2025-03-01T01:00Z", "--half-life=100m", "--label=zone=0"]:
        for kind in "llvm", "folded":
            remote, local, both = (run_s3("export", *inputs, *options, "--format", kind, "-o", "-").stdout
                                   for inputs in ([bucket.url], hosts, [hosts[0], bucket.url]))
            assert "outer" in remote and remote == local == both
    assert (run_s3("export", bucket.url, "--label=zone=1", "--format", "llvm", "-o", "-").stdout ==
            run_s3("export", hosts[1], "--format", "llvm", "-o", "-").stdout)
    run_s3("merge", bucket.url, "-o", bucket.url)
    merge(tmp_path / "sum", *hosts)
    rollup, = bucket.list_keys("rollups/")
    assert bucket.get(rollup) == (tmp_path / "sum" / "recording").read_bytes()
    assert "outer" in run_s3("report", bucket.url).stdout


def test_time_range_lists_and_downloads_little(read_hours, put_hours, s3_proxy):
    put_hours(0, 24, 25, 26, 96)
    put_hours(20, duration=10 * HOUR)
    assert read_hours("--since=2025-03-02T01:00Z", "--until=2025-03-02T03:00Z") == [20, 25, 26]
    assert len(s3_proxy.list_downloads()) == 3
    assert all("%2F2025%2F03%2F02%2F010000." in path for _, path in s3_proxy.requests if "?" in path)


def test_listing_follows_pages_and_encodes_keys(run_s3, put_hours, s3_server, s3_proxy):
    bucket = Bucket(s3_server, "a b+c/süd=1&x*%41")
    put_hours(0, 1, 2, 3, 4, target=bucket)

    def shorten_page(request):
        """The page size is signed, so the request is signed again once the server has accepted the original."""
        response = request.fetch()
        if "?" in request.path and response[0] == 200:
            names = {"prefix": "Prefix", "continuation-token": "ContinuationToken", "encoding-type": "EncodingType"}
            query = {names[name]: value for name, value in parse_qsl(urlsplit(request.path).query) if name in names}
            url = s3_server.client.generate_presigned_url(
                "list_objects_v2", {"Bucket": s3_server.bucket, "MaxKeys": 2, **query})
            response = 200, build_opener(ProxyHandler({})).open(url).read()
        request.respond(*response)

    s3_proxy.fault = shorten_page
    stacks = parse_folded(run_s3("export", bucket.url, "--format=folded", "-o-").stdout)
    assert stacks == {(f"h{hour}",): 8 for hour in range(5)}
    assert sum("continuation-token=" in path for _, path in s3_proxy.requests) == 2


def test_rollups_replace_their_recordings(run_s3, read_hours, put_hours, bucket, s3_proxy):
    keys = put_hours(0, 1, 24, 25)
    for day in "2025-03-01Z", "2025-03-02Z", "2025-03-02Z":
        run_s3("merge", bucket.url, "--since", day, "--until", day, "-o", bucket.url)
    assert len(bucket.list_keys("rollups/")) == 2
    late, = put_hours(2)
    s3_proxy.requests.clear()
    assert read_hours() == [0, 1, 2, 24, 25] and "s3://" not in read_hours.messages
    download, = (path for path in s3_proxy.list_downloads() if "/recordings/" in path)
    assert download.endswith(late)
    assert read_hours("--since=2025-03-01T01:00Z", "--until=2025-03-02T01:00Z") == [1, 2, 24]
    run_s3("merge", bucket.url, "-o", bucket.url)
    for key in *keys, late:
        bucket.delete(key)
    assert read_hours() == [0, 1, 2, 24, 25] and read_hours("--since=2025-03-02Z") == [24, 25]


def test_rollups_of_adjacent_days_share_no_recording(run_s3, read_hours, put_hours, bucket):
    keys = put_hours(0, 23, 30, duration=2 * HOUR)
    for day in "2025-03-01Z", "2025-03-02Z":
        run_s3("merge", bucket.url, "--since", day, "--until", day, "-o", bucket.url)
    for key in keys:
        bucket.delete(key)
    assert read_hours() == [0, 23, 30]


def test_append_compares_only_selected_labels_of_rollup(run_s3, bucket, tmp_path):
    zones = [make_named_recording(tmp_path / zone, {zone: 3}, ("label", "zone", zone)) for zone in "abc"]
    run_s3("merge", *zones, "-o", bucket.url)
    for zone in "aab":
        run_s3("merge", bucket.url, f"--label=zone={zone}", "--append", "-o", tmp_path / "total")
    assert export_folded(tmp_path / "total") == {("a",): 3, ("b",): 3}
    run_s3("merge", bucket.url, "--append", "-o", tmp_path / "all")
    mistyped = run_s3("merge", bucket.url, "--label=zone=typo", "--append", "-o", tmp_path / "all", status=1)
    assert "(labels: zone=a, zone=b, zone=c)" in mistyped.stderr


def test_decayed_sum_is_refused_as_rollup(run_s3, put_hours, bucket, tmp_path):
    put_hours(0, 1)
    run_s3("merge", bucket.url, "--half-life=1h", "-o", tmp_path / "decayed")
    assert "merged with --half-life" in run_s3("merge", tmp_path / "decayed", "-o", bucket.url, status=1).stderr
    assert not bucket.list_keys("rollups/")


def test_recordings_replace_corrupt_rollup(run_s3, read_hours, put_hours, bucket):
    put_hours(0, 1)
    run_s3("merge", bucket.url, "-o", bucket.url)
    key, = bucket.list_keys("rollups/")
    for content in bucket.get(key)[:-4] + bytes(4), b"text":
        bucket.put(key, content)
        assert read_hours() == [0, 1] and read_hours.messages.count(f"{bucket.url}/{key} is skipped") == 1


def test_invalid_objects_are_skipped_and_named(read_hours, put_hours, bucket, s3_proxy):
    good, *keys = put_hours(*range(7))
    bomb = zlib.compress(bytes(40 << 20), 1)
    header = struct.pack("<8sIIQQII", b"BPFSPROF", 2, 1, 40 + len(bomb), 0, 40 << 20, len(bomb))
    for key, content in zip(keys, [bucket.get(keys[0])[:50], b"", bucket.get(good), header + bomb]):
        bucket.put(key, content)
    bucket.put("recordings/2025/\x1b[31m", b"text")

    def change_after_listing(request):
        if request.path.endswith(keys[4]):
            bucket.delete(keys[4])
        elif request.path.endswith(keys[5]):
            bucket.put(keys[5], bytes(100000))
        request.forward()

    s3_proxy.fault = change_after_listing
    assert read_hours() == [0]
    for key, cause in zip(keys, ["truncated", "truncated", "another recording than its key", "would decompress",
                                 "NoSuchKey", "larger than expected"]):
        assert re.search(f"{key} is skipped: .*{cause}", read_hours.messages)
    assert "not those of recordings: 1, such as recordings/2025/?[31m" in read_hours.messages


def test_transient_faults_are_retried(run_s3, read_hours, put_hours, bucket, s3_proxy):
    put_hours(*range(4))

    def truncate_response(request):
        status, body, _ = request.fetch()
        request.respond(status, body[:20], {"Content-Length": len(body)})
        request.disconnect()

    faults = itertools.cycle([lambda request: request.respond_with_error(503, "SlowDown"), truncate_response,
                              lambda request: request.respond_with_error(400, "RequestTimeout"),
                              lambda request: request.disconnect()])
    s3_proxy.fault = lambda request: (
        next(faults)(request) if s3_proxy.requests.count((request.command, request.path)) == 1 else request.forward())
    run_s3("merge", bucket.url, "-o", bucket.url)
    assert read_hours() == [0, 1, 2, 3] and len(bucket.list_keys("rollups/")) == 1


def test_failed_download_is_error_rather_than_partial_sum(run_s3, put_hours, bucket, s3_proxy):
    _, key = put_hours(0, 1)
    s3_proxy.fault = lambda request: (request.respond_with_error(500, "InternalError") if request.path.endswith(key)
                                      else request.forward())
    messages = run_s3("merge", bucket.url, "-o", bucket.url, status=1, AWS_MAX_ATTEMPTS=2).stderr
    assert f"cannot download {key}: HTTP status 500, InternalError" in messages and not bucket.list_keys("rollups/")
    assert sum(path.endswith(key) for path in s3_proxy.list_downloads()) == 2


@pytest.mark.parametrize("status, body, expected", [
    (200, "<html>Sign in</html>", "not a ListBucketResult"),
    (200, '<!DOCTYPE a [<!ENTITY b "c">]><ListBucketResult/>', "DOCTYPE"),
    (200, "<ListBucketResult><IsTruncated>true</IsTruncated></ListBucketResult>", "no NextContinuationToken"),
    (200, "<ListBucketResult><IsTruncated>true</IsTruncated><NextContinuationToken>a</NextContinuationToken>"
          "</ListBucketResult>", "repeats a continuation token"),
    (200, "<ListBucketResult><Contents><Key>a</Key><Size>1</Size></Contents></ListBucketResult>", "outside the prefix"),
    (200, "<ListBucketResult><Contents><Key>a</Key><Size>-1</Size></Contents></ListBucketResult>", "a Size"),
    (302, "", "no redirect to another host is followed"),
], ids=range(7))
def test_invalid_listing_is_reported(run_s3, bucket, s3_proxy, status, body, expected):
    s3_proxy.fault = lambda request: request.respond(status, body.encode(), {"Location": f"{s3_proxy.url}/moved"})
    assert expected in run_s3("report", bucket.url, status=1).stderr and ("GET", "/moved") not in s3_proxy.requests


def test_server_corrects_region_and_clock(read_hours, put_hours, s3_proxy, tmp_path):
    put_hours(0)
    library = build("shifted_clock.c", tmp_path / "shifted_clock.so", "-shared", "-fPIC", "-D_GNU_SOURCE")
    assert read_hours(AWS_REGION="us-west-2", LD_PRELOAD=library, CLOCK_SHIFT_SECONDS=-7200) == [0]
    assert s3_proxy.requests[0] == s3_proxy.requests[1] == s3_proxy.requests[2] != s3_proxy.requests[3]
    s3_proxy.fault = lambda request: (
        request.forward() if f"/{REGION}/" in request.headers["Authorization"]
        else request.respond_with_error(301, "PermanentRedirect", {"x-amz-bucket-region": REGION}))
    assert read_hours(AWS_REGION=None) == [0]


def test_settings_come_from_files_of_aws_command_line(read_hours, put_hours, s3_server, s3_proxy, tmp_path):
    put_hours(0)
    session = s3_server.create_client("sts").assume_role()["Credentials"]
    (tmp_path / ".aws").mkdir()
    (tmp_path / ".aws/credentials").write_text(
        f"\ufeff# Keys\r\n[default]\r\naws_access_key_id = {ACCESS_KEY}\r\nAWS_SECRET_ACCESS_KEY={SECRET_KEY} \r\n")
    (tmp_path / ".aws/config").write_text(
        f"[default]\nregion = {REGION}\n[profile  'my work']\naws_access_key_id: {session['AccessKeyId']}\n"
        f"aws_secret_access_key = {session['SecretAccessKey']}\naws_session_token = {session['SessionToken']}\n")
    unset = {"HOME": tmp_path, "AWS_REGION": None, "AWS_ACCESS_KEY_ID": None, "AWS_SECRET_ACCESS_KEY": None}
    assert read_hours(**unset) == [0] and s3_proxy.requests[0] != s3_proxy.requests[1]
    assert read_hours(**unset, AWS_PROFILE="my work") == [0]


@pytest.mark.parametrize("variables, expected", [
    ({"AWS_SECRET_ACCESS_KEY": "wrong"}, "SignatureDoesNotMatch; check AWS_ACCESS_KEY_ID"),
    ({"AWS_SECRET_ACCESS_KEY": None}, "no secret access key"),
    ({"AWS_ACCESS_KEY_ID": None}, "no AWS credentials"),
    ({"AWS_SESSION_TOKEN": "a\r\nb: c"}, "a line break"),
    ({"AWS_PROFILE": "absent"}, "the AWS profile absent is in neither"),
    ({"AWS_REGION": "a/b"}, "is not a name"),
    ({}, "has no recording"),
], ids=range(7))
def test_wrong_setting_is_named(run_s3, bucket, variables, expected):
    assert expected in run_s3("report", bucket.url, status=1, **variables).stderr


def test_wrong_url_or_option_is_named(run_s3, bucket, tmp_path):
    assert "NoSuchBucket" in run_s3("report", "s3://absent", status=1).stderr
    for url in "s3://", "s3://key:hidden@bucket/prefix", "s3://bucket/a/../b", "s3://bucket//a":
        assert "hidden" not in run_s3("report", url, status=2).stderr
    for option in "--half-life=1d", "--append", "--binary=app":
        assert option.split("=")[0] in run_s3("merge", tmp_path, "-o", bucket.url, option, status=2).stderr


def test_certificate_is_verified(run_s3, read_hours, put_hours, bucket, s3_proxy, tmp_path):
    put_hours(0)
    certificate, server_file = make_certificate(tmp_path, "s3")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(server_file)
    s3_proxy.socket = context.wrap_socket(s3_proxy.socket, server_side=True)
    endpoint = s3_proxy.url.replace("http:", "https:")
    assert "AWS_CA_BUNDLE" in run_s3("report", bucket.url, status=1, AWS_ENDPOINT_URL=endpoint).stderr
    assert read_hours(AWS_ENDPOINT_URL=endpoint, AWS_CA_BUNDLE=certificate) == [0]


def test_sandboxed_worker_downloads_and_shows_progress(put_hours, bucket, s3_server, s3_proxy, tmp_path):
    put_hours(0, 1)
    statuses = []

    def inspect_processes(request):
        worker, = Path(f"/proc/{profiler.pid}/task/{profiler.pid}/children").read_text().split()
        statuses.append((Path(f"/proc/{worker}/status").read_text(), Path(f"/proc/{profiler.pid}/maps").read_text()))
        request.forward()

    s3_proxy.fault = inspect_processes
    terminal, stderr = pty.openpty()
    profiler = subprocess.Popen([PROFILER, "merge", bucket.url, "-o", tmp_path / "sum"], stderr=stderr,
                                env=s3_server.make_environment(AWS_ENDPOINT_URL=s3_proxy.url))
    assert profiler.wait() == 0 and len(export_folded(tmp_path / "sum")) == 2
    os.close(stderr)
    with open(terminal, "rb", buffering=0) as output:
        assert b"downloading: 2 of 2 objects" in output.read(4096)
    assert statuses and all(re.search(r"CapEff:\t0+\n.*Seccomp:\t2", status, re.S) and "libcurl" not in maps
                            for status, maps in statuses)
