"""A cluster slot that is moved by hand, one step at a time."""

import pytest

from harness import Deployment, Server, encode, key_slot, wait_until

pytestmark = pytest.mark.deploy(spares=0)
SLOT = key_slot("a")


class Migration:
    def __init__(self, source: Server, target: Server) -> None:
        self.source, self.target = source, target
        target.ok("CLUSTER", "SETSLOT", SLOT, "IMPORTING", source.node_id)
        source.ok("CLUSTER", "SETSLOT", SLOT, "MIGRATING", target.node_id)

    def move(self, *keys: str | bytes) -> None:
        self.source.ok("MIGRATE", "127.0.0.1", self.target.port, "", 0, 60000, "KEYS", *keys)

    def finish(self) -> None:
        if keys := self.source.ok("CLUSTER", "GETKEYSINSLOT", SLOT, 100):
            self.move(*keys)
        for node in (self.target, self.source):
            node.ok("CLUSTER", "SETSLOT", SLOT, "NODE", self.target.node_id)


def test_every_way_of_running_a_command_follows_ask(clustered: Deployment) -> None:
    client = clustered.client()
    client.ok("MSET", "a", 1, "b", 2)
    client.ok("RPUSH", "{a}list", "x")
    Migration(clustered.shards[2], clustered.shards[0]).move("a", "{a}list")
    assert client("INCR", "a") == 2
    assert client("MGET", "b", "a") == [b"2", b"2"]
    assert client("EVAL", "return redis.call('incr', KEYS[1])", 1, "a") == 3
    assert client.pipeline([("MULTI",), ("INCR", "a"), ("PING",), ("EXEC",)])[-1] == [4, "PONG"]
    assert client.pipeline([("WATCH", "a"), ("MULTI",), ("INCR", "a"), ("EXEC",)])[-1] == [5]
    assert client("BLPOP", "{a}list", 0) == [b"{a}list", b"x"]


def test_nothing_overtakes_a_command_that_waits_for_a_half_moved_slot(
    clustered: Deployment,
) -> None:
    client = clustered.client()
    client.ok("MSET", "a", 1, "{a}2", 1)
    migration = Migration(clustered.shards[2], clustered.shards[0])
    migration.move("{a}2")
    client.send_raw(encode("MSET", "a", 10, "{a}2", 10) + encode("INCR", "a"))
    wait_until(lambda: "errorstat_TRYAGAIN" in migration.source.info("errorstats"))
    migration.finish()
    assert [client.read(), client.read()] == ["OK", 11]


@pytest.mark.deploy(timeout="300ms")
def test_a_slot_left_half_moved_gives_an_error_that_says_so(clustered: Deployment) -> None:
    client = clustered.client()
    client.ok("MSET", "a", 1, "{a}2", 1)
    Migration(clustered.shards[2], clustered.shards[0]).move("a")
    error = client("MGET", "a", "{a}2")
    assert error.code == "ERR" and "half moved" in error


def test_a_script_that_raises_a_redirect_runs_once(clustered: Deployment) -> None:
    client = clustered.client()
    script = "redis.call('incr', KEYS[1]) error(redis.error_reply('LOADING not really'))"
    assert "not really" in client("EVAL", script, 1, "a")
    assert client("GET", "a") == b"1"
