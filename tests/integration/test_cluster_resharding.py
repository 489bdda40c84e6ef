"""keywayctl on a cluster."""

import json
import signal
from typing import Any

import pytest

from harness import Deployment, Lab, Server, key_slot, keys_in, server_version, wait_until

ATOMIC = server_version() >= (
    ("valkey", (9,)) if server_version()[0] == "valkey" else ("redis", (8, 4))
)
LIBRARY = "#!lua name=app\nredis.register_function('one', function() return 1 end)"
SLOT = key_slot("a")


def status(deployment: Deployment) -> Any:
    return json.loads(deployment.ctl("status", "--json").stdout)


def fill(deployment: Deployment, count: int = 3000, size: int = 10) -> list[str]:
    keys = [f"key:{number}" for number in range(count)]
    deployment.client().pipeline([("SET", key, key.ljust(size)) for key in keys])
    return keys


def assert_whole(deployment: Deployment, keys: list[str]) -> None:
    values = deployment.client().ok("MGET", *keys)
    assert [value.decode().strip() for value in values] == keys
    deployment.ctl("check")


def is_alone(node: Server) -> bool:
    return len(node.ok("CLUSTER", "NODES").splitlines()) == 1 and not node.keys()


def test_scaling_out_and_in_is_invisible(clustered: Deployment) -> None:
    keys = fill(clustered)
    clustered.proxy.ok("FUNCTION", "LOAD", LIBRARY)
    clustered.add_proxy()
    with clustered.traffic() as traffic:
        output = clustered.ctl("scale", 5, "--yes").stdout
        assert ("atomically" if ATOMIC else "key by key") in output
        assert {shard["slots"] for shard in status(clustered)["shards"]} == {3276, 3277}
        assert [spare("FCALL", "one", 0) for spare in clustered.spares] == [1, 1]
        traffic.advance()
        clustered.ctl("scale", 3, "--yes")
        assert all(is_alone(spare) for spare in clustered.spares)
        clustered.ctl("add", clustered.spares[0], "--yes")
    assert_whole(clustered, keys)
    assert len(status(clustered)["proxies"]) == 2


def test_shard_joins_and_leaves_with_its_replica(clustered: Deployment) -> None:
    keys = fill(clustered)
    primary, replica = clustered.spares
    clustered.ctl("add", f"localhost:{primary.port}", "--replica", replica, "--yes")
    replica.wait_synced(primary)
    assert replica.keys() == primary.keys() != set()
    assert "not a shard" in clustered.ctl("remove", replica, "--yes", status=2).stderr
    clustered.ctl("remove", primary, "--yes")
    assert is_alone(primary) and is_alone(replica)
    assert all(len(node.ok("CLUSTER", "NODES").splitlines()) == 3 for node in clustered.shards)
    assert_whole(clustered, keys)


@pytest.mark.deploy(spares=0)
def test_resume_finishes_a_slot_left_at_any_step(clustered: Deployment) -> None:
    source, target = clustered.shards[2], clustered.shards[0]
    client = clustered.client()
    keys = []
    for steps in range(1, 6):
        slot = SLOT + steps
        tag = keys_in(slot, 1)[0]
        pair = [f"{{{tag}}}1", f"{{{tag}}}2"]
        client.ok("MSET", pair[0], pair[0], pair[1], pair[1])
        keys += pair
        migrate = ("MIGRATE", "127.0.0.1", target.port, "", 0, 60000, "KEYS")
        procedure: list[tuple[Server, tuple[Any, ...]]] = [
            (target, ("CLUSTER", "SETSLOT", slot, "IMPORTING", source.node_id)),
            (source, ("CLUSTER", "SETSLOT", slot, "MIGRATING", target.node_id)),
            (source, (*migrate, pair[0])),
            (source, (*migrate, pair[1])),
            (target, ("CLUSTER", "SETSLOT", slot, "NODE", target.node_id)),
        ]
        for node, command in procedure[:steps]:
            node.ok(*command)
    assert "a plan is open" in clustered.ctl("check", status=1).stdout
    assert "resume" in clustered.ctl("rebalance", "--yes", status=1).stderr
    clustered.ctl("resume", "--yes")
    assert target.keys() == {key.encode() for key in keys}
    assert not any(b"[" in node.ok("CLUSTER", "NODES") for node in clustered.shards)
    assert_whole(clustered, keys)


