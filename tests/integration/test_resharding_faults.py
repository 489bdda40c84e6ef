"""Movers, proxies and servers fail in the middle of a move between plain shards."""

import pytest

from harness import Deployment, Error, Lab, key_in, key_slot, wait_until
from harness.stored_map import STEPS, Relayed, read_map, slots_of

# Far more than a hold may last, and far less than a request's or a test's patience.
SHORT_WAIT_SECONDS = 4.5


@pytest.mark.parametrize("command", ["resume", "abort"])
@pytest.mark.parametrize("fault", ["killed", "frozen"])
def test_a_mover_may_fail_at_every_step(lab: Lab, fault: str, command: str) -> None:
    pair = Relayed(lab)
    with pair.traffic() as traffic:
        for index, step in enumerate(STEPS):
            first = index * 1024
            mover, pause = pair.move_until(step, f"{first}-{first + 1023}", "--max-hold", "500ms")
            if fault == "killed":
                mover.kill()
                pause.drop()
            else:
                mover.freeze()
            traffic.advance(20)
            # Without the flag, it first watches the frozen mover for a while.
            pair.ctl(command, "--yes", *(["--take-over"] if step != "copy" else []))
            traffic.advance(20)
            if fault == "frozen":
                pause.release()
                mover.thaw()
                assert mover.wait() == 1 and "has taken over" in mover.stderr, step
            pair.assert_settled()
            has_flipped = index > list(STEPS).index("flip")
            moved = first in slots_of(read_map(pair.source), pair.relays[1])
            assert moved == (command == "resume" or has_flipped), step
    assert traffic.longest_wait < SHORT_WAIT_SECONDS


def test_a_frozen_movers_restore_cannot_overwrite_a_live_key(lab: Lab) -> None:
    pair = Relayed(lab)
    pair.proxy.ok("SET", "b", "old")
    mover, pause = pair.move_until("copy", "0-4000")
    with mover.frozen():
        pair.ctl("resume", "--yes", "--take-over")
        pair.proxy.ok("SET", "b", "new")
        pause.release()
    assert mover.wait() == 1
    assert pair.proxy("GET", "b") == b"new"


@pytest.mark.parametrize("max_hold", ["500ms", "500s"], ids=["overstays", "falls silent"])
def test_a_stalled_mover_cannot_flip_and_starts_again(lab: Lab, max_hold: str) -> None:
    pair = Relayed(lab)
    pair.proxy.ok("MSET", "b", "old", "{b}gone", 1)
    mover, pause = pair.move_until("flip", str(key_slot("b")), "--max-hold", max_hold)
    pair.proxy.ok("SET", "b", "new")
    pair.proxy.ok("DEL", "{b}gone")
    pair.proxy.wait_for_log("during the hold of epoch")
    pause.release()
    mover.finish()
    assert pair.proxy("MGET", "b", "{b}gone") == [b"new", None]
    assert pair.target.keys() == {b"b"}
    pair.assert_settled()


@pytest.mark.parametrize("step", ["copy", "hold"])
def test_dead_and_frozen_proxies_do_not_block_a_move(lab: Lab, step: str) -> None:
    pair = Relayed(lab)
    pair.proxy.ok("SET", "b", 1)
    killed, frozen = pair.add_proxy(), pair.add_proxy()
    with pair.traffic() as traffic, frozen.client() as stale:
        with traffic.paused():
            del traffic.proxies[2:]
        assert stale("INCR", "b") == 2
        if step == "copy":
            frozen.freeze()
        mover, pause = pair.move_until(step, "0-8191", "--grace", "1s", "--max-hold", "600ms")
        killed.kill()
        frozen.freeze()
        stale.send("INCR", "b")
        pause.release()
        assert "did not follow the map" in mover.finish() + mover.stderr
        assert pair.proxy("INCR", "b") == 3
        frozen.thaw()
        reply = stale.read()
        assert pair.proxy("GET", "b") == (b"3" if isinstance(reply, Error) else b"4")
        wait_until(lambda: bool(stale("SET", "b", "thawed") == "OK"), "the proxy to catch up")
    assert pair.target("GET", "b") == b"thawed" and not pair.source.keys()
    assert traffic.longest_wait < SHORT_WAIT_SECONDS


