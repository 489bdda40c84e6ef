"""Moving a quarter of a shard's slots: how fast it goes, and how long anyone waits for it."""

import contextlib
import functools
import itertools
import json
import os
import resource
import time
from dataclasses import dataclass, replace
from typing import Any, Callable, Iterator

from harness import Cluster, Command, Lab, Process, Proxy, Server, Service, key_slot, wait_until

from .model import Benchmark, Figures, Options, Result, interleave
from .rig import CORES, KEYWAY, repeating
from .usage import cpu_microseconds

REDIS_CLI = "redis-cli"

_SLOTS = 4096
_KEYS = 10**6
_VALUE_BYTES = 256
_STRING_BYTES = 256 * 2**20
_BIG, _OTHER = "b", "a"
assert key_slot(_BIG) < _SLOTS <= key_slot(_OTHER)

_PATIENCE_SECONDS = 600
_PROBE_PAUSE_SECONDS = 0.001
_FILL_STEP = 100000

# The arguments that add the element `i`, in Lua.
_ADD_ELEMENT = {
    "hash": "'HSET', KEYS[1], 'field:' .. i, 'value:' .. i",
    "set": "'SADD', KEYS[1], 'member:' .. i",
    "zset": "'ZADD', KEYS[1], i, 'member:' .. i",
    "list": "'RPUSH', KEYS[1], 'element:' .. i",
    "stream": "'XADD', KEYS[1], '*', 'field', 'value:' .. i",
}


@dataclass(frozen=True)
class _Layout:
    cluster: bool = False
    # They share the slots and the keys evenly. The target starts empty.
    owners: int = 1
    # Whether the target takes its slots from all of them, or from the first.
    from_all: bool = False


@dataclass
class _Shards:
    lab: Lab
    layout: _Layout
    owners: list[Server]
    target: Server
    backend: list[str]

    @property
    def source(self) -> Server:
        return self.owners[0]

    @functools.cached_property
    def proxy(self) -> Proxy:
        return self.lab.proxy(*self.backend)

    def start_move(self, mover: str) -> Process:
        if mover == KEYWAY:
            move = ["move", f"0-{_SLOTS - 1}", "--to", str(self.target)]
            command = ["rebalance"] if self.layout.from_all else move
            return self.lab.start_ctl(*self.backend, *command, "--yes", "--json")
        sources = "all" if self.layout.from_all else self.source.node_id
        ends = ["--cluster-from", sources, "--cluster-to", self.target.node_id]
        flags = f"--cluster-slots {_SLOTS} --cluster-pipeline 1000 --cluster-yes".split()
        return self.lab.spawn(REDIS_CLI, "--cluster", "reshard", self.source, *ends, *flags)

    def move(self) -> Any:
        """Returns keywayctl's report."""
        return json.loads(self.start_move(KEYWAY).finish(_PATIENCE_SECONDS))


@contextlib.contextmanager
def _shards(layout: _Layout = _Layout()) -> Iterator[_Shards]:
    with _on_every_core(), Lab() as lab:
        *owners, target = lab.servers(layout.owners + 1, cluster=layout.cluster)
        if layout.cluster:
            backend = ["--cluster", str(owners[0])]
            Cluster(owners, []).meet(target)
        else:
            backend = ["--shards", f"{owners[0]},{target}"]
            lab.ctl(*backend, "move", "0-16383", "--to", owners[0], "--yes")
        yield _Shards(lab, layout, owners, target, backend)


@contextlib.contextmanager
def _on_every_core() -> Iterator[None]:
    """The servers' work is part of a move, so nothing is pinned."""

    def allow(cores: set[int]) -> None:
        for thread in os.listdir("/proc/self/task"):
            with contextlib.suppress(ProcessLookupError):
                os.sched_setaffinity(int(thread), cores)

    before = os.sched_getaffinity(0)
    allow(set(CORES))
    try:
        yield
    finally:
        allow(before)


@contextlib.contextmanager
def _slowest(figures: Figures, column: str, service: Service, *command: Any) -> Iterator[None]:
    """Repeats a command meanwhile, and records its longest wait."""
    figures[column] = 0
    with service.client() as client:

        def probe() -> None:
            started = time.perf_counter()
            client.ok(*command)
            figures[column] = max(figures[column], (time.perf_counter() - started) * 1000)

        with repeating(probe, _PROBE_PAUSE_SECONDS):
            yield


def _populate(shards: _Shards, keys: int, value_bytes: int) -> None:
    if len(shards.owners) == 1:
        with shards.source.client(timeout=_PATIENCE_SECONDS) as client:
            client.ok("DEBUG", "POPULATE", keys, "key", value_bytes)
        return
    # The same data, since DEBUG POPULATE does not look at who owns a slot.
    with shards.proxy.client(timeout=_PATIENCE_SECONDS) as client:
        for first in range(0, keys, _FILL_STEP):
            numbers = range(first, min(first + _FILL_STEP, keys))
            pairs = ((f"key:{n}", f"value:{n}".ljust(value_bytes, "\0")) for n in numbers)
            client.ok("MSET", *itertools.chain.from_iterable(pairs))


