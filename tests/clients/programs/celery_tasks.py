"""A Celery application. REDIS_URL names its broker and result store."""

import os

import redis
from celery import Celery

url = os.environ["REDIS_URL"]
app = Celery(broker=url, backend=url)
db = redis.Redis.from_url(url)


def count_run(job: str) -> int:
    return db.incr(f"runs:{job}")


def collect(runs: list[int]) -> list[int]:
    return runs


count_run_task, collect_task = app.task(count_run), app.task(collect)
