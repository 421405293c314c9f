"""Recursion, callbacks from builtins, hashing and allocation, for the given seconds."""
import json
import sys
import time
from collections import Counter


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def sort_records(count):
    records = [{"key": index * 7919 % count, "name": f"record {index}"} for index in range(count)]
    records.sort(key=lambda record: record["key"])
    return json.loads(json.dumps(records))


def count_words(records):
    return len(Counter(word for record in records for word in record["name"].split()))


def run_workload(seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        fibonacci(20 + count_words(sort_records(2000)) % 2)


run_workload(float(sys.argv[1]))
