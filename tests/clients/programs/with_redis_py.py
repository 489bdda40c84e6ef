"""Checked rounds through redis-py. Usage: with_redis_py.py URL ROUNDS"""

import contextlib
import sys

import redis

db = redis.Redis.from_url(sys.argv[1], decode_responses=True)
keys = [f"key:{number}" for number in range(50)]
add = db.register_script("return redis.call('INCRBY', KEYS[1], ARGV[1])")
listener = db.pubsub()
listener.subscribe("news")
listener.get_message(timeout=60)

for number in range(1, int(sys.argv[2]) + 1):
    values = [f"{key}={number}" for key in keys]
    assert db.mset(dict(zip(keys, values))) and db.mget(keys) == values
    assert set(db.scan_iter("key:*", count=500)) == set(keys)

    with db.pipeline(transaction=False) as batch:
        for key in keys:
            batch.incr(f"count:{key}")
        assert batch.execute() == [number] * len(keys)

    key = keys[number % len(keys)]
    with db.pipeline() as transaction:
        transaction.hset(f"{{{key}}}:hash", "round", number).hgetall(f"{{{key}}}:hash").get(key)
        assert transaction.execute()[1:] == [{"round": str(number)}, f"{key}={number}"]
    while db.get("watched") != str(number):
        # A watched key whose slot moves counts as changed.
        with db.pipeline() as transaction, contextlib.suppress(redis.WatchError):
            transaction.watch("watched")
            transaction.multi()
            assert transaction.incr("watched").execute() == [number]
    assert add(keys=["total"], args=[2]) == 2 * number

    with db.lock(f"lock:{key}", timeout=60):
        db.rpush(f"queue:{key}", number)
        assert list(db.blpop([f"queue:{key}"], 60) or ()) == [f"queue:{key}", str(number)]
    db.publish("news", str(number))
    message = listener.get_message(timeout=60)
    assert message and message["data"] == str(number)
    print("round", number, flush=True)
