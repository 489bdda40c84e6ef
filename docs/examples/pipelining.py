"""Times the same SETs with and without pipelining.

Usage: pipelining.py [URL [COUNT]]
"""

import sys
import time

import redis

db = redis.Redis.from_url(sys.argv[1] if len(sys.argv) > 1 else "redis://127.0.0.1:6380")
count = int(sys.argv[2]) if len(sys.argv) > 2 else 100_000

started = time.perf_counter()
for number in range(count):
    db.set(f"single:{number}", number, ex=600)
print(f"{count} SETs, one at a time: {time.perf_counter() - started:.2f} s")

started = time.perf_counter()
with db.pipeline(transaction=False) as batch:
    for number in range(count):
        batch.set(f"piped:{number}", number, ex=600)
    batch.execute()
print(f"{count} SETs, pipelined:     {time.perf_counter() - started:.2f} s")
