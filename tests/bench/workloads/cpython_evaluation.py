"""Evaluation for CPython: simulations, searches, serialisers and text tools, in about equal parts."""
import binascii
import copy
import difflib
import fractions
import heapq
import html.parser
import io
import json
import logging
import math
import pathlib
import pickle
import random
import re
import string
import sys
import tomllib


class Vector:
    __slots__ = "x", "y", "z"

    def __init__(self, x, y, z):
        self.x, self.y, self.z = x, y, z

    def __add__(self, other):
        return Vector(self.x + other.x, self.y + other.y, self.z + other.z)

    def __sub__(self, other):
        return Vector(self.x - other.x, self.y - other.y, self.z - other.z)

    def scaled(self, factor):
        return Vector(self.x * factor, self.y * factor, self.z * factor)

    def length(self):
        return math.sqrt(self.x * self.x + self.y * self.y + self.z * self.z)


def flock(chance):
    places = [Vector(chance.random(), chance.random(), chance.random()) for _ in range(24)]
    for _ in range(9):
        for index, place in enumerate(places):
            pull = Vector(0.0, 0.0, 0.0)
            for other in places:
                gap = other - place
                pull += gap.scaled(0.01 if gap.length() > 0.3 else -0.02)
            places[index] = place + pull
    return [round(place.length(), 6) for place in places]


def maze(chance):
    walls = {(chance.randrange(1, 55), chance.randrange(55)) for _ in range(700)}
    costs, queue = {(0, 0): 0}, [(0, (0, 0))]
    while queue:
        cost, (x, y) = heapq.heappop(queue)
        for step in (x + 1, y), (x - 1, y), (x, y + 1), (x, y - 1):
            if step not in walls and 0 <= min(step) and max(step) < 55 and step not in costs:
                costs[step] = cost + 1 + (x ^ y) % 3
                heapq.heappush(queue, (costs[step], step))
    return sum(costs.values())


def queens(_):
    def place(columns):
        if len(columns) == 7:
            yield columns
        for column in range(7):
            if all(abs(column - other) not in (0, len(columns) - row) for row, other in enumerate(columns)):
                yield from place(columns + (column,))

    return list(place(()))


class Rejected(Exception):
    pass


class Station:
    def __init__(self, following):
        self.following = following
        self.handled = 0

    def handle(self, parcel, **options):
        self.handled += 1
        return self.following.handle(parcel, **options) if self.following else parcel["weight"]


class Scales(Station):
    def handle(self, parcel, *, limit=90):
        if parcel["weight"] > limit:
            raise Rejected(parcel)
        return super().handle(parcel)


def depot(chance):
    def clerk(line):
        total = 0
        while True:
            try:
                total += line.handle((yield total), limit=80)
            except Rejected:
                total -= 1

    clerks = [clerk(Station(Scales(Station(None)))) for _ in range(5)]
    totals = [next(worker) for worker in clerks]
    for number in range(3000):
        totals[number % 5] = clerks[number % 5].send(dict(weight=int(chance.random() * 100)))
    return totals


def serialisers(chance):
    tree = {f"node{number}": {"weights": [chance.random() for _ in range(3)], "label": "é" * (number % 5),
                              "links": list(range(number % 9)), "on": number % 2 == 0}
            for number in range(150)}
    for _ in range(3):
        assert json.loads(json.dumps(tree, sort_keys=True)) == pickle.loads(pickle.dumps(tree))
    toml = "".join(f"[{name}]\nlinks = {node['links']}\nlabel = '{node['label']}'\n"
                   for name, node in copy.deepcopy(tree).items())
    return tomllib.loads(toml)


class Outline(html.parser.HTMLParser):
    def __init__(self):
        super().__init__()
        self.parts = []

    def handle_starttag(self, tag, attrs):
        self.parts.append(f"{tag.upper()}:{dict(attrs).get('class', '')}")

    def handle_data(self, data):
        self.parts.append(data.strip().replace("<", "[").center(12))


def pages(chance):
    cell = string.Template('<td class="$style"><a href="/item/$number">$text</a></td>')
    page = "\n".join(cell.substitute(style=chance.choice(["odd", "even"]), number=number,
                                     text=html.escape(f"<{number * 37:,}> & co")) for number in range(350))
    outline = Outline()
    outline.feed(page)
    return "|".join(outline.parts), re.sub(r"/(\w+)/(\d+)", lambda match: match[2][::-1], page)


def genomes(chance):
    first = "".join(chance.choices("acgt", k=9000))
    patterns = "a[cg]+t", "(?:ga|tc){2,}", r"(.)\1\1", "c.{2,5}?g"
    motifs = [len(re.findall(pattern, first)) for pattern in patterns]
    lines = [first[start:start + 30] for start in range(0, 1500, 30)]
    changed = [line.replace("aca", "t") if chance.random() < 0.25 else line for line in lines]
    return motifs, list(difflib.ndiff(lines, changed))


def numbers(_):
    harmonic = sum(fractions.Fraction((-1) ** term, 2 * term + 1) for term in range(500))
    sieve = [True] * 25000
    for number in range(2, len(sieve)):
        if sieve[number]:
            for multiple in range(number * number, len(sieve), number):
                sieve[multiple] = False
    return str(harmonic), sum(sieve), math.isqrt(2 * 10 ** 2000)


def journal(chance):
    stream = io.StringIO()
    logger = logging.Logger("journal", logging.INFO)
    logger.addHandler(logging.StreamHandler(stream))
    for number in range(350):
        path = pathlib.PurePosixPath("/var/spool", str(number % 17)) / f"job{chance.getrandbits(9)}.txt"
        logger.debug("skipped %s", path)
        logger.info("moved %s to %r", path.with_suffix(".done"), path.parent.name)
    return sorted(stream.getvalue().splitlines(), key=str.lower)


def main():
    for task in flock, maze, queens, depot, serialisers, pages, genomes, numbers, journal:
        results = (task(random.Random(seed)) for seed in range(int(sys.argv[1])))
        print(task.__name__, sum(binascii.crc32(str(result).encode()) for result in results))


main()
