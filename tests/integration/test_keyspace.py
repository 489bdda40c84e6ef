"""SCAN, KEYS, DBSIZE, RANDOMKEY and the flushes see all shards as one keyspace."""

from typing import Any, Callable

import pytest

from harness import Argument, Client, Deployment, Lab, Twins
from harness import even_ranges, key_slot, keys_in, wait_until

KEYS = {b"key:%d" % number for number in range(1000)}


def fill(client: Client) -> None:
    client.ok("MSET", *(word for key in KEYS for word in (key, b"1")))
    client.ok("GET", "a")  # keywayctl minds connections whose last command was a write


def scan(
    client: Client, *options: Argument, between: Callable[[set[bytes]], None] = lambda _: None
) -> set[bytes]:
    seen: set[bytes] = set()
    cursor = 0
    while True:
        text, keys = client.ok("SCAN", cursor, *options)
        cursor = int(text)
        assert 0 <= cursor < 2**53  # some libraries keep it in a double
        seen.update(keys)
        if cursor == 0:
            return seen
        between(seen)


def after(count: int, action: Callable[[], None]) -> Callable[[set[bytes]], None]:
    """Acts once, when a scan has seen `count` keys."""
    pending = [action]

    def check(seen: set[bytes]) -> None:
        if len(seen) >= count and pending:
            pending.pop()()

    return check


@pytest.mark.deploy(spares=0)
def test_the_keyspace_looks_like_one_redis(deployment: Deployment) -> None:
    for protocol in (2, 3):
        both = Twins(deployment, protocol)
        both.run(
            """
            FLUSHALL
            RANDOMKEY
            KEYS *
            SADD q1 x
            RANDOMKEY
            MSET a 1 b 2 bar 3
            DBSIZE
            KEYS b*
            SCAN x
            SCAN 0 COUNT 0
            SCAN 0 MATCH
            FLUSHDB never
            MULTI
            FLUSHDB ASYNC
            SET a 1
            DBSIZE
            EXEC
            """,
            ordered=False,
        )
    client = both.proxied
    client.ok("FLUSHALL")
    fill(client)
    assert scan(client, "COUNT", 10) == set(client("KEYS", "*")) == KEYS
    assert scan(client, "MATCH", "key:99?") == {b"key:99%d" % digit for digit in range(10)}
    assert len({client("RANDOMKEY") for _ in range(30)} & KEYS) > 20
    client.ok("SADD", "q1", "x")
    assert scan(client, "TYPE", "set", "COUNT", 500) == {b"q1"}


@pytest.mark.deploy(spares=0)
def test_databases_are_apart(plain: Deployment) -> None:
    Twins(plain).run(
        """
        MSET a 1 b 2
        MOVE a 1
        MOVE b 0
        MOVE b 99
        MOVE b x
        COPY b q1 DB 1
        COPY b q1 DB 99
        SELECT 1
        KEYS *
        DBSIZE
        FLUSHDB
        RANDOMKEY
        SELECT 0
        RANDOMKEY
        """,
        ordered=False,
    )


@pytest.mark.deploy(spares=0)
def test_only_the_owners_copy_of_a_key_counts(plain: Deployment) -> None:
    client = plain.client()
    first, _, last = even_ranges(3)
    for key in keys_in(last, 200) + keys_in(first, 5, "__keyway__:partial"):
        plain.shards[0].ok("SET", key, 1)
    assert (client("KEYS", "*"), scan(client), client("RANDOMKEY")) == ([], set(), None)
    client.ok("SET", "b", 1)
    assert (client("KEYS", "*"), scan(client), client("RANDOMKEY")) == ([b"b"], {b"b"}, b"b")


def test_a_scan_returns_every_key_across_a_reshard(deployment: Deployment) -> None:
    client = deployment.client()
    fill(client)
    first, _, last = deployment.shards
    moves = [
        (500, lambda: deployment.move(16000, 16383, first)),  # to a shard that is done
        (200, lambda: deployment.move(15500, 15999, first)),  # to the one being scanned
        (900, lambda: deployment.move(0, 300, last)),
    ]
    for count, move in moves:
        assert scan(client, "COUNT", 10, between=after(count, move)) == KEYS


