"""Small groups of keys whose every reply is known in advance.

One thread owns a model and waits for each step's replies, so any other reply is a lost, doubled,
stale or misdelivered one.
"""

import abc
import random
import time
from typing import Iterator

from .resp import Argument, Reply

Probe = tuple[Argument, ...]
# Commands with the replies they must get.
Step = Iterator[tuple[Probe, Reply]]


class Model(abc.ABC):
    # Whether a step with an unknown outcome must still have been applied whole or not at all.
    atomic = True

    def __init__(self, name: str, rng: random.Random) -> None:
        self.name = name
        self.rng = rng
        self.version = 0

    @abc.abstractmethod
    def state(self) -> dict[Probe, Reply]:
        """Reads that cover all the keys, with the replies they must get now."""

    @abc.abstractmethod
    def write(self) -> Step:
        """One pipeline. The state is brought up to date before each command is yielded."""

    def _count(self) -> bytes | None:
        return b"%d" % self.version if self.version else None

    def _next_value(self) -> bytes:
        self.version += 1
        return f"{self.name}={self.version}".encode()


class Counter(Model):
    def state(self) -> dict[Probe, Reply]:
        return {("GET", self.name): self._count()}

    def write(self) -> Step:
        for _ in range(self.rng.randint(1, 5)):
            self.version += 1
            yield ("INCR", self.name), self.version


class Register(Model):
    value: bytes | None = None

    def state(self) -> dict[Probe, Reply]:
        return {("GET", self.name): self.value}

    def write(self) -> Step:
        old = self.value
        if self.rng.random() < 0.4:
            self.value = None
            yield ("DEL", self.name), int(old is not None)
        else:
            self.value = self._next_value()
            yield ("SET", self.name, self.value, "GET"), old


class Expiry(Model):
    deadline = -2

    def state(self) -> dict[Probe, Reply]:
        return {("PEXPIRETIME", self.name): self.deadline}

    def write(self) -> Step:
        old = self.deadline
        self.deadline = (int(time.time()) + 86400) * 1000 + self.rng.randrange(10**8)
        if old == -2:
            yield ("SET", self.name, "x", "PXAT", self.deadline), "OK"
        elif self.rng.random() < 0.3:
            self.deadline = -1
            yield ("PERSIST", self.name), int(old > 0)
        else:
            yield ("PEXPIREAT", self.name, self.deadline), 1


class Members(Model):
    members: frozenset[int] = frozenset()

    def state(self) -> dict[Probe, Reply]:
        return {("SMISMEMBER", self.name, *range(8)): [int(n in self.members) for n in range(8)]}

    def write(self) -> Step:
        member = self.rng.randrange(8)
        self.members ^= {member}
        yield ("SADD" if member in self.members else "SREM", self.name, member), 1


class MultiKey(Model):
    """Keys in several slots."""

    atomic = False
    value: bytes | None = None

    def _values(self) -> dict[str, bytes | None]:
        return {f"{self.name}:{n}": self.value and self.value + b"/%d" % n for n in range(4)}

    def state(self) -> dict[Probe, Reply]:
        return {("GET", key): value for key, value in self._values().items()}

    def write(self) -> Step:
        keys = list(self._values())
        yield ("MGET", *keys), list(self._values().values())
        if self.value and self.rng.random() < 0.3:
            self.value = None
            yield ("DEL", *keys), len(keys)
        else:
            self.value = self._next_value()
            pairs: list[Probe] = [(key, value or b"") for key, value in self._values().items()]
            yield ("MSET", *(word for pair in pairs for word in pair)), "OK"


class _Pair(Model):
    """Two counters in one slot that always change together."""

    def _keys(self) -> tuple[str, str]:
        return f"{{{self.name}}}:left", f"{{{self.name}}}:right"

    def state(self) -> dict[Probe, Reply]:
        return {("GET", key): self._count() for key in self._keys()}


class Transaction(_Pair):
    def write(self) -> Step:
        yield ("MULTI",), "OK"
        for key in self._keys():
            yield ("INCR", key), "QUEUED"
        self.version += 1
        yield ("EXEC",), [self.version] * 2


class Script(_Pair):
    SOURCE = "return {redis.call('INCR', KEYS[1]), redis.call('INCR', KEYS[2])}"

    def write(self) -> Step:
        self.version += 1
        yield ("EVAL", self.SOURCE, 2, *self._keys()), [self.version] * 2


MODELS: dict[str, type[Model]] = {
    "counter": Counter,
    "register": Register,
    "expiry": Expiry,
    "members": Members,
    "multikey": MultiKey,
    "multi": Transaction,
    "lua": Script,
}
