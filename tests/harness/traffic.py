"""Background traffic in which every reply is checked."""

import collections
import contextlib
import itertools
import random
import threading
import time
from typing import Iterator, Self, Sequence

from .client import Client
from .models import MODELS, Model, Probe
from .resp import Error, Reply
from .service import Service
from .wait import wait_until

# No failure of a shard or proxy excuses these.
_NEVER_TOLERATED = ("MOVED", "ASK", "TRYAGAIN", "CROSSSLOT", "WRONGTYPE")

# A cluster's MIGRATE sends the time that a key has left, so its expiry slips while in transit.
CLUSTER_KINDS = tuple(kind for kind in MODELS if kind != "expiry")

_runs = itertools.count()


class Traffic:
    """Runs inside a `with` block, and verifies every key at its end.

    Each step goes through a random one of `proxies`. Any error fails the test unless `tolerant`.
    Then a failed write may have been applied, or may yet be, but only once: its keys are set aside
    until the final verification, and fresh ones take their place.
    """

    def __init__(
        self,
        proxies: Sequence[Service],
        tolerant: bool = False,
        kinds: Sequence[str] = tuple(MODELS),
        groups: int = 140,
        rate: float = 200,
        threads: int = 2,
        seed: int = 1,
    ) -> None:
        """`groups` is the number of models, and `rate` the most steps a second."""
        self.proxies = list(proxies)
        self.tolerant = tolerant
        prefix = f"traffic{next(_runs)}"
        types = [MODELS[kinds[index % len(kinds)]] for index in range(groups // threads)]
        self._drivers = [
            _Driver(self, f"{prefix}:{index}", types, threads / rate, f"{seed}:{index}")
            for index in range(threads)
        ]

    @property
    def steps(self) -> int:
        """How many steps got the right replies."""
        return sum(driver.steps for driver in self._drivers)

    @property
    def errors(self) -> collections.Counter[str]:
        """The errors that were tolerated."""
        return sum((driver.errors.copy() for driver in self._drivers), collections.Counter())

    @property
    def longest_wait(self) -> float:
        return max(driver.longest_wait for driver in self._drivers)

    def __enter__(self) -> Self:
        for driver in self._drivers:
            driver.start()
        try:
            wait_until(lambda: self._check() and all(d.warm for d in self._drivers), "first writes")
        except BaseException:
            self._stop()
            raise
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        try:
            if not failure:
                self.advance(len(self._drivers))
        finally:
            self._stop()
        if not failure:
            self.verify()

    def advance(self, steps: int = 50) -> None:
        """Waits until `steps` more steps have succeeded."""
        goal = self.steps + steps
        wait_until(lambda: self._check() and self.steps >= goal, "traffic to advance")

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Nothing is in flight inside, so that a replica can catch up before a failover."""
        with contextlib.ExitStack() as locks:
            for driver in self._drivers:
                locks.enter_context(driver.busy)
            yield

    def verify(self) -> None:
        """Reads every key through every running proxy. Traffic must be paused or over."""
        self._check()
        running = [proxy for proxy in self.proxies if proxy.running]
        assert running, "no proxy is left to verify through"
        for proxy in running:
            with proxy.client() as client:
                for driver in self._drivers:
                    for atomic, states in driver.outcomes():
                        self._verify(client, atomic, states)

    def _verify(self, client: Client, atomic: bool, states: list[dict[Probe, Reply]]) -> None:
        def read() -> dict[Probe, Reply] | None:
            replies = client.pipeline(states[0])
            if self.tolerant and any(map(_find_error, replies)):
                return None
            return dict(zip(states[0], replies))

        found = wait_until(read, f"an answer to {list(states[0])}")
        each_known = all(any(s[probe] == reply for s in states) for probe, reply in found.items())
        assert found in states if atomic else each_known, f"found {found}, expected one of {states}"

    def _check(self) -> bool:
        for driver in self._drivers:
            if driver.failure:
                raise AssertionError(f"checked traffic: {driver.failure!r}") from driver.failure
        return True

    def _stop(self) -> None:
        for driver in self._drivers:
            driver.stopping.set()
        for driver in self._drivers:
            driver.join()


class _Driver(threading.Thread):
    def __init__(
        self, traffic: Traffic, prefix: str, types: list[type[Model]], interval: float, seed: str
    ) -> None:
        super().__init__(daemon=True)
        self.steps = 0
        self.errors: collections.Counter[str] = collections.Counter()
        self.longest_wait = 0.0
        self.failure: Exception | None = None
        self.warm = False
        self.busy = threading.Lock()
        self.stopping = threading.Event()
        self._traffic = traffic
        self._interval = interval
        self._rng = random.Random(seed)
        self._names = (f"{prefix}:{number}" for number in itertools.count())
        self._models = [kind(next(self._names), self._rng) for kind in types]
        self._set_aside: list[tuple[bool, list[dict[Probe, Reply]]]] = []
        self._clients: dict[Service, Client] = {}

    def outcomes(self) -> list[tuple[bool, list[dict[Probe, Reply]]]]:
        """For each model: whether it is atomic, and the states it may be in."""
        return self._set_aside + [(model.atomic, [model.state()]) for model in self._models]

    def run(self) -> None:
        try:
            for index in range(len(self._models)):
                self._write(index)
            self.warm = True
            while not self.stopping.wait(self._interval):
                index = self._rng.randrange(len(self._models))
                with self.busy:
                    if self._rng.random() < 0.3:
                        self._exchange(list(self._models[index].state().items()))
                    else:
                        self._write(index)
        except Exception as failure:
            self.failure = failure
        finally:
            for client in self._clients.values():
                client.close()

    def _write(self, index: int) -> None:
        model = self._models[index]
        states = [model.state()]
        step = []
        for pair in model.write():
            step.append(pair)
            states.append(model.state())
        confirmed = self._exchange(step)
        if confirmed < len(step):
            self._set_aside.append((model.atomic, states[confirmed:]))
            self._models[index] = type(model)(next(self._names), self._rng)

    def _exchange(self, step: list[tuple[Probe, Reply]]) -> int:
        """Returns how many commands were answered before the first tolerated error."""
        proxy = self._rng.choice(self._traffic.proxies)
        started = time.monotonic()
        try:
            if proxy not in self._clients:
                self._clients[proxy] = proxy.client()
            replies = self._clients[proxy].pipeline(command for command, _ in step)
        except ConnectionError as failure:
            if proxy in self._clients:
                self._clients.pop(proxy).close()
            replies = [Error(f"CLOSED {failure}")]
        self.longest_wait = max(self.longest_wait, time.monotonic() - started)
        for position, ((command, expected), reply) in enumerate(zip(step, replies)):
            error = _find_error(reply)
            if error and self._traffic.tolerant and error.code not in _NEVER_TOLERATED:
                self.errors[error] += 1
                return position
            assert reply == expected, f"{command} via {proxy}: got {reply!r}, expected {expected!r}"
        self.steps += 1
        return len(step)


def _find_error(reply: Reply) -> Error | None:
    items = reply if isinstance(reply, list) else [reply]
    return next((item for item in items if isinstance(item, Error)), None)
