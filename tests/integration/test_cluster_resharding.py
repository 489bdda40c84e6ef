"""keywayctl on a cluster."""

import json
import signal
from typing import Any

import pytest

from harness import Deployment, Lab, Relay, Server, key_slot, keys_in, server_version, wait_until
from harness.relay import Pause

ATOMIC = server_version() >= (
    ("valkey", (9,)) if server_version()[0] == "valkey" else ("redis", (8, 4))
)
LIBRARY = "#!lua name=app\nredis.register_function('one', function() return 1 end)"
SLOT = key_slot("a")
SOURCE, TARGET = 0, 1

# A request of the mover: the node that it goes to, its first words, its fourth, and how many like
# it get through first.
Step = tuple[int, str, str, int]
KEY_BY_KEY_STEPS: list[Step] = [
    (TARGET, "cluster setslot", "IMPORTING", 0),
    (TARGET, "cluster setslot", "IMPORTING", 5),
    (SOURCE, "cluster setslot", "MIGRATING", 0),
    (SOURCE, "cluster setslot", "MIGRATING", 5),
    (SOURCE, "migrate", "", 0),
    (SOURCE, "migrate", "", 5),
    (TARGET, "cluster setslot", "NODE", 0),
    (TARGET, "cluster setslot", "NODE", 5),
    (SOURCE, "cluster setslot", "NODE", 0),
    (SOURCE, "cluster setslot", "NODE", 5),
]
ATOMIC_STEPS: dict[str, list[Step]] = {
    "redis": [(TARGET, "cluster migration import", "", 0)],
    "valkey": [(SOURCE, "cluster migrateslots", "", 0)],
}
# What one node tells the other while an atomic migration runs: before the keys, and after them.
SYNC_STEPS: dict[str, list[Step]] = {
    "redis": [(SOURCE, f"cluster syncslots {word}", "", 0) for word in ("rdbchannel", "ack")],
    "valkey": [
        (TARGET, f"cluster syncslots {word}", "", 0)
        for word in ("establish", "snapshot-eof", "paused")
    ],
}
MOVE_STEPS: list[Step] = [
    *(ATOMIC_STEPS[server_version()[0]] if ATOMIC else KEY_BY_KEY_STEPS),
    (SOURCE, "function delete", "", 0),
]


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


def may_become_replica(node: Server) -> bool:
    return bool(node.ok("CONFIG", "GET", "cluster-allow-replica-migration")[1] == b"yes")


def relay_nodes(deployment: Deployment) -> list[Relay]:
    """Makes each server announce a relay's port, so that every request to it passes there."""
    relays = [deployment.lab.relay(node) for node in deployment.servers]
    for node, relay in zip(deployment.servers, relays):
        node.ok("CONFIG", "SET", "cluster-announce-port", relay.port)
    ports = {relay.port for relay in relays[: len(deployment.shards)]}
    for node in deployment.shards:
        wait_until(lambda: {row[2][1] for row in node.ok("CLUSTER", "SLOTS")} == ports)
    return relays


def kill_while_paused(
    deployment: Deployment, relays: list[Relay], step: Step, *command: object
) -> Pause:
    node, start, fourth, skip = step

    def matches(request: list[bytes]) -> bool:
        begins = b" ".join(request[:3]).lower().startswith(start.encode())
        return begins and (not fourth or request[3] == fourth.encode())

    pause = relays[node].pause_at(matches, skip)
    mover = deployment.start_ctl(*command, "--yes")
    while not pause.reached.wait(0.02):
        assert mover.running, f"{step} never came: {mover.log}"
    mover.kill()
    return pause


def kill_at(deployment: Deployment, relays: list[Relay], step: Step, *command: object) -> None:
    kill_while_paused(deployment, relays, step, *command).drop()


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


