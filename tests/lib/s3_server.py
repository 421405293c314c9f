"""A real S3 server on loopback, which verifies signatures, and a proxy in front of it that injects faults."""
import http.client
import os
import socket
import subprocess
import threading
from contextlib import suppress
from datetime import datetime, timezone
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest import SkipTest, mock

from support import BUILD, ROOT, run, wait_until

ACCESS_KEY, SECRET_KEY, REGION = "test-access-key", "test/secret+key", "eu-test-1"
SERVER_DIRECTORY = BUILD / "toolchains" / "minio"
MISSING_SERVER_STATUS = 77
SECOND = 10**9


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def make_key(start, duration, run_id, first=0, end=1):
    """The key of a recording, as docs/formats.md describes it. Times are in nanoseconds."""
    seconds, nanoseconds = divmod(start + duration, SECOND)
    section = "recordings/long" if duration > 7200 * SECOND else "recordings"
    return (f"{section}/{datetime.fromtimestamp(seconds, timezone.utc):%Y/%m/%d/%H%M%S}.{nanoseconds:09}"
            f"-{duration}-{duration}-{run_id:016x}-{first:x}-{end:x}")


class S3Server:
    """MinIO, with its update check, telemetry and console off. `client` is botocore's."""
    bucket = "profiles"

    def __init__(self, directory):
        fetched = run(ROOT / "tests/lib/fetch-s3-server.sh", SERVER_DIRECTORY, status=None)
        if fetched.returncode == MISSING_SERVER_STATUS:
            raise SkipTest(fetched.stderr)
        assert fetched.returncode == 0, fetched.stderr
        self.directory, self.port = directory, find_free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        settings = {"HOME": directory, "MINIO_ROOT_USER": ACCESS_KEY, "MINIO_ROOT_PASSWORD": SECRET_KEY,
                    "MINIO_SITE_REGION": REGION, "MINIO_UPDATE": "off", "MINIO_CALLHOME_ENABLE": "off",
                    "MINIO_BROWSER": "off", "MINIO_SCANNER_SPEED": "slowest"}
        with open(directory / "log", "w") as log:
            self.process = subprocess.Popen(
                ["/usr/bin/setpriv", "--pdeathsig", "KILL", SERVER_DIRECTORY / "bin/minio", "server", "--quiet",
                 "--address", f"127.0.0.1:{self.port}", directory / "data"], env=settings, stdout=log, stderr=log)
        self.client = self.create_client("s3")
        # With this header, the request after an empty upload stalls.
        self.client.meta.events.register("before-sign.s3", lambda request, **_: request.headers.__delitem__("Expect"))
        wait_until(self.is_ready, (directory / "log").read_text)
        self.client.create_bucket(Bucket=self.bucket)

    def is_ready(self):
        assert self.process.poll() is None, (self.directory / "log").read_text()
        with suppress(OSError):
            connection = http.client.HTTPConnection("127.0.0.1", self.port)
            connection.request("GET", "/minio/health/cluster")
            return connection.getresponse().status == 200
        return False

    def create_client(self, service):
        import botocore.config
        import botocore.session
        with mock.patch.dict(os.environ, self.make_environment(AWS_EC2_METADATA_DISABLED="true"), clear=True):
            return botocore.session.Session().create_client(
                service, REGION, endpoint_url=self.url, aws_access_key_id=ACCESS_KEY, aws_secret_access_key=SECRET_KEY,
                config=botocore.config.Config(parameter_validation=False))

    def make_environment(self, **overrides):
        """A whole environment, so that none of the user's AWS settings applies. None removes a variable."""
        variables = {"PATH": os.environ["PATH"], "HOME": self.directory, "AWS_ENDPOINT_URL": self.url,
                     "AWS_REGION": REGION, "AWS_ACCESS_KEY_ID": ACCESS_KEY, "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
                     **overrides}
        return {name: str(value) for name, value in variables.items() if value is not None}

    def stop(self):
        self.process.kill()
        self.process.wait()


class Bucket:
    """One prefix in the server's bucket."""

    def __init__(self, server, prefix):
        self.server, self.prefix, self.url = server, f"{prefix}/", f"s3://{server.bucket}/{prefix}"

    def put(self, key, content):
        self.server.client.put_object(Bucket=self.server.bucket, Key=self.prefix + key, Body=content)

    def get(self, key):
        return self.server.client.get_object(Bucket=self.server.bucket, Key=self.prefix + key)["Body"].read()

    def delete(self, key):
        self.server.client.delete_object(Bucket=self.server.bucket, Key=self.prefix + key)

    def list_keys(self, section=""):
        page = self.server.client.list_objects_v2(Bucket=self.server.bucket, Prefix=self.prefix + section)
        return [item["Key"].removeprefix(self.prefix) for item in page.get("Contents", [])]


class ProxyHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(OSError):
            super().handle()

    def do_GET(self):
        self.content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.command, self.path))
        self.server.fault(self)

    do_PUT = do_GET

    def fetch(self):
        """The status, the body and the headers of the real server's response."""
        connection = http.client.HTTPConnection("127.0.0.1", self.server.upstream_port)
        connection.request(self.command, self.path, self.content, dict(self.headers))
        response = connection.getresponse()
        return response.status, response.read(), {"Date": response.headers["Date"]}

    def respond(self, status, body=b"", headers=None):
        self.send_response_only(status)
        for header in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body)

    def respond_with_error(self, status, code, headers=None):
        self.respond(status, f"<Error><Code>{code}</Code><Message>{self.headers}</Message></Error>".encode(), headers)

    def forward(self):
        self.respond(*self.fetch())

    def disconnect(self):
        self.close_connection = True


class FaultyProxy(ThreadingHTTPServer):
    """`fault` takes the ProxyHandler of each request."""
    request_queue_size = 64

    def __init__(self, server):
        super().__init__(("127.0.0.1", 0), ProxyHandler)
        self.upstream_port, self.requests, self.fault = server.port, [], ProxyHandler.forward
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def list_downloads(self):
        return [path for method, path in self.requests if method == "GET" and "?" not in path]

    def stop(self):
        self.shutdown()
        self.socket.close()
