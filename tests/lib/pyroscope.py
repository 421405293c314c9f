"""A strict mock of Pyroscope's POST /ingest on loopback. It decodes pprof by itself, and enforces the default
limits and label rules of the server's source."""
import gzip
import json
import re
import ssl
import threading
import time
from collections import Counter, defaultdict
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from support import run

BURST_BYTES = 2 << 20  # The rate limiter's burst, which is below the 4 MiB that a profile may have.
SAMPLE_LIMIT = 16000
STACK_DEPTH_LIMIT = 1000
STRING_LIMIT = 2048
TRUNCATION_MARKER = "[cut stacks]"
OWN_LABELS = {"__name__", "__delta__", "service_name", "pyroscope_spy"}
HANG, DROP = "hang", "drop"


def decode_varint(data, position):
    value = shift = 0
    while data[position] & 0x80:
        value |= (data[position] & 0x7f) << shift
        position, shift = position + 1, shift + 7
    return value | data[position] << shift, position + 1


def decode_fields(data):
    """Maps the numbers of a protobuf message's fields to lists of integers and byte strings."""
    found, position = defaultdict(list), 0
    while position < len(data):
        key, position = decode_varint(data, position)
        value, position = decode_varint(data, position)
        assert key & 7 in (0, 2), "unknown wire type"
        if key & 7 == 2:
            assert position + value <= len(data), "truncated"
            value, position = data[position:position + value], position + value
        found[key >> 3].append(value)
    return found


def get_integer_field(message, field):
    return message[field][-1] if message[field] else 0


def decode_packed_field(message, field):
    data, position = b"".join(message[field]), 0
    while position < len(data):
        value, position = decode_varint(data, position)
        yield value


def index_by_id(messages):
    table = {get_integer_field(message, 1): message for message in map(decode_fields, messages)}
    assert 0 not in table and len(table) == len(messages), "an id is 0 or repeated"
    return table


def parse_name(name):
    service, pairs = re.fullmatch(r"([\w./-]+)\{([^}]*)\}", name, re.A).groups()
    pairs = [pair.split("=", 1) for pair in pairs.split(",")]
    assert len(dict(pairs)) == len(pairs) and not OWN_LABELS & dict(pairs).keys(), "duplicate label name"
    return {"service_name": service, **dict(pairs)}


def check_series(labels):
    assert len(labels.keys() | OWN_LABELS) <= 30, "too many label names"
    for key, value in labels.items():
        assert re.fullmatch(r"[a-zA-Z_]\w{0,1023}", key, re.A) and len(value.encode()) <= 2048, "invalid label"


class Profile:
    """`stacks` maps names from the root to samples, as export_folded() does. `truncated_stacks` holds those
    that had the marker of a truncated stack at their root."""

    def __init__(self, query, body):
        assert query["format"] == "pprof" and int(query["from"]) < int(query["until"])
        self.labels = parse_name(query["name"])
        data = gzip.decompress(body)
        assert len(data) <= BURST_BYTES, "larger than the burst"
        message = decode_fields(data)
        assert 0 < len(message[2]) <= SAMPLE_LIMIT, "no samples, or too many"
        self.milliseconds = get_integer_field(message, 9) // 10**6
        assert -600 < time.time() - self.milliseconds / 1000 < 3600, "outside of ingestion window"
        assert self.milliseconds // 1000 == int(query["from"])
        strings = [text[-STRING_LIMIT:].decode() for text in message[6]]
        assert strings[0] == ""
        types = [
            strings[get_integer_field(decode_fields(kind), field)] for kind in (*message[1], *message[11])
            for field in (1, 2)]
        assert all(re.fullmatch(r"\w+", word, re.A) for word in types), "invalid sample type"
        self.type = ":".join(types[2:])
        self.read_samples(message, strings)

    def read_samples(self, message, strings):
        mappings, functions, locations = index_by_id(message[3]), index_by_id(message[5]), index_by_id(message[4])
        assert all(get_integer_field(location, 2) in (0, *mappings) for location in locations.values())
        names = {
            key: [
                strings[get_integer_field(functions[get_integer_field(decode_fields(line), 1)], 2)]
                for line in location[4]] for key, location in locations.items()}
        self.stacks, self.truncated_stacks, self.commands = Counter(), set(), set()
        self.row_count, self.sample_label_keys = len(message[2]), set()
        for sample in map(decode_fields, message[2]):
            count, period = decode_packed_field(sample, 2)
            labels = {
                strings[get_integer_field(label, 1)]: strings[get_integer_field(label, 2)]
                for label in map(decode_fields, sample[3])}
            assert count and period and not labels.keys() & self.labels.keys()
            check_series({**labels, **self.labels})
            self.sample_label_keys.update(labels)
            self.commands.add(labels.get("command"))
            # The server keeps the root end of a deeper stack, without an error. The leaf comes first.
            stack = [
                name for location in list(decode_packed_field(sample, 1))[-STACK_DEPTH_LIMIT:]
                for name in names[location]]
            from_root = tuple(name for name in reversed(stack) if name != TRUNCATION_MARKER)
            self.stacks[from_root] += count
            if stack[-1] == TRUNCATION_MARKER:
                self.truncated_stacks.add(from_root)


