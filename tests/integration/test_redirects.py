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


def test_commands_on_a_half_moved_slots_two_halves_run_in_order(clustered: Deployment) -> None:
    client = clustered.client()
    client.ok("MSET", "a", 0, "{a}pointer", 0)
    migration = Migration(clustered.shards[2], clustered.shards[0])
    migration.move("a")
    client.ok("DBSIZE")  # which makes the proxy look
    migration.target.ok("CLIENT", "PAUSE", 30000, "WRITE")
    client.send_raw(encode("SET", "a", 1) + encode("SET", "{a}pointer", 1))
    wait_until(lambda: migration.target.info("clients")["blocked_clients"] == "1")
    assert migration.source("GET", "{a}pointer") == b"0"
    migration.target.ok("CLIENT", "UNPAUSE")
    assert [client.read(), client.read()] == ["OK", "OK"]


@pytest.mark.deploy(timeout="300ms")
def test_a_slot_left_half_moved_gives_an_error_that_says_so(clustered: Deployment) -> None:
    client = clustered.client()
    client.ok("MSET", "a", 1, "{a}2", 1)
    Migration(clustered.shards[2], clustered.shards[0]).move("a")
    error = client("MGET", "a", "{a}2")
    assert error.code == "ERR" and "half moved" in error


def test_a_script_that_raises_a_redirect_runs_once(clustered: Deployment) -> None:
    client = clustered.client()
    for ending in ("error", "return "):
        script = f"redis.call('incr', KEYS[1]) {ending}(redis.error_reply('LOADING not really'))"
        assert "not really" in client("EVAL", script, 1, "a")
    assert client("GET", "a") == b"2"


@pytest.mark.parametrize("overtaken", [False, True])
def test_a_write_refused_in_an_outage_is_sent_again_unless_overtaken(
    clustered: Deployment, overtaken: bool
) -> None:
    node = clustered.shards[2]
    relay = clustered.lab.relay(node)
    node.ok("CONFIG", "SET", "cluster-announce-port", relay.port)
    client = clustered.client()
    wait_until(lambda: client("GET", "a") is None and [b"GET", b"a"] in relay.requests)
    first, second = relay.pause_at("set a 1"), relay.pause_at("set a 2" if overtaken else "get a")
    client.send_raw(encode("SET", "a", 1) + encode(*(("SET", "a", 2) if overtaken else ("PING",))))
    first.wait()
    node.ok("CLUSTER", "DELSLOTS", SLOT)
    first.release()
    wait_until(lambda: "errorstat_CLUSTERDOWN" in node.info("errorstats"))
    node.ok("CLUSTER", "ADDSLOTS", SLOT)
    wait_until(lambda: node.client().fields("CLUSTER", "INFO")["cluster_state"] == "ok")
    second.release()
    reply, _ = client.read(), client.read()
    assert (reply.code if overtaken else reply) == ("CLUSTERDOWN" if overtaken else "OK")
    assert node("GET", "a") == (b"2" if overtaken else b"1")