def test_a_write_on_its_way_from_a_proxy_cannot_reach_the_old_owner(lab: Lab) -> None:
    pair = Relayed(lab)
    with pair.client() as client:
        client.ok("SET", "b", 1)
        pause = pair.relays[0].pause_at("incr b")
        client.send("INCR", "b")
        pause.wait()
        pair.ctl("move", "0-4000", "--to", pair.relays[1], "--yes", "--grace", "500ms")
        pause.release()
        assert isinstance(client.read(), Error)
        assert client("GET", "b") == b"1"
    assert not pair.source.keys()


def test_a_link_that_the_fence_cannot_see_learns_the_map_before_its_first_command(lab: Lab) -> None:
    pair = Relayed(lab)
    with pair.client(db=5) as client:
        pause = pair.relays[0].pause_at(
            lambda r: r[0] == b"HELLO" and r[-1].startswith(b"keyway:") and r[-1][-2:] != b":0"
        )
        client.send("SET", "b", 1)
        pause.wait()
        pair.move(0, 4000, pair.relays[1])
        pause.release()
        assert client.read() == "OK"
    assert (pair.source.keys(5), pair.target.keys(5)) == (set(), {b"b"})


@pytest.mark.deploy(shards=1, spares=1)
def test_a_target_killed_during_the_copy_costs_nothing(plain: Deployment) -> None:
    target = plain.spares[0]
    plain.add_proxy()
    with plain.traffic() as traffic:
        for command in ("abort", "resume"):
            mover = plain.start_ctl("add", target, "--yes", "--max-rate", "1kb")
            wait_until(lambda: target.keys() or not mover.running, "the copy to begin")
            target.kill()
            assert mover.wait() == 1
            traffic.advance()
            if command == "abort":
                plain.ctl("abort", "--yes")
                assert len(read_map(plain.shards[0])["shards"]) == 1
            target.start()
        plain.ctl("resume", "--yes")
    assert target.keys()
    plain.ctl("check")


def test_a_flip_that_the_target_never_stored_is_taken_back(lab: Lab) -> None:
    pair = Relayed(lab)
    pair.proxy.ok("SET", "b", 1)
    mover, pause = pair.move_until("flip", str(key_slot("b")), "--max-hold", "50s")
    pair.target.kill()
    with pair.client() as client:
        pause.release()
        wait_until(lambda: bool(read_map(pair.source)["move"]["flipped"]), "the flip")
        mover.kill()
        client.send("INCR", "b")
        assert not client.has_input(within=0.2)
        pair.target.start()
        assert client.read() == 2
    pair.ctl("resume", "--yes")
    assert pair.target("GET", "b") == b"2"


@pytest.mark.parametrize("persistent", [False, True])
def test_the_source_keeps_keys_that_a_restarted_target_has_lost(lab: Lab, persistent: bool) -> None:
    pair = Relayed(lab, appendonly="yes" if persistent else "no")
    key = key_in(range(100), "traffic")
    pair.proxy.ok("SET", key, 1)
    mover, pause = pair.move_until("clean up", "0-99")
    mover.kill()
    pause.drop()
    pair.target.restart()
    pair.ctl("resume", "--yes", status=0 if persistent else 1)
    pair.ctl("abort", "--yes")
    assert (pair.target if persistent else pair.source)("GET", key) == b"1"
    assert len(pair.source.keys()) + len(pair.target.keys()) == 1


@pytest.mark.parametrize("step", ["flip", "flip on target"])
def test_a_source_restarted_during_a_hold_leaves_one_owner(lab: Lab, step: str) -> None:
    pair = Relayed(lab, appendonly="yes")
    with pair.traffic(tolerant=True) as traffic:
        mover, pause = pair.move_until(step, "0-8191", "--max-hold", "50s")
        mover.kill() if step == "flip on target" else mover.freeze()
        pair.source.restart()
        traffic.advance(100)
        pause.drop()
        pair.ctl("resume", "--yes", "--take-over")
    pair.assert_settled()
    assert not pair.source.keys()


def test_a_flip_on_a_demoted_source_does_not_count(lab: Lab) -> None:
    pair = Relayed(lab)
    replica = lab.replica(pair.source)
    with pair.traffic(tolerant=True) as traffic:
        mover, pause = pair.move_until("flip", "0-8191", "--max-hold", "50s")
        hold = read_map(pair.source)
        # The mover's connection stays with the old primary, which no proxy can reach any more.
        with pair.proxies[0].frozen(), pair.proxies[1].frozen():
            replica.wait_synced(pair.source)
            replica.ok("REPLICAOF", "NO", "ONE")
            pair.relays[0].target = replica
            with pair.source.client() as old:
                for peer in old.client_list():
                    if peer["name"].startswith("keyway:"):
                        old.ok("CLIENT", "KILL", "ID", peer["id"])
        wait_until(
            lambda: bool(read_map(replica)["epoch"] == hold["epoch"] + 2), "the target's decision"
        )
        traffic.advance(100)
        pause.release()
        mover.finish()
        assert read_map(pair.source)["move"]["flipped"]
    pair.assert_settled()
    assert not replica.keys()


