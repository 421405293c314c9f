"""Training for CPython: a back office's jobs. It shares no code with the evaluation."""
import argparse
import ast
import binascii
import bisect
import collections
import configparser
import csv
import dataclasses
import datetime
import enum
import functools
import io
import itertools
import json
import math
import pickle
import pprint
import random
import re
import shlex
import statistics
import string
import struct
import sys
import textwrap
import tokenize
import urllib.parse


class Status(enum.Enum):
    OPEN = 1
    PAID = 2
    LATE = 3


@dataclasses.dataclass(order=True)
class Invoice:
    number: int
    customer: str
    day: datetime.date
    amount: float
    status: Status

    @property
    def tax(self):
        return round(self.amount * 0.19, 2)


def words(chance, count):
    return ["".join(chance.choices(string.ascii_lowercase[:14], k=chance.randint(2, 7)))
            for _ in range(count)]


def invoices(chance):
    customers = words(chance, 40)
    start = datetime.date(2020, 1, 1)
    book = [Invoice(number, chance.choice(customers), start + datetime.timedelta(chance.randrange(900)),
                    chance.uniform(5, 900), chance.choice(list(Status))) for number in range(500)]
    stream = io.StringIO()
    csv.writer(stream).writerows((item.customer, item.day, item.tax, item.status.name) for item in book)
    totals = collections.defaultdict(list)
    for row in csv.DictReader(io.StringIO(stream.getvalue()), ["customer", "day", "tax", "status"]):
        if Status[row["status"]] is not Status.OPEN:
            totals[row["customer"], datetime.date.fromisoformat(row["day"]).year].append(float(row["tax"]))
    assert pickle.loads(pickle.dumps(book)) == sorted(book)
    return pprint.pformat({key: (len(taxes), statistics.median(taxes)) for key, taxes in totals.items()})


def access_log(chance):
    pages = words(chance, 30)
    pattern = re.compile(r"(?P<user>\w+) \[(\d+):(\d+)\] \"(GET|POST) (?P<target>\S+)\" (\d{3})")
    hits = collections.Counter()
    for number in range(350):
        query = urllib.parse.urlencode({"page": number, "find": " ".join(chance.sample(pages, 2))})
        line = '%s [%02d:%02d] "GET /%s?%s" 200' % (chance.choice(pages), number % 24, number % 60,
                                                    chance.choice(pages), query)
        parts = urllib.parse.urlsplit(pattern.match(line)["target"])
        hits.update([parts.path, *urllib.parse.parse_qs(parts.query)["find"][0].split()])
    text = json.dumps(hits.most_common(), indent=1)
    return [json.loads(json.dumps({"hits": json.loads(text), "copy": copy})) for copy in range(20)]


def settings(chance):
    names = sorted(set(words(chance, 25)))
    text = "".join(f"[{section}]\nroot = /srv\n" + "".join(f"{name} = %(root)s/{name}\n" for name in names)
                   for section in names[:10])
    config = configparser.ConfigParser()
    config.read_string(text)
    parser = argparse.ArgumentParser(prog="job", allow_abbrev=False)
    for name in names:
        parser.add_argument(f"--{name}")
    lines = [shlex.join(f"--{key}={value} x" for key, value in config[section].items())
             for section in config.sections()]
    return [parser.parse_known_args(shlex.split(line)) for line in lines]


def lint(_):
    with open(shlex.__file__) as file:
        source = file.read()
    tokens = tokenize.generate_tokens(io.StringIO(source).readline)
    names = collections.Counter(token.string for token in tokens if token.type == tokenize.NAME)
    return names.most_common(20), sum(isinstance(node, ast.Call) for node in ast.walk(ast.parse(source)))


def spelling(chance):
    def distance(first, second):
        row = list(range(len(second) + 1))
        for index, letter in enumerate(first, 1):
            previous, row = row, [index]
            for column, other in enumerate(second):
                row.append(min(row[-1] + 1, previous[column + 1] + 1, previous[column] + (letter != other)))
        return row[-1]

    known = sorted(set(words(chance, 70)))
    fixed = [min(known, key=functools.partial(distance, word)) for word in words(chance, 12)]
    pairs = {frozenset(pair) for pair in itertools.combinations(known, 2) if set(pair[0]) & set(pair[1][:2])}
    return textwrap.fill(" ".join(fixed * 40).title(), 50), len(pairs), bisect.bisect(known, fixed[0])


class Tree:
    def __init__(self, key):
        self.key = key
        self.left = self.right = None

    def insert(self, key):
        side = "left" if key < self.key else "right"
        child = self.left if key < self.key else self.right
        if child is None:
            setattr(self, side, Tree(key))
        else:
            child.insert(key)

    def __iter__(self):
        yield from self.left or ()
        yield self.key
        yield from self.right or ()


def index(chance):
    tree = Tree(5000)
    for _ in range(1500):
        tree.insert(chance.randrange(10000))
    packed = bytearray()
    for key in tree:
        try:
            packed += struct.pack("<HB", key, key % 300)
        except struct.error:
            packed.append(key >> 8 & 0x7f)
    return binascii.hexlify(packed), pow(int.from_bytes(packed[:40], "big"), 2 ** 200 + 1, 10 ** 120 + 7)


def forecast(chance):
    points = [(x / 100, 3 * x / 100 + chance.gauss(1, 0.2)) for x in range(300)]
    slope = offset = 0.0
    for _ in range(60):
        for x, y in points:
            miss = slope * x + offset - y
            slope -= 0.01 * miss * x
            offset -= 0.01 * miss
    return "{:.4f} {:.4f}".format(slope, math.sqrt(sum((slope * x + offset - y) ** 2 for x, y in points)))


def main():
    for job in invoices, access_log, settings, lint, spelling, index, forecast:
        checksum = 0
        for seed in range(int(sys.argv[1])):
            checksum = binascii.crc32(repr(job(random.Random(seed))).encode(), checksum)
        print(job.__name__, checksum)


main()