@pytest.mark.deploy(spares=0)
def test_a_scan_returns_every_key_though_its_shard_restarts(deployment: Deployment) -> None:
    """The new process hashes keys differently, so the old one's cursor means nothing to it."""
    client = deployment.client()
    fill(client)

    def restart() -> None:
        for shard in deployment.shards:
            shard.ok("SAVE")
            shard.restart()
        wait_until(lambda: client("MGET", "a", "b", "q1") == [None] * 3)

    assert scan(client, "COUNT", 10, between=after(500, restart)) == KEYS


@pytest.mark.parametrize("overseer", ["sentinel", "cluster"])
def test_a_scan_returns_every_key_though_its_shard_fails_over(lab: Lab, overseer: str) -> None:
    """The replica has the same keys, but in another order."""
    if overseer == "cluster":
        primary, replica = lab.cluster(1, replicas=1).nodes
        flag, shard = "cluster", str(primary)
    else:
        primary = lab.server()
        replica = lab.replica(primary)
        flag, shard = "shards", f"sentinel://{lab.sentinel({'one': primary})}/one"
    config: dict[str, Any] = {flag: [shard]}
    client = lab.proxy(**config).client()
    fill(client)
    replica.wait_synced(primary)

    def fail_over() -> None:
        lab.ctl(f"--{flag}", shard, "failover", shard, "--yes")
        wait_until(lambda: client("GET", "a") is None and replica.calls("get"), "the new primary")

    assert scan(client, "COUNT", 10, between=after(500, fail_over)) == KEYS
    assert primary.calls("scan") and replica.calls("scan")


@pytest.mark.deploy(spares=0)
@pytest.mark.parametrize("source, target", [(2, 0), (0, 2)])
def test_a_scan_finds_the_keys_of_a_slot_that_stays_half_moved(
    clustered: Deployment, source: int, target: int
) -> None:
    client, old, new = clustered.client(), clustered.shards[source], clustered.shards[target]
    tag = b"a" if source == 2 else b"b"
    moving = [b"{%b}%d" % (tag, number) for number in range(1000)]
    client.pipeline([("SET", key, 1) for key in [*KEYS, *moving]])
    new.ok("CLUSTER", "SETSLOT", key_slot(tag), "IMPORTING", old.node_id)
    old.ok("CLUSTER", "SETSLOT", key_slot(tag), "MIGRATING", new.node_id)
    client.ok("DBSIZE")  # which makes the proxy look, so that no change shows during the scan

    def migrate() -> None:
        old.ok("MIGRATE", "127.0.0.1", new.port, "", 0, 60000, "KEYS", *moving[1:])

    assert scan(client, "COUNT", 50, between=after(500, migrate)) == KEYS | set(moving)


def test_scans_are_whole_while_shards_come_and_go(plain: Deployment) -> None:
    client = plain.client()
    fill(client)
    for verb in ("add", "remove"):
        mover = plain.start_ctl(verb, *plain.spares, "--yes")
        while mover.running:
            assert scan(client, "COUNT", 100) == KEYS
            assert sorted(client("KEYS", "*")) == sorted(KEYS)
        mover.finish()
    plain.scale_out()
    assert scan(client, "COUNT", 10, between=after(800, plain.scale_in)) == KEYS


def test_no_key_survives_a_flush_during_a_move(plain: Deployment) -> None:
    client = plain.client()
    fill(client)
    target = plain.lab.relay(plain.spares[0])
    pause = target.pause_at("restore", skip=20)
    mover = plain.start_ctl("add", target, "--yes")
    pause.wait()
    assert client("FLUSHALL") == "OK"
    pause.release()
    mover.finish()
    assert client("DBSIZE") == 0