@pytest.mark.deploy(shards=2, spares=0)
def test_rebalance_by_weight_and_memory_and_a_dry_run(clustered: Deployment) -> None:
    first, second = clustered.shards
    keys = keys_in(range(3000), 600)
    clustered.client().pipeline([("SET", key, key.ljust(500)) for key in keys])
    weigh = ("rebalance", "--weight", f"{first}=3")
    [transfer] = json.loads(clustered.ctl(*weigh, "--dry-run", "--json").stdout)["transfers"]
    assert (transfer["from"], transfer["to"], transfer["slots"]) == (str(second), str(first), 4096)
    clustered.ctl(*weigh, "--yes")
    assert sorted(shard["slots"] for shard in status(clustered)["shards"]) == [4096, 12288]
    clustered.ctl("rebalance", "--by", "memory", "--yes")
    assert 290 <= len(second.keys()) <= 310
    assert_whole(clustered, keys)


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


@pytest.mark.deploy(shards=2, spares=0)
@pytest.mark.parametrize("ending", ["resume", "abort"])
def test_mover_may_be_killed_at_every_step_of_a_move(clustered: Deployment, ending: str) -> None:
    keys = fill(clustered)
    relays = relay_nodes(clustered)
    with clustered.traffic() as traffic:
        for index, step in enumerate(MOVE_STEPS):
            slots = range(500 * index, 500 * index + 500)
            move = ("move", f"{slots[0]}-{slots[-1]}", "--to", relays[TARGET])
            kill_at(clustered, relays, step, *move)
            assert status(clustered)["open_plan"], step
            clustered.ctl(ending, "--yes", "--take-over")
            assert not any(b"[" in node.ok("CLUSTER", "NODES") for node in clustered.shards), step
            left = [key for key in clustered.shards[SOURCE].keys() if key_slot(key) in slots]
            assert ending == "abort" or not left, step
            traffic.advance(5)
    assert_whole(clustered, keys)


@pytest.mark.skipif(ATOMIC, reason="atomic migrations take turns")
@pytest.mark.deploy(spares=0)
def test_sources_of_one_target_work_side_by_side(clustered: Deployment) -> None:
    keys = fill(clustered)
    relays = relay_nodes(clustered)
    stuck, free, _ = clustered.shards
    with clustered.traffic(kinds=["counter"]):
        pause = relays[0].pause_at("MIGRATE")
        mover = clustered.start_ctl("move", "5000-6000", "--to", relays[2], "--yes")
        pause.wait()
        wait_until(lambda: all(key_slot(key) > 6000 for key in free.keys()), "the other source")
        pause.drop()
        assert mover.wait() == 1 and str(relays[0]) in mover.stderr
        clustered.ctl("resume", "--yes", "--take-over")
    assert all(key_slot(key) < 5000 for key in stuck.keys())
    assert_whole(clustered, keys)


@pytest.mark.skipif(ATOMIC, reason="atomic migrations take turns")
@pytest.mark.deploy(spares=0)
@pytest.mark.parametrize("ending", ["resume", "abort"])
def test_mover_may_be_killed_while_several_sources_have_slots_half_moved(
    clustered: Deployment, ending: str
) -> None:
    keys = fill(clustered)
    relays = relay_nodes(clustered)
    with clustered.traffic(kinds=["counter"]):
        pauses = [relay.pause_at("MIGRATE", 5) for relay in relays[:2]]
        mover = clustered.start_ctl("remove", *relays[:2], "--yes")
        for pause in pauses:
            pause.wait()
        mover.kill()
        for pause in pauses:
            pause.drop()
        clustered.ctl(ending, "--yes", "--take-over")
    assert not any(b"[" in node.ok("CLUSTER", "NODES") for node in clustered.shards)
    for source in clustered.shards[:2]:
        assert is_alone(source) == (ending == "resume") and may_become_replica(source)
    assert_whole(clustered, keys)


def lists_migrations(request: list[bytes]) -> bool:
    return request[1:] in ([b"GETSLOTMIGRATIONS"], [b"MIGRATION", b"STATUS", b"ALL"])


