"""Publishes a forecast for each region while a reader looks points up.

A forecast is one big hash. It is written under a new name, and then the region's pointer is
flipped, so the reader never sees half of one.

Usage: forecast_store.py [URL [ROUNDS]]
"""

import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import redis

REGIONS = {"alps": (10.0, 46.0), "andes": (-70.0, -33.0)}
POINTS, HOURS = 1000, 150

db = redis.Redis.from_url(sys.argv[1] if len(sys.argv) > 1 else "redis://127.0.0.1:6380")
rounds = int(sys.argv[2]) if len(sys.argv) > 2 else 2


def store_points(region: str, longitude: float, latitude: float) -> None:
    with db.pipeline(transaction=False) as batch:
        for point in range(POINTS):
            place = (longitude + point % 40 * 0.02, latitude + point // 40 * 0.02, point)
            batch.geoadd(f"points-{region}", place)
        batch.execute()


def publish(region: str) -> None:
    run = uuid.uuid4().hex[:8]
    forecast = f"forecast-{region}-{run}"
    with db.pipeline(transaction=False) as batch:
        for point in range(POINTS):
            for hour in range(HOURS):
                batch.hset(forecast, f"{point}:{hour}", f"{run} {(point + hour) % 30}C")
        batch.expire(forecast, 3600)
        batch.execute()
    # Only after the replies: commands on different slots may overtake each other in a pipeline.
    if previous := db.getset(f"live-{region}", forecast):
        db.expire(previous, 120)


def look_up(region: str, longitude: float, latitude: float) -> None:
    nearby = db.geosearch(
        f"points-{region}", longitude=longitude, latitude=latitude, radius=5, unit="km", sort="ASC"
    )
    if forecast := db.get(f"live-{region}"):
        hours = db.hmget(forecast, [f"{int(nearby[0])}:{hour}" for hour in range(HOURS)])
        assert all(hour and forecast.endswith(hour.split()[0]) for hour in hours)
        assert db.hlen(forecast) == POINTS * HOURS and db.ttl(forecast) > 0


for region, corner in REGIONS.items():
    store_points(region, *corner)
with ThreadPoolExecutor(1) as writer:
    for number in range(rounds):
        region = list(REGIONS)[number % len(REGIONS)]
        writing, reads = writer.submit(publish, region), 0
        finished = False
        while not finished:
            finished = writing.done()
            for name, corner in REGIONS.items():
                look_up(name, *corner)
                reads += 1
            time.sleep(0.02)
        writing.result()
        print(f"round {number}: {POINTS * HOURS} fields for {region}, {reads} look-ups", flush=True)