def _children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _speed(mover: str, layout: _Layout, keys: int, value_bytes: int) -> Figures:
    with _shards(layout) as shards:
        servers = *shards.owners, shards.target
        _populate(shards, keys, value_bytes)
        if not layout.cluster:
            shards.proxy.wait_ready()  # so that there is one to fence
        cpu = cpu_microseconds(*servers) / 10**6 + _children_cpu_seconds()
        started, peak = time.monotonic(), 0
        process = shards.start_move(mover)
        while process.running and time.monotonic() < started + _PATIENCE_SECONDS:
            with contextlib.suppress(OSError, IndexError):  # it has just ended
                peak = process.memory("VmHWM")
            time.sleep(0.01)
        seconds = time.monotonic() - started
        process.finish()
        cpu = cpu_microseconds(*servers) / 10**6 + _children_cpu_seconds() - cpu
        left = sum(owner.ok("DBSIZE") for owner in shards.owners)
        moved = shards.target.ok("DBSIZE")
        assert left + moved == keys and moved > keys / 5, f"{moved} keys moved and {left} are left"
    return {
        "seconds": seconds,
        "keys/s": moved / seconds,
        "CPU seconds, servers included": cpu,
        "mover's peak MB": peak / 10**6,
    }


def _beside_redis_cli(layout: _Layout, options: Options) -> Result:
    keys = round(_KEYS * options.scale)
    measures = {
        name: functools.partial(_speed, name, its_layout, keys, _VALUE_BYTES)
        for name, its_layout in ((KEYWAY, layout), (REDIS_CLI, replace(layout, cluster=True)))
        if options.wants(name)
    }
    return interleave(measures, options.runs or 1)


def _many_keys(multiple: int, scale: float) -> Figures:
    return _speed(KEYWAY, _Layout(), round(multiple * _KEYS * scale), value_bytes=16)


def _holds_under_load(scale: float) -> Figures:
    figures: Figures = {}
    keys = round(_KEYS / 5 * scale)
    with _shards() as shards:
        _populate(shards, keys, _VALUE_BYTES)
        flags = f"-p {shards.proxy.port} -q -l -c 50 -r {keys} -d {_VALUE_BYTES} -n 10000".split()
        load = shards.lab.spawn("redis-benchmark", *flags, "-t", "set,get")
        wait_until(lambda: shards.source.calls("set") > 0, "the load to start")
        with _slowest(figures, "worst write ms", shards.proxy, "INCR", _BIG):
            report = shards.move()
        assert load.running, load.log[-300:]
    holds = {"holds": report["holds"], "longest hold ms": report["longest_hold_ms"]}
    return {"seconds": report["seconds"]} | holds | figures


def _fill(server: Server, kind: str, scale: float) -> None:
    if kind == "string":
        server.ok("SET", _BIG, os.urandom(round(_STRING_BYTES * scale)))
        return
    count = round(_KEYS * scale)
    script = f"for i = ARGV[1] + 0, ARGV[2] + 0 do redis.call({_ADD_ELEMENT[kind]}) end"
    for first in range(0, count, _FILL_STEP):
        server.ok("EVAL", script, 1, _BIG, first, min(first + _FILL_STEP, count) - 1)
    if kind == "stream":
        server.ok("XGROUP", "CREATE", _BIG, "group", 0)
        server.ok("XREADGROUP", "GROUP", "group", "reader", "COUNT", 1000, "STREAMS", _BIG, ">")


def _big_key(kind: str, scale: float, traffic: dict[str, Command] | None = None) -> Figures:
    figures: Figures = {}
    with _shards() as shards, contextlib.ExitStack() as probes:
        _fill(shards.source, kind, scale)
        for name, server in (("source", shards.source), ("target", shards.target)):
            probes.enter_context(_slowest(figures, f"worst {name} PING ms", server, "PING"))
        for column, command in (traffic or {}).items():
            probes.enter_context(_slowest(figures, column, shards.proxy, *command))
        report = shards.move()
        assert shards.target.ok("EXISTS", _BIG) and not shards.source.ok("EXISTS", _BIG)
    return {"seconds": report["seconds"], "longest hold ms": report["longest_hold_ms"]} | figures


def _busy_key(scale: float) -> Figures:
    traffic: dict[str, Command] = {
        "worst write ms": ("HINCRBY", _BIG, "counter", 1),
        "worst read ms": ("HGET", _BIG, "counter"),
        "worst write to another slot ms": ("INCR", _OTHER),
    }
    return _big_key("hash", scale, traffic)


def _alone(measure: Callable[[float], Figures]) -> Callable[[Options], Result]:
    def run(options: Options) -> Result:
        measures = {KEYWAY: lambda: measure(options.scale)} if options.wants(KEYWAY) else {}
        return interleave(measures, options.runs or 1)

    return run


def _rows() -> Iterator[tuple[str, str, str, Callable[[Options], Result]]]:
    for name, origin, layout in (
        ("plain", "a plain shard", _Layout()),
        ("pair", "a cluster's only owner", _Layout(cluster=True)),
        ("cluster", "one of a cluster's 3 owners", _Layout(cluster=True, owners=3)),
        ("scale-out", "all of a cluster's 3 owners", _Layout(True, owners=3, from_all=True)),
    ):
        title = f"{_SLOTS:,} slots of 1M keys of {_VALUE_BYTES} bytes, from {origin}"
        yield name, "reshard", title, functools.partial(_beside_redis_cli, layout)
    for multiple in (1, 10):
        title = f"{_SLOTS:,} slots of {multiple}M keys of 16 bytes"
        yield f"{multiple}m", "reshard", title, _alone(functools.partial(_many_keys, multiple))
    yield "holds", "stalls", "200,000 keys, under 50 clients", _alone(_holds_under_load)
    for kind in (*_ADD_ELEMENT, "string"):
        title = "A string of 256 MB" if kind == "string" else f"A {kind} of 1M elements"
        yield kind, "stalls", title, _alone(functools.partial(_big_key, kind))
    yield "busy", "stalls", "A hash of 1M elements under constant writes", _alone(_busy_key)


BENCHMARKS = [
    Benchmark(f"reshard-{name}", group, title, run) for name, group, title, run in _rows()
]
