"""Keeps the mean and variance of a vector that changes one element at a time.

Usage: streaming_statistics.py [URL [ROUNDS]]
"""

import math
import random
import statistics
import sys

import redis

ELEMENTS, UPDATES = 500, 500

db = redis.Redis.from_url(sys.argv[1] if len(sys.argv) > 1 else "redis://127.0.0.1:6380")
rounds = int(sys.argv[2]) if len(sys.argv) > 2 else 5
keys = [f"vector:{index}" for index in range(ELEMENTS)]


def update(key: str, change: float) -> None:
    new = db.incrbyfloat(key, change)
    with db.pipeline(transaction=False) as batch:
        batch.incrbyfloat("vector:sum", change)
        batch.incrbyfloat("vector:squares", new**2 - (new - change) ** 2)
        batch.execute()


db.delete(*keys, "vector:sum", "vector:squares")
vector = dict.fromkeys(keys, 0.0)
for number in range(rounds):
    for key in random.choices(keys, k=UPDATES):
        change = random.gauss(1, 5)
        update(key, change)
        vector[key] += change

    total, squares = (float(value or 0) for value in db.mget("vector:sum", "vector:squares"))
    mean = total / ELEMENTS
    variance = squares / ELEMENTS - mean**2
    assert math.isclose(mean, statistics.fmean(vector.values()), abs_tol=1e-6)
    assert math.isclose(variance, statistics.pvariance(vector.values()), rel_tol=1e-6)
    print(f"round {number}: mean {mean:.4f}, variance {variance:.4f}", flush=True)