@dataclass
class Request:
    time: float
    path: str
    headers: dict
    body: bytes


def make_error_response(status, message="", **headers):
    body = json.dumps({"code": "unknown", "message": message})
    return status, body, {name.replace("_", "-"): value for name, value in headers.items()}


def make_ingest_error(message):
    """How the server reports what goes wrong after parsing."""
    return make_error_response(422, f"pushing IngestInput-pprof failed {message}")


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        response = self.server.respond(Request(time.monotonic(), self.path, dict(self.headers), body))
        if response in (HANG, DROP):
            self.close_connection = True
            self.server.closed.wait(None if response == HANG else 0)
            return
        self.server.closed.wait(self.server.delay)
        status, text, headers = response
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(text)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *arguments):
        pass


class Pyroscope(ThreadingHTTPServer):
    """Its port refuses connections until start(). Each request takes the next of `responses`, if there is one, where
    None stands for the server's default response."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler, bind_and_activate=False)
        self.server_bind()
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.endpoint, self.delay = "/ingest", 0
        self.responses, self.requests, self.profiles, self.faults = [], [], [], []
        self.started, self.closed = False, threading.Event()

    def start(self, certificate=None):
        self.server_activate()
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)
            self.url = self.url.replace("http:", "https:")
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        self.started = True
        return self

    def stop(self):
        self.closed.set()
        if self.started:
            self.shutdown()
        self.server_close()

    def respond(self, request):
        self.requests.append(request)
        return (self.responses and self.responses.pop(0)) or self.ingest(request)

    def ingest(self, request):
        try:
            address = urlsplit(request.path)
            assert address.path == self.endpoint
            profile = Profile(dict(parse_qsl(address.query, strict_parsing=True)), request.body)
            # Queries would take the second of these for a replica's copy, and skip it.
            assert all(other.milliseconds < profile.milliseconds for other in self.profiles
                       if (other.labels, other.type) == (profile.labels, profile.type)), "repeated or out of order"
        except Exception as error:
            self.faults.append(repr(error))
            return make_ingest_error(f"invalid_argument: {error}")
        self.profiles.append(profile)
        return 200, "", {}

    def sum_stacks(self):
        total = Counter()
        for profile in self.profiles:
            total.update(profile.stacks)
        return total


def make_certificate(directory, name, subject="IP:127.0.0.1"):
    """Returns the certificate file of a new CA, and a file with a key and a certificate that it has signed."""
    ca_certificate, server = directory / f"{name}-authority.pem", directory / f"{name}-server.pem"
    create = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    run(*create, "-subj", "/CN=authority", "-keyout", directory / "key", "-out", ca_certificate)
    server.write_text(
        run(*create, "-subj", "/CN=server", "-CA", ca_certificate, "-CAkey", directory / "key", "-keyout", "-",
            "-addext", f"subjectAltName={subject}").stdout)
    return ca_certificate, server
