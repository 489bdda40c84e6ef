"""The kinds of traffic that are measured. Values have 64 bytes unless a title says otherwise."""

import contextlib
import hashlib
import itertools
from dataclasses import replace
from typing import Any, ContextManager, Iterator

from harness import Command, encode, even_ranges

from .loads import RANDOM, Repeat, Rounds, pipeline, scan
from .memory import IDLE_CLIENTS, idle_clients
from .model import Benchmark
from .rig import CODIS, PREDIXY, TWEMPROXY, Rig, Setup, repeating
from .traffic import Traffic

HEADLINE = "headline"

_VALUE = "v" * 64
_KIB, _MIB = 1 << 10, 1 << 20
_CLUSTER: dict[str, Any] = {"setup": Setup(cluster=True), "peers": [PREDIXY]}


def _numbered(pattern: str, count: int) -> Iterator[str]:
    return (pattern.replace(RANDOM, f"{number:012}") for number in range(count))


def _strings(pattern: str, count: int, value: str = _VALUE) -> Iterator[Command]:
    keys = _numbered(pattern, count)
    while batch := list(itertools.islice(keys, max(1, 8 * _KIB // len(value)))):
        yield "MSET", *(word for key in batch for word in (key, value))


def _set_get(
    clients: int, depth: int, size: int = 64, key: str = f"key:{RANDOM}", **load: Any
) -> Traffic:
    keys, value = min(100000, max(4, 32 * _MIB // max(size, len(key)))), "v" * size
    repeat = Repeat([["SET", key, value], ["GET", key]], clients, depth, keys, **load)
    return Traffic(repeat, lambda: _strings(key, keys, value))


def _wide(name: str, width: int) -> Traffic:
    """After its first moments, DEL finds its keys gone. That spares only the shards."""
    key = f"key:{RANDOM}"
    command = [name, *([key, _VALUE] if name == "MSET" else [key]) * width]
    clients = 20 if width <= 1000 else 4
    return Traffic(Repeat([command], clients), lambda: _strings(key, 100000))


def _collection(write: str, read: list[str], size: int, depth: int, **load: Any) -> Traffic:
    """Reads all of a random collection of `size` elements."""
    keys, key = 100000 // size, f"collection:{RANDOM}"
    words = [f"{n:064}" for n in range(size * 2 if write == "HSET" else size)]
    repeat = Repeat([[read[0], key, *read[1:]]], 20, depth, keys, **load)
    return Traffic(repeat, lambda: ((write, name, *words) for name in _numbered(key, keys)))


def _lrange(size: int, depth: int) -> Traffic:
    return _collection("RPUSH", ["LRANGE", "0", "-1"], size, depth)


def _evalsha() -> Traffic:
    source = "return redis.call('INCR', KEYS[1])"
    command = ["EVALSHA", hashlib.sha1(source.encode()).hexdigest(), "1", f"key:{RANDOM}"]
    return Traffic(Repeat([command], pipeline=16), on_shards=[("SCRIPT", "LOAD", source)])


def _gather(members: int) -> Traffic:
    # With three shards, these keys are on different ones.
    keys = ["a", "b", "q1"]
    load = Repeat([["SINTER", *keys]], clients=20)
    return Traffic(
        load, lambda: [("SADD", key, *_numbered(RANDOM, members)) for key in keys], peers=[]
    )


def _transaction(key: str, writes: int) -> tuple[bytes, bytes]:
    request = pipeline([["MULTI"], *[["SET", key, _VALUE]] * writes, ["EXEC"]])
    return request, b"+OK\r\n" + b"+QUEUED\r\n" * writes + b"*%d\r\n" % writes + b"+OK\r\n" * writes


def _multi(writes: int) -> Traffic:
    phase = []
    for client in range(20):
        requests, replies = zip(*(_transaction(f"key:{client}:{n}", writes) for n in range(16)))
        phase.append((client, b"".join(requests), b"".join(replies)))
    return Traffic(Rounds([phase], 20 * 16), peers=[])


def _watch() -> Traffic:
    watch = [(client, encode("WATCH", f"key:{client}"), b"+OK\r\n") for client in range(20)]
    write = [(client, *_transaction(f"key:{client}", 1)) for client in range(20)]
    return Traffic(Rounds([watch, write], 20), peers=[])


def _queue() -> Traffic:
    queues = {client: f"queue:{client}" for client in range(1, 21)}
    wait = [(client, encode("BLPOP", queue, 0), b"") for client, queue in queues.items()]
    pushes = pipeline(["RPUSH", queue, _VALUE] for queue in queues.values())
    pop = [(client, b"", encode(queue, _VALUE)) for client, queue in queues.items()]
    return Traffic(Rounds([wait, [(0, pushes, b":1\r\n" * 20), *pop]], 20), peers=[PREDIXY])


def _fan_out(subscribers: int) -> Traffic:
    """PUBLISH's reply is not compared, since a proxy need not count as Redis does."""
    clients, burst = range(1, subscribers + 1), 16
    subscribed = b"*3\r\n$9\r\nsubscribe\r\n$4\r\nnews\r\n:1\r\n"
    opening = [(client, encode("SUBSCRIBE", "news"), subscribed) for client in clients]
    publish = (0, encode("PUBLISH", "news", _VALUE) * burst, b"")
    receive = [(client, b"", encode("message", "news", _VALUE) * burst) for client in clients]
    return Traffic(Rounds([[publish, *receive]], burst, opening), peers=[])


def _resharding(rig: Rig) -> ContextManager[object]:
    """Moves a quarter of the first shard's slots to the second, and back, without a break."""
    if len(rig.shards) == 1:
        return contextlib.nullcontext()
    slots = f"0-{len(even_ranges(len(rig.shards))[0]) // 4}"

    def there_and_back() -> None:
        for target in rig.shards[1], rig.shards[0]:
            rig.lab.ctl("--shards", rig.shards[0], "move", slots, "--to", target, "--yes")

    return repeating(there_and_back, pause=0)


def _headline() -> Iterator[Benchmark]:
    def row(name: str, title: str, traffic: Traffic, **changes: Any) -> Benchmark:
        changes = {"with_redis": True, "runs": 5} | changes
        return replace(traffic, **changes).row(name, HEADLINE, title)

    yield row("plain", "50 clients, no pipeline", _set_get(50, 1), count_system_calls=True)
    yield row("pipeline-16", "50 clients, pipeline 16", _set_get(50, 16), count_system_calls=True)
    yield row("pipeline-100", "50 clients, pipeline 100", _set_get(50, 100))
    yield row("pipeline-1000", "4 clients, pipeline 1000", _set_get(4, 1000))
    yield row("mget-100", "20 clients, MGET of 100 keys", _wide("MGET", 100))
    yield row("lrange-100", "20 clients, pipeline 8, LRANGE of 100", _lrange(100, 8))
    yield row("value-64k", "20 clients, pipeline 4, 64 KiB values", _set_get(20, 4, 64 * _KIB))
    cluster = _CLUSTER | {"runs": 3, "with_redis": False}
    yield row("cluster-100", "Cluster, pipeline 100", _set_get(50, 100), **cluster)
    yield row("cluster-1000", "Cluster, pipeline 1000", _set_get(4, 1000), **cluster)
    yield row("cluster-mget", "Cluster, MGET of 100 keys", _wide("MGET", 100), **cluster)


def _connections() -> Iterator[Benchmark]:
    def row(name: str, title: str, traffic: Traffic, **changes: Any) -> Benchmark:
        return replace(traffic, **changes).row(name, "connections", title)

    plain, piped = _set_get(50, 1), _set_get(50, 16)
    yield row("clients-1", "1 client", _set_get(1, 1), count_system_calls=True, with_redis=True)
    yield row(
        "clients-500", "500 clients", _set_get(500, 1, least_rounds=30), count_system_calls=True
    )
    crowd = Repeat([["GET", f"key:{RANDOM}"]], 5000)
    yield row(
        "clients-5000", "5,000 clients, 20 GETs each", plain, load=crowd, requests=100000, runs=1
    )
    yield row("idle", f"50 clients beside {IDLE_CLIENTS:,} idle ones", plain, during=idle_clients)
    yield row("churn", "A connection for each request", _set_get(50, 1, flags=["-k", "0"]))
    unix = Setup(unix=True)
    yield row("unix", "Unix sockets on both sides", plain, setup=unix, peers=[TWEMPROXY, PREDIXY])
    yield row(
        "tls",
        "10 TLS clients, pipeline 16",
        _set_get(10, 16, least_rounds=500),
        setup=Setup(tls=True),
        peers=[],
    )
    yield row("resp3", "RESP3, pipeline 16", _set_get(50, 16, flags=["-3"]), peers=[])
    yield row("shards-64", "64 shards, pipeline 100", _set_get(50, 100), setup=Setup(shards=64))
    one_tag = _set_get(50, 100, key=f"{{tag}}:{RANDOM}")
    for shards in (3, 64):
        title = f"Pipeline 100, all on one of {shards} shards"
        yield row(f"one-of-{shards}", title, one_tag, setup=Setup(shards=shards))
    two = Setup(workers=2)
    yield row("workers-2", "2 workers, pipeline 16", piped, setup=two, peers=[PREDIXY, CODIS])
    yield row("resharding", "Pipeline 16 while slots move", piped, peers=[], during=_resharding)


def _sizes() -> Iterator[Benchmark]:
    def row(name: str, title: str, traffic: Traffic, tenfold_of: str | None = None) -> Benchmark:
        return traffic.row(name, "sizes", title, tenfold_of)

    yield row("mget-10", "MGET of 10 keys", _wide("MGET", 10))
    for command in ("MGET", "MSET", "DEL"):
        name = command.lower()
        if command != "MGET":
            yield row(f"{name}-10", f"{command} of 10 keys", _wide(command, 10))
        yield row(f"{name}-1000", f"{command} of 1,000 keys", _wide(command, 1000))
        widest = _wide(command, 10000)
        yield row(f"{name}-10000", f"{command} of 10,000 keys", widest, f"{name}-1000")
    yield row("lrange-1000", "Pipeline 8, LRANGE of 1,000", _lrange(1000, 8), "lrange-100")
    hashes = _collection("HSET", ["HGETALL"], 1000, 1, flags=["-3"])
    yield row("map-1000", "RESP3, HGETALL of 1,000 fields", replace(hashes, peers=[]))
    yield row("value-1k", "Pipeline 16, 1 KiB values", _set_get(50, 16, _KIB))
    smaller = None
    for mebibytes, rounds in {0.16: 1, 1.6: 1, 16: 20, 160: 5}.items():
        name = f"value-{mebibytes}m"
        values = _set_get(2, 1, int(mebibytes * _MIB), least_rounds=rounds)
        if mebibytes > 100:
            values = replace(values, peers=[TWEMPROXY])  # each peer takes half a minute
        yield row(name, f"2 clients, {mebibytes} MiB values", values, smaller)
        smaller = name
    long_key = _set_get(50, 16, key=f"{'k' * 1000}:{RANDOM}")
    yield row("long-keys", "Pipeline 16, keys of 1 KB", long_key)
    yield row(
        "hash-tags", "Pipeline 16, hash tags", _set_get(50, 16, key=f"user:{{{RANDOM}}}:name")
    )


def _commands() -> Iterator[Benchmark]:
    def row(name: str, title: str, traffic: Traffic, tenfold_of: str | None = None) -> Benchmark:
        return traffic.row(name, "commands", title, tenfold_of)

    yield row("multi-3", "Pipeline 16, a transaction of 3 SETs", _multi(3))
    yield row("multi-30", "Pipeline 16, a transaction of 30 SETs", _multi(30), "multi-3")
    yield row("watch", "WATCH, then a transaction", _watch())
    yield row("evalsha", "Pipeline 16, EVALSHA", _evalsha())
    yield row("queue", "A job through RPUSH and BLPOP", _queue())
    yield row("publish-20", "A message to 20 subscribers", _fan_out(20))
    yield row("publish-200", "A message to 200 subscribers", _fan_out(200), "publish-20")
    keyspace = Traffic(scan, lambda: _strings(f"key:{RANDOM}", 100000), peers=[])
    yield row("scan", "SCAN of 100 keys", keyspace)
    yield row("gather-100", "SINTER of 3 shards' sets of 100", _gather(100))
    yield row("gather-1000", "SINTER of 3 shards' sets of 1,000", _gather(1000), "gather-100")


BENCHMARKS = [*_headline(), *_connections(), *_sizes(), *_commands()]