@pytest.mark.skipif(not ATOMIC, reason="this server has no atomic migration")
@pytest.mark.deploy(shards=2, spares=0)
@pytest.mark.parametrize("ending", ["resume", "abort"])
@pytest.mark.parametrize("runs_on", [False, True], ids=["stalled", "running"])
def test_mover_may_be_killed_during_an_atomic_migration(
    clustered: Deployment, ending: str, runs_on: bool
) -> None:
    keys = fill(clustered)
    relays = relay_nodes(clustered)
    with clustered.traffic() as traffic:
        for index, step in enumerate(SYNC_STEPS[server_version()[0]]):
            slots = range(2000 * index, 2000 * index + 2000)
            move = ("move", f"{slots[0]}-{slots[-1]}", "--to", relays[TARGET])
            pause = kill_while_paused(clustered, relays, step, *move)
            if runs_on:
                pause.release()
            # The next admin cancels on every node, and then asks how that went.
            questions = [relay.pause_at(lists_migrations) for relay in relays]
            admin = clustered.start_ctl(ending, "--yes")
            wait_until(lambda: any(q.reached.is_set() for q in questions) or not admin.running)
            pause.drop()
            for question in questions:
                question.release()
            assert "Open plan" in admin.finish(), step
            traffic.advance(5)
            holders = [
                node
                for node in clustered.shards
                if any(key_slot(key) in slots for key in node.keys())
            ]
            if ending == "resume" or not runs_on:
                assert holders == [clustered.shards[TARGET if ending == "resume" else SOURCE]], step
            assert len(holders) == 1, step
    assert_whole(clustered, keys)


@pytest.mark.deploy(shards=2, spares=0)
@pytest.mark.parametrize("ending", ["resume", "abort"])
def test_drained_primary_keeps_its_role_and_settings_although_the_mover_dies(
    clustered: Deployment, ending: str
) -> None:
    source, target = clustered.shards
    fill(clustered, size=1000)
    mover = clustered.start_ctl("move", "0-8191", "--to", target, "--yes", "--max-rate", "50KB")
    wait_until(lambda: not may_become_replica(source), "the setting to be turned off")
    mover.kill()
    clustered.ctl(ending, "--yes")
    assert source.is_primary and may_become_replica(source)
    assert (clustered.cluster.owner(8191) is target) == (ending == "resume")


@pytest.mark.deploy(shards=2, spares=0)
def test_a_move_that_stops_with_no_stored_plan_leaves_no_setting_off(clustered: Deployment) -> None:
    source, target = clustered.shards
    fill(clustered, size=1000)
    for node in clustered.shards:
        node.ok("ACL", "SETUSER", "default", "-function|load")
    mover = clustered.start_ctl("move", "0-8191", "--to", target, "--yes", "--max-rate", "50KB")
    wait_until(lambda: not may_become_replica(source), "the setting to be turned off")
    mover.signal(signal.SIGINT)
    assert mover.wait() == 1 and "no node could store the plan" in mover.stderr
    assert may_become_replica(source)


@pytest.mark.deploy(shards=2, spares=1)
def test_mover_may_be_killed_while_a_node_joins_or_leaves(clustered: Deployment) -> None:
    keys = fill(clustered)
    relays, spare = relay_nodes(clustered), clustered.spares[0]
    for joining, leaving in [
        ((2, "cluster meet", "", 1), (2, "cluster reset", "", 0)),
        ((0, "function load", "", 0), (1, "cluster forget", "", 0)),
    ]:
        kill_at(clustered, relays, joining, "add", relays[2])
        wait_until(lambda: len(status(clustered)["shards"]) == 3, "gossip to tell of the node")
        wait_until(lambda: not status(clustered)["faults"], "the nodes to agree")
        clustered.ctl("resume", "--yes", "--take-over")
        clustered.ctl("rebalance", "--yes")
        assert spare.keys()
        kill_at(clustered, relays, leaving, "remove", relays[2])
        clustered.ctl("resume", "--yes", "--take-over")
        assert is_alone(spare)
        assert all(len(node.ok("CLUSTER", "NODES").splitlines()) == 2 for node in clustered.shards)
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


def test_what_a_cluster_cannot_do_is_refused_before_any_question(lab: Lab) -> None:
    seed = lab.cluster(1).nodes[0]
    for command, advice in [
        (("pin", "rq:", "--dry-run"), "hash tags"),
        (("unpin", "rq:"), "hash tags"),
        (("replace", seed, lab.address()), "failover"),
        (("map", "import"), "nodes.conf"),
        (("history",), "proxies log"),
    ]:
        assert advice in lab.ctl("--cluster", seed, *command, status=2).stderr
