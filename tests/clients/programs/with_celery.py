"""Checked rounds of Celery chords. Usage: with_celery.py ROUNDS"""

import sys

from celery import chord
from celery_tasks import collect_task, count_run_task

for number in range(int(sys.argv[1])):
    jobs = [count_run_task.s(f"{number}:{index}") for index in range(10)]
    assert chord(jobs)(collect_task.s()).get(timeout=60) == [1] * len(jobs)
    print("round", number, flush=True)
