"""Replicas answer only those who ask for that, and only for their own shard's slots."""

from typing import Any

import pytest

from harness import Client, Lab, Server, key_slot, wait_until


class Replicated:
    """Two shards with a replica each. `b` is on the first."""

    def __init__(self, lab: Lab, kind: str) -> None:
        if kind == "cluster":
            cluster = lab.cluster(2, replicas=1, cluster_replica_no_failover="yes")
            self.primaries, self.replicas = cluster.primaries, cluster.replicas
        else:
            self.primaries = lab.servers(2)
            self.replicas = [lab.replica(primary) for primary in self.primaries]
        self.config: dict[str, Any] = {"cluster" if kind == "cluster" else "shards": self.primaries}
        self.readers = lab.address()
        self.proxy = lab.proxy(listen_readers=self.readers, timeout="1s", **self.config)
        self.proxy.ok("SET", "b", "old")
        self.replicas[0].wait_synced(self.primaries[0])


@pytest.fixture(params=["plain", "cluster"])
def shards(request: pytest.FixtureRequest, lab: Lab) -> Replicated:
    return Replicated(lab, request.param)


def reads_from(client: Client, server: Server) -> bool:
    before = server.calls("get")
    client.ok("GET", "b")
    return server.calls("get") > before


def test_only_those_who_ask_read_from_replicas(shards: Replicated) -> None:
    primary, replica = shards.primaries[0], shards.replicas[0]
    client, reader = shards.proxy.client(), Client(shards.readers)
    wait_until(lambda: reads_from(reader, replica), "the reader endpoint to use the replica")
    assert reads_from(client, primary)
    client.ok("READONLY")
    wait_until(lambda: reads_from(client, replica), "READONLY to use the replica")

    script = ("EVAL", "return redis.call('APPEND', KEYS[1], '2')", 1, "b")
    writes: list[Any] = [("APPEND", "b", 1), script, ("MULTI",), ("GET", "b"), ("EXEC",)]
    assert reader.pipeline(writes) == [4, 5, "OK", "QUEUED", [b"old12"]]
    client.ok("READWRITE")
    assert reads_from(client, primary)
    reader.ok("RESET")
    assert reads_from(reader, replica)


@pytest.mark.parametrize("fault", ["kill", "freeze", "unlink"])
def test_reads_fall_back_to_the_primary(shards: Replicated, fault: str) -> None:
    primary, replica = shards.primaries[0], shards.replicas[0]
    reader = Client(shards.readers)
    wait_until(lambda: reads_from(reader, replica))
    if fault == "unlink":
        replica.ok("CONFIG", "SET", "replica-serve-stale-data", "no", "masterauth", "wrong")
        replica.ok("CLIENT", "KILL", "TYPE", "master")
    else:
        getattr(replica, fault)()
    replies = reader.pipeline([("GET", "b"), ("MGET", "b", "a")] * 20)
    assert replies == [b"old", [b"old", None]] * 20
    assert reads_from(reader, primary)


def test_a_replica_never_answers_for_a_slot_that_has_moved_away(
    lab: Lab, shards: Replicated
) -> None:
    replica, reader = shards.replicas[0], Client(shards.readers)
    wait_until(lambda: reads_from(reader, replica))
    replica.ok("CLIENT", "PAUSE", 60000, "WRITE")  # it keeps its copy, and serves reads
    slot = key_slot("b")
    move = ("move", f"{slot}-{slot}", "--to", shards.primaries[1], "--yes")
    lab.ctl("-c", lab.config_file(**shards.config), *move)
    shards.proxy.ok("SET", "b", "new")
    shards.replicas[1].wait_synced(shards.primaries[1])
    assert replica("DBSIZE") == 1 or "cluster" in shards.config  # some drop a lost slot's keys
    assert reader.pipeline([("GET", "b"), ("MGET", "b", "a")]) == [b"new", [b"new", None]]
    wait_until(lambda: reads_from(reader, shards.replicas[1]))
