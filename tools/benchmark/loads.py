"""Ways to put load on a contender. Any error reply raises."""

import contextlib
import itertools
import math
import statistics
import time
from dataclasses import dataclass
from typing import Callable, Iterable, Protocol, Sequence

from harness import Client, Command, encode

from .rig import Rig

# redis-benchmark replaces this with a number of twelve digits.
RANDOM = "__rand_int__"


@dataclass(frozen=True)
class Served:
    requests: int
    seconds: float
    p50_ms: float
    p99_ms: float


class Load(Protocol):
    def __call__(self, rig: Rig, requests: int) -> Served:
        """Makes at least that many requests."""


@dataclass(frozen=True)
class Repeat:
    """redis-benchmark, for each command in turn. The latencies are those of the slowest."""

    commands: Sequence[Sequence[str]]
    clients: int = 50
    pipeline: int = 1
    keys: int = 100000
    flags: Sequence[str] = ()
    # Many clients take long enough to connect that they need several requests each.
    least_rounds: int = 1

    def __call__(self, rig: Rig, requests: int) -> Served:
        batch = self.clients * self.pipeline
        count = batch * max(self.least_rounds, math.ceil(requests / len(self.commands) / batch))
        parts = [self._run(rig, command, count) for command in self.commands]
        return Served(
            count * len(parts),
            sum(part.seconds for part in parts),
            max(part.p50_ms for part in parts),
            max(part.p99_ms for part in parts),
        )

    def _run(self, rig: Rig, command: Sequence[str], count: int) -> Served:
        address = rig.front.address
        flags = ["-s", address.removeprefix("unix:")] if rig.setup.unix else ["-u", _url(address)]
        flags += ["--cacert", str(rig.lab.certificates.ca)] if rig.setup.tls else []
        flags += f"-c {self.clients} -P {self.pipeline} -r {self.keys} -n {count}".split()
        # The last argument goes by stdin, where it can be of any size.
        load = rig.lab.spawn(
            "redis-benchmark", "--csv", *flags, *self.flags, "-x", *command[:-1], stdin=command[-1]
        )
        status = load.wait()
        assert status == 0 and "Error" not in load.stderr, load.stderr.strip()[-300:]
        rate, _, _, p50, _, p99, _ = (float(f.strip('"\n')) for f in load.stdout.split(",")[-7:])
        return Served(count, count / rate, p50, p99)


def _url(address: str) -> str:
    return address if "://" in address else f"redis://{address}"


# A client's number, what it sends, and the exact bytes that it must receive.
Turn = tuple[int, bytes, bytes]


@dataclass(frozen=True)
class Rounds:
    """Fixed exchanges that redis-benchmark cannot drive, with all clients in step.

    In a phase every client sends, and then every client's reply is compared. The latency is that
    of a whole round of phases.
    """

    phases: Sequence[Sequence[Turn]]
    requests_per_round: int
    opening: Sequence[Turn] = ()

    def __call__(self, rig: Rig, requests: int) -> Served:
        count = 1 + max(number for phase in self.phases for number, _, _ in phase)
        with contextlib.ExitStack() as stack:
            clients = [stack.enter_context(rig.front.client()) for _ in range(count)]
            _play(clients, self.opening)

            def play_round() -> int:
                for phase in self.phases:
                    _play(clients, phase)
                return self.requests_per_round

            served = _time_rounds(play_round, requests)
        return served


def _play(clients: list[Client], phase: Sequence[Turn]) -> None:
    for number, request, _ in phase:
        if request:
            clients[number].send_raw(request)
    for number, _, expected in phase:
        clients[number].expect(expected)


def scan(rig: Rig, requests: int) -> Served:
    """One client walks the keyspace, round and round."""
    with rig.front.client() as client:
        cursor = b"0"

        def next_page() -> int:
            nonlocal cursor
            cursor = client.ok("SCAN", cursor, "COUNT", 100)[0]
            return 1

        return _time_rounds(next_page, requests)


def _time_rounds(play: Callable[[], int], requests: int) -> Served:
    done, moments = 0, [time.perf_counter()]
    while done < requests or len(moments) < 3:
        done += play()
        moments.append(time.perf_counter())
    times = [(end - start) * 1000 for start, end in itertools.pairwise(moments)]
    percentiles = statistics.quantiles(times, n=100, method="inclusive")
    return Served(done, moments[-1] - moments[0], percentiles[49], percentiles[98])


def pipeline(commands: Iterable[Command]) -> bytes:
    return b"".join(encode(*command) for command in commands)