@pytest.mark.deploy(spares=0)
@pytest.mark.parametrize("ending", ["resume", "abort"])
def test_plan_outlives_its_mover(clustered: Deployment, ending: str) -> None:
    keys = fill(clustered, size=1000)
    leaver = clustered.shards[2]
    held = len(leaver.keys())
    with clustered.traffic(kinds=["counter"]):
        mover = clustered.start_ctl("remove", leaver, "--yes", "--max-rate", "50KB")
        wait_until(lambda: len(leaver.keys()) < held, "the move to begin")
        refusal = clustered.ctl("resume", "--yes", status=1).stderr
        assert f":{mover.pid} is at work: remove {leaver}" in refusal
        if ending == "resume":
            mover.kill()
        else:
            mover.signal(signal.SIGINT)
            assert mover.wait() == 1
        assert status(clustered)["open_plan"] == f"remove {leaver}"
        clustered.ctl(ending, "--yes")
    assert is_alone(leaver) == (ending == "resume")
    assert status(clustered)["open_plan"] is None
    assert_whole(clustered, keys)


@pytest.mark.deploy(spares=0)
def test_frozen_mover_is_shut_out_by_take_over(clustered: Deployment) -> None:
    keys = fill(clustered, size=1000)
    source, target = clustered.shards[:2]
    held = len(source.keys())
    mover = clustered.start_ctl("move", "0-4999", "--to", target, "--yes", "--max-rate", "50KB")
    wait_until(lambda: len(source.keys()) < held, "the move to begin")
    with mover.frozen():
        clustered.ctl("resume", "--yes", "--take-over")
        clustered.move(0, 4999, source)
    assert mover.wait() == 1
    assert len(source.keys()) == held
    assert_whole(clustered, keys)


@pytest.mark.skipif(ATOMIC, reason="atomic migration stalls nobody")
@pytest.mark.deploy(spares=0)
def test_big_key_is_named_and_stays_unless_forced(clustered: Deployment) -> None:
    source, target = clustered.shards[2], clustered.shards[0]
    clustered.proxy.ok("SETRANGE", "a", 20 << 20, "x")
    result = clustered.ctl("move", f"{SLOT - 1}-{SLOT + 1}", "--to", target, "--yes", status=1)
    assert f"slot {SLOT} stays: key 'a'" in result.stderr
    assert [clustered.cluster.owner(SLOT + step) for step in (-1, 0, 1)] == [target, source, target]
    clustered.ctl("resume", "--yes", "--allow-big-keys")
    assert target.keys() == {b"a"}


def test_unfit_servers_are_refused_before_anything_changes(lab: Lab) -> None:
    seed, stranger = lab.cluster(1).nodes[0], lab.cluster(1).nodes[0]
    small = lab.server(cluster=True, maxmemory="4mb")
    with seed.client() as client:
        client.pipeline([("SET", number, "x" * 10000) for number in range(800)])
    for server, cause in [
        (stranger, "another cluster"),
        (lab.server(), "plain server"),
        (lab.address(), "refused"),
        (small, "maxmemory"),
    ]:
        result = lab.ctl("--cluster", seed, "add", server, "--yes", status=None)
        assert result.returncode != 0 and cause in result.stderr
    assert len(seed.ok("CLUSTER", "NODES").splitlines()) == 1
    assert "hash tags" in lab.ctl("--cluster", seed, "pin", "rq:", status=2).stderr
