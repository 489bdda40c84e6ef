"""Checked rounds of RQ jobs. Usage: with_rq.py URL ROUNDS"""

import sys
import time

import redis
from rq import Queue

queue = Queue(connection=redis.Redis.from_url(sys.argv[1]))

for number in range(int(sys.argv[2])):
    first = queue.enqueue("operator.mul", number, 2)
    second = queue.enqueue("operator.mul", number, 3, depends_on=first)
    deadline = time.monotonic() + 60
    while not second.is_finished:
        assert time.monotonic() < deadline, second.get_status()
        time.sleep(0.02)
    for job, product in (first, number * 2), (second, number * 3):
        assert [result.return_value for result in job.results()] == [product]
    print("round", number, flush=True)
