"""A deployment, and the things that go wrong with it.

No fault here makes a server lose a write that it has acknowledged: servers log each write before
they answer, and a replica catches up before it is promoted. So any loss is Keyway's.
"""

import abc
import os
import random
import time
from typing import Any, Callable

from harness import SLOT_COUNT, Cluster, Error, Lab, Process, Server, Traffic, wait_until
from harness.models import MODELS
from harness.traffic import CLUSTER_KINDS

DURABLE: dict[str, Any] = {"appendonly": "yes", "appendfsync": "no"}
TIMEOUT_SECONDS = 1
MANUAL_FAILOVER_SECONDS = 5  # after which a cluster node gives it up


class Havoc(abc.ABC):
    """Three shards and two proxies. The first shard has a replica, and the last is behind a relay.
    The first proxy is never restarted, so that its memory can be watched."""

    kinds = tuple(MODELS)

    def __init__(self, lab: Lab, seed: int) -> None:
        self.lab = lab
        self.chance = random.Random(seed)
        self.primaries: list[Server] = []
        self.replica = self.start_servers()
        self.relay = lab.relay(self.primaries[2])
        config: dict[str, Any] = self.configure() | {"timeout": f"{TIMEOUT_SECONDS}s"}
        # A sanitizer's quarantine would look like a leak.
        env = {"ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":quarantine_size_mb=1"}
        self.proxies = [lab.proxy(workers=2, env=env, **config) for _ in range(2)]
        self.traffic = Traffic(
            self.proxies, tolerant=True, kinds=self.kinds, groups=70, rate=100, seed=seed
        )
        self.ctl = ["-c", lab.config_file(**config)]
        self.mover: Process | None = None
        self.moves_done = 0
        self.failovers_done = 0

    @abc.abstractmethod
    def start_servers(self) -> Server:
        """Fills `primaries`, and returns the replica."""

    @abc.abstractmethod
    def configure(self) -> dict[str, Any]:
        """The settings that lead to the shards."""

    @abc.abstractmethod
    def first_address(self) -> object:
        """How keywayctl knows the first shard."""

    @abc.abstractmethod
    def promote_replica(self) -> bool:
        """Returns whether that could be done now."""

    def faults(self) -> list[Callable[[], None]]:
        return [
            self.restart_server,
            self.freeze_server,
            self.fail_over,
            self.cut_mid_reply,
            self.kill_links,
            self.restart_proxy,
            self.freeze_proxy,
            self.kill_mover,
        ]

    def restart_server(self) -> None:
        self.chance.choice([*self.primaries, self.replica]).restart()

    def freeze_server(self) -> None:
        self._freeze(self.chance.choice([*self.primaries, self.replica]))

    def fail_over(self) -> None:
        if self.promote_replica():
            self.primaries[0], self.replica = self.replica, self.primaries[0]
            self.failovers_done += 1

    def cut_mid_reply(self) -> None:
        for _ in range(5):
            self.relay.cut_after(self.chance.randrange(1, 100))
            self.traffic.advance(5)

    def kill_links(self) -> None:
        kind = self.chance.choice(["normal", "pubsub"])
        self.chance.choice(self.primaries).ok("CLIENT", "KILL", "TYPE", kind)

    def restart_proxy(self) -> None:
        if self.chance.random() < 0.5:
            self.proxies[1].kill()
        else:
            assert self.proxies[1].stop() == 0
        self.proxies[1].start(wait=False)
        self.proxies[1].wait_listening()

    def freeze_proxy(self) -> None:
        self._freeze(self.chance.choice(self.proxies))

    def kill_mover(self) -> None:
        if self.mover:
            self.mover.kill()

    def _freeze(self, process: Process) -> None:
        with process.frozen():
            time.sleep(self.chance.uniform(0, 2 * TIMEOUT_SECONDS))

    def keep_slots_moving(self) -> None:
        """Resumes a move that failed, or starts the next. Draws alike either way."""
        first = self.chance.randrange(SLOT_COUNT - 1000)
        target = self.chance.choice([self.first_address(), self.primaries[1], self.relay])
        if self.mover and self.mover.running:
            return
        command: list[object] = ["move", f"{first}-{first + 1000}", "--to", target]
        if self.mover and self.mover.returncode != 0:
            command = ["resume"]
        elif self.mover:
            self.moves_done += 1
        self.mover = self.lab.start_ctl(*self.ctl, *command, "--yes")

    def finish_moving(self) -> None:
        if self.mover:
            self.mover.wait(180)
        wait_until(lambda: self.lab.ctl(*self.ctl, "resume", "--yes", status=None).returncode == 0)


class PlainHavoc(Havoc):
    def start_servers(self) -> Server:
        self.primaries = self.lab.servers(3, **DURABLE)
        replica = self.lab.replica(self.primaries[0], **DURABLE)
        self.sentinel = self.lab.sentinel({"one": self.primaries[0]}, down_ms=600_000)
        return replica

    def first_address(self) -> object:
        return f"sentinel://{self.sentinel}/one"

    def configure(self) -> dict[str, Any]:
        return {"shards": [self.first_address(), self.primaries[1], self.relay]}

    def promote_replica(self) -> bool:
        old, new = self.primaries[0], self.replica
        with self.traffic.paused():
            new.wait_synced(old)
            old.kill()
        promoted = not isinstance(self.sentinel("SENTINEL", "FAILOVER", "one"), Error)
        if promoted:
            wait_until(lambda: self._named_port() == new.port, "Sentinel to promote the replica")
            with (old.folder / "server.conf").open("a") as config:
                print("replicaof 127.0.0.1", new.port, file=config)
        old.start()
        return promoted

    def _named_port(self) -> int:
        return int(self.sentinel.ok("SENTINEL", "GET-MASTER-ADDR-BY-NAME", "one")[1])


class ClusterHavoc(Havoc):
    kinds = CLUSTER_KINDS

    def start_servers(self) -> Server:
        nodes = self.lab.servers(
            4,
            cluster=True,
            cluster_replica_no_failover="yes",
            cluster_allow_replica_migration="no",
            **DURABLE,
        )
        self.primaries = Cluster(nodes[:3], nodes[3:]).primaries
        return nodes[3]

    def first_address(self) -> object:
        return self.primaries[0]

    def configure(self) -> dict[str, Any]:
        self.primaries[2].ok("CONFIG", "SET", "cluster-announce-port", self.relay.port)
        self.primaries[2].ok("CONFIG", "REWRITE")
        for node in self.primaries:
            wait_until(lambda: f"{self.relay}@".encode() in node.ok("CLUSTER", "NODES"))
        return {"cluster": self.primaries[:2]}

    def promote_replica(self) -> bool:
        # A Redis 7 replica does not know that a slot is half moved, and would drop its keys.
        self.finish_moving()
        old, new = self.primaries[0], self.replica
        new.wait_synced(old)
        # The others deny their votes to a replica that has not heard of the latest move.
        new.ok("CLUSTER", "FAILOVER")
        given_up = time.monotonic() + MANUAL_FAILOVER_SECONDS + 1
        wait_until(lambda: not old.is_primary or time.monotonic() > given_up)
        if not new.is_primary:
            return False
        old.wait_synced(new)
        return True