def test_a_shard_restarted_from_an_old_snapshot_does_not_confirm_a_stale_proxy(lab: Lab) -> None:
    pair = Relayed(lab)
    stale = pair.proxies[1]
    stale.ok("SET", "b", "old")
    pair.source.ok("SAVE")
    with stale.client() as client:
        stale.freeze()
        pair.proxy.stop()
        pair.ctl("move", "0-4000", "--to", pair.relays[1], "--yes", "--grace", "100ms")
        pair.target.ok("SET", "b", "new")
        pair.source.restart()
        assert read_map(pair.source)["epoch"] == 1
        slow_read = pair.relays[1].pause_at("hello")
        client.send("GET", "b")
        stale.thaw()
        slow_read.wait()
        reply = client.read() if client.has_input(within=0.2) else None
        if isinstance(reply, Error):  # it went out on a link that was closed meanwhile
            client.send("GET", "b")
            reply = client.read() if client.has_input(within=0.2) else None
        slow_read.release()
        assert (reply or client.read()) == b"new"
    wait_until(lambda: read_map(pair.source) == read_map(pair.target), "the map to be repaired")


@pytest.mark.deploy(shards=2, spares=0)
def test_the_fence_closes_a_frozen_proxys_links_to_replicas(plain: Deployment, lab: Lab) -> None:
    replica = lab.replica(plain.shards[0])
    plain.proxy.ok("SET", "b", "old")

    def has_link() -> bool:
        with replica.client() as client:
            return any(peer["name"].startswith("keyway:") for peer in client.client_list())

    with plain.client() as reader:
        reader.ok("READONLY")
        wait_until(lambda: reader("GET", "b") == b"old" and has_link(), "a read from the replica")
        with plain.proxy.frozen():
            plain.ctl("move", "0-4000", "--to", plain.shards[1], "--yes", "--grace", "100ms")
            assert not has_link()
        plain.shards[1].ok("SET", "b", "new")
        assert reader("GET", "b") not in (b"old", None)


@pytest.mark.deploy(shards=2, spares=0)
def test_a_thawed_proxy_does_not_read_from_a_replica_that_the_fence_missed(
    plain: Deployment, lab: Lab
) -> None:
    replica = lab.replica(plain.shards[0])
    plain.proxy.ok("SET", "b", "old")
    with plain.client() as reader:
        reader.ok("READONLY")
        wait_until(lambda: reader("GET", "b") == b"old" and replica.calls("get"), "a replica read")
        replica.ok("CONFIG", "SET", "requirepass", "unknown to the mover")  # links stay logged in
        with plain.proxy.frozen():
            plain.move(0, 4000, plain.shards[1])
            plain.shards[1].ok("SET", "b", "new")
            reader.send("GET", "b")
        assert reader.read() not in (b"old", None)


@pytest.mark.parametrize("lost", ["source", "target"])
def test_a_shard_lost_during_a_hold_can_be_replaced_by_its_replica(lab: Lab, lost: str) -> None:
    pair = Relayed(lab)
    end = 0 if lost == "source" else 1
    pair.proxy.ok("MSET", "b", 1, "a", 2)
    replica = lab.replica(pair.shards[end])
    mover, pause = pair.move_until("flip", "0-4000", "--max-hold", "50s")
    mover.freeze()
    replica.wait_synced(pair.shards[end])
    pair.shards[end].kill()
    mover.kill()
    pause.drop()
    replica.ok("REPLICAOF", "NO", "ONE")
    pair.ctl("replace", pair.relays[end], replica, "--yes")
    pair.ctl("resume", "--yes")
    wait_until(lambda: bool(pair.proxy("MGET", "b", "a") == [b"1", b"2"]), "both shards to serve")
    source, target = (replica, pair.target) if lost == "source" else (pair.source, replica)
    assert (source.keys(), target.keys()) == (set(), {b"a", b"b"})
