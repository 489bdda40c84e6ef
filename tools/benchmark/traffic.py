"""Measures one kind of traffic on each contender."""

import contextlib
import functools
import itertools
from dataclasses import dataclass
from typing import Callable, ContextManager, Iterable, Sequence

from harness import Command, Error

from . import usage
from .loads import Load
from .model import Benchmark, Figures, Options, Result, interleave
from .rig import KEYWAY, PEERS, REDIS, Rig, Setup, is_installed, start

CPU = "CPU µs/request"
THROUGHPUT = "requests/s"
P50, P99 = "p50 ms", "p99 ms"

_FILL_BATCH = 2000


@dataclass(frozen=True)
class Traffic:
    load: Load
    # Commands that store what the load reads.
    data: Callable[[], Iterable[Command]] = tuple
    setup: Setup = Setup()
    # The peers that support it. One Redis stands in if none is installed.
    peers: Sequence[str] = PEERS
    with_redis: bool = False
    runs: int = 3
    # For a load that is slow to start: how many requests to make, with no trial.
    requests: int | None = None
    count_system_calls: bool = False
    # What else goes on meanwhile.
    during: Callable[[Rig], ContextManager[object]] = contextlib.nullcontext
    # Commands for every shard, sent around the proxy.
    on_shards: Sequence[Command] = ()

    def row(self, name: str, group: str, title: str, tenfold_of: str | None = None) -> Benchmark:
        return Benchmark(name, group, title, self.measure, tenfold_of)

    def measure(self, options: Options) -> Result:
        names = [KEYWAY, *filter(is_installed, self.peers)]
        if self.with_redis or len(names) == 1 or REDIS in (options.contenders or ()):
            names.append(REDIS)
        with contextlib.ExitStack() as stack:
            entries = {
                name: _Entry(self, stack.enter_context(start(name, self.setup)), options.seconds)
                for name in filter(options.wants, names)
            }
            runs = options.runs or self.runs
            result = interleave({name: entry.measure for name, entry in entries.items()}, runs)
            if self.count_system_calls:
                for name, figures in result.figures.items():
                    figures |= entries[name].count_system_calls()
        return result


@dataclass
class _Entry:
    traffic: Traffic
    rig: Rig
    seconds: float

    @functools.cached_property
    def _requests(self) -> int:
        """Stores the data, warms up, and finds how many requests take about `seconds`."""
        self._fill()
        if self.traffic.requests:
            return self.traffic.requests
        requests = 1
        while True:
            served = self.traffic.load(self.rig, requests)
            if served.seconds >= self.seconds / 5:
                return int(served.requests / served.seconds * self.seconds)
            requests = served.requests * 4

    def _fill(self) -> None:
        for shard, command in itertools.product(self.rig.shards, self.traffic.on_shards):
            shard.ok(*command)
        commands = iter(self.traffic.data())
        with self.rig.front.client() as client:
            while replies := client.pipeline(itertools.islice(commands, _FILL_BATCH)):
                errors = [reply for reply in replies if isinstance(reply, Error)]
                assert not errors, errors[0]

    def measure(self) -> Figures:
        requests = self._requests
        with self.traffic.during(self.rig):
            before = self._counters()
            served = self.traffic.load(self.rig, requests)
            costs = {key: n - before[key] for key, n in self._counters().items()}
        return {
            THROUGHPUT: served.requests / served.seconds,
            P50: served.p50_ms,
            P99: served.p99_ms,
        } | {key: cost / served.requests for key, cost in costs.items()}

    def _counters(self) -> Figures:
        return {
            CPU: usage.cpu_microseconds(self.rig.front),
            "shards' CPU µs/request": usage.cpu_microseconds(*self.rig.shards),
            "wake-ups/request": usage.wake_ups(self.rig.front),
        }

    def count_system_calls(self) -> Figures:
        """Takes a run of its own, since counting slows them down."""
        calls = usage.system_calls_per_request(
            self.rig.lab,
            self.rig.front,
            lambda: self.traffic.load(self.rig, self._requests).requests,
        )
        return {} if calls is None else {"system calls/request": calls}
