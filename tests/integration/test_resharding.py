"""Plain shards change under checked traffic."""

import contextlib
import json
import signal

import pytest

from harness import Deployment, Error, Lab, key_in, key_slot, keys_in, wait_until
from harness.stored_map import Relayed, assert_keys_on_owners, read_map, slots_of

LIBRARY = "#!lua name=mine\nredis.register_function('get', function(k) return {} end)"


@pytest.mark.workers
@pytest.mark.deploy(shards=1, spares=4)
def test_scaling_from_1_to_3_to_5_to_2_is_invisible(plain: Deployment) -> None:
    first, a, b, c, d = plain.servers
    plain.add_proxy()
    expiring = keys_in(range(16384), 200, "expiring")
    with plain.client(db=2) as client:
        client.pipeline(("SET", key, key, "PXAT", 4102444800123) for key in expiring)
    with plain.traffic() as traffic:
        for command in (
            ("add", a, b),
            ("move", "0-3000", "--to", b),
            ("move", "0-3000", "--to", first),
            ("add", c, d),
            ("remove", first, a, c),
        ):
            plain.ctl(*command, "--yes")
            traffic.advance(20)
        assert_keys_on_owners({str(server): server for server in plain.servers})
        assert not any(server.info("keyspace") for server in (first, a, c))
        plain.add_proxy()  # its config lists only the first shard, which points to the others
        for server in (first, a, c):
            server.kill()
        traffic.proxies.append(plain.add_proxy(shards=[first, d]))
        traffic.advance()
    for proxy in plain.proxies:
        with proxy.client(db=2) as client:
            assert set(client.pipeline(("PEXPIRETIME", key) for key in expiring)) == {4102444800123}


@pytest.mark.deploy(shards=2, spares=1)
def test_functions_and_scripts_reach_a_new_or_restarted_shard(plain: Deployment) -> None:
    plain.proxy.ok("FUNCTION", "LOAD", LIBRARY.format(1))
    sha = plain.proxy.ok("SCRIPT", "LOAD", "return 7")
    plain.shards[0].ok("CONFIG", "SET", "notify-keyspace-events", "xE")
    plain.scale_out()
    new = plain.spares[0]
    assert new("CONFIG", "GET", "notify-keyspace-events")[1] == b"xE"
    assert (new("FCALL", "get", 0), new("EVALSHA", sha, 0)) == (1, 7)
    new.restart()
    wait_until(lambda: read_map(new), "the map to be repaired")
    assert (new("FCALL", "get", 0), new("EVALSHA", sha, 0)) == (1, 7)


def test_a_function_loaded_on_the_source_during_the_copy_moves_too(lab: Lab) -> None:
    pair = Relayed(lab)
    mover, pause = pair.move_until("hold", "0-99")
    pair.source.ok("FUNCTION", "LOAD", LIBRARY.format(2))
    pause.release()
    mover.finish()
    assert pair.target("FCALL", "get", 0) == 2


def test_a_second_admin_is_told_who_is_moving_what(lab: Lab) -> None:
    pair = Relayed(lab)
    pair.proxy.ok("SET", key_in(range(100)), 1)
    mover, pause = pair.move_until("copy", "0-99")
    for command in (("rebalance",), ("resume",), ("abort",)):
        refusal = pair.ctl(*command, "--yes", status=1).stderr
        assert f":{mover.pid} is running" in refusal and "slots 0-99" in refusal
    pause.release()
    mover.finish()
    pair.proxy.wait_for_log(f":{mover.pid})")


def test_ctrl_c_lets_go_of_a_hold_and_leaves_the_plan_open(lab: Lab) -> None:
    pair = Relayed(lab)
    with pair.traffic() as traffic:
        mover, pause = pair.move_until("hold on target", "0-4000", "--max-hold", "50s")
        mover.signal(signal.SIGINT)
        assert mover.wait(10) == 1
        pause.drop()
        traffic.advance(100)
        assert traffic.longest_wait < 20 and "plan" in read_map(pair.source)
        pair.ctl("resume", "--yes")
    pair.assert_settled()


@pytest.mark.deploy(shards=1, spares=0)
def test_a_server_of_another_deployment_is_refused(plain: Deployment, lab: Lab) -> None:
    other = lab.server()
    lab.proxy(shards=[other])
    before = read_map(plain.shards[0])
    assert "another deployment" in plain.ctl("add", other, "--yes", status=1).stderr
    assert read_map(plain.shards[0]) == before
    mixed = lab.proxy(shards=[plain.shards[0], other], wait=False)
    assert mixed.wait() == 2 and "another deployment" in mixed.log


@pytest.mark.deploy(shards=2, spares=0)
def test_keys_that_no_plan_explains_are_reported_and_left_alone(plain: Deployment) -> None:
    source, target = plain.shards
    plain.proxy.ok("SET", "b", "live")
    target.ok("SET", "b", "stray")
    plain.ctl("move", "0-4000", "--to", target, "--yes", status=1)
    plain.move(5000, 6000, target)
    plain.ctl("check", status=1)
    assert (source("GET", "b"), target("GET", "b")) == (b"live", b"stray")


@pytest.mark.deploy(shards=1, spares=1)
def test_a_full_source_keeps_its_maxmemory(plain: Deployment) -> None:
    source = plain.shards[0]
    source.ok("CONFIG", "SET", "maxmemory", 100000)
    assert source("SET", "a", 1).code == "OOM"
    plain.scale_out()
    assert len(read_map(source)["shards"]) == 2
    assert source.info("memory")["maxmemory"] == "100000"


def test_maxmemory_is_put_back_if_the_mover_dies_while_it_is_lifted(lab: Lab) -> None:
    pair = Relayed(lab)
    for proxy in pair.proxies:
        proxy.freeze()
    pair.source.ok("CONFIG", "SET", "maxmemory", 100000)
    pause = pair.relays[0].pause_at("config set maxmemory 100000")
    mover = pair.start_ctl("move", "0-99", "--to", pair.relays[1], "--yes")
    pause.wait()
    mover.kill()
    pause.drop()
    wait_until(lambda: pair.source.info("memory")["maxmemory"] != "100000", "the lift")
    pair.proxy.thaw()
    wait_until(lambda: pair.source.info("memory")["maxmemory"] == "100000", "the old limit")


@pytest.mark.deploy(shards=3, spares=0)
def test_a_pin_is_set_and_lifted_only_while_no_key_matches(plain: Deployment) -> None:
    prefix = "q']]\\\"\n\xe9:"
    keys = [f"{prefix}{number}" for number in range(30)]
    with plain.client() as client:
        client.ok("SET", keys[0], 1)
        assert "would hide" in plain.ctl("pin", prefix, "--yes", status=1).stderr
        client.ok("DEL", keys[0])
        plain.ctl("pin", prefix, "--yes")
        assert client("MSETNX", *(word for key in keys for word in (key, "1"))) == 1
        assert sorted(len(shard.keys()) for shard in plain.shards) == [0, 0, 30]
        assert "would hide" in plain.ctl("unpin", prefix, "--yes", status=1).stderr
        client.ok("DEL", *keys)
        plain.ctl("unpin", prefix, "--yes")
        client.ok("MSET", *(word for key in keys for word in (key, "1")))
    assert_keys_on_owners({str(shard): shard for shard in plain.shards})


def test_a_write_just_before_a_pin_is_pending_refuses_it(lab: Lab) -> None:
    pair = Relayed(lab)
    pause = pair.relays[0].pause_at(lambda request: b'"pending":true' in request[-1])
    admin = pair.start_ctl("pin", "job:", "--yes")
    pause.wait()
    pair.proxy.ok("SET", "job:1", "v")
    pause.release()
    assert admin.wait() == 1
    assert pair.proxy("GET", "job:1") == b"v"
    assert read_map(pair.source)["pins"] == []


@pytest.mark.parametrize("command", ["pin", "unpin"])
@pytest.mark.parametrize("fault", ["killed", "frozen"])
def test_proxies_take_back_a_pending_pin_whose_admin_has_gone(
    lab: Lab, command: str, fault: str
) -> None:
    pair = Relayed(lab)
    if command == "unpin":
        pair.ctl("pin", "job:")
    before = read_map(pair.source)["pins"]
    decision = f'"what":"{command} prefix'.encode()
    pause = pair.relays[0].pause_at(lambda request: decision in request[-1])
    admin = pair.start_ctl(command, "job:")
    pause.wait()
    with pair.add_proxy(timeout="30s").client() as client:
        client.send("SET", "job:1", "v")
        if fault == "killed":
            admin.kill()
            pause.drop()
        else:
            admin.freeze()
        assert client.read() == "OK"
        if fault == "frozen":
            pause.release()
            admin.thaw()
            assert admin.wait() == 1
        assert client("GET", "job:1") == b"v"
    assert read_map(pair.source)["pins"] == before
    pair.ctl("check")


@pytest.mark.parametrize("ending", ["abort", "resume"])
def test_a_pin_left_pending_while_no_proxy_runs_is_given_up(lab: Lab, ending: str) -> None:
    pair = Relayed(lab)
    pause = pair.relays[0].pause_at(lambda request: b'"pending":false' in request[-1])
    admin = pair.start_ctl("pin", "job:")
    pause.wait()
    with pair.client() as client:
        client.send("SET", "job:1", "v")
        assert not client.has_input(within=0.2)
        for proxy in pair.proxies:
            proxy.kill()
    admin.kill()
    pause.drop()
    assert "gave up" in pair.ctl(ending, "--yes").stderr
    assert read_map(pair.source)["pins"] == []
    pair.assert_settled()


@pytest.mark.deploy(shards=3, spares=1)
def test_replace_gives_a_lost_first_shards_slots_to_another_server(plain: Deployment) -> None:
    old, new = plain.shards[0], plain.spares[0]
    plain.proxy.ok("MSET", "b", 1, "a", 2)
    assert "copies no key" in plain.ctl("replace", old, new, "--yes", status=1).stderr
    old.kill()
    plain.ctl("replace", old, new, "--yes")
    wait_until(lambda: bool(plain.proxy("SET", "b", 3) == "OK"), "the new shard to serve")
    assert new.keys() == {b"b"}
    plain.move(key_slot("a"), key_slot("a"), new)
    assert plain.proxy("MGET", "b", "a") == [b"3", b"2"]


@pytest.mark.deploy(shards=2, spares=0)
def test_an_exported_map_restores_a_lost_one_unless_it_hides_keys(plain: Deployment) -> None:
    first, second = plain.shards
    plain.proxy.ok("MSET", "b", 1, "a", 2)
    stale = plain.ctl("map", "export").stdout
    plain.move(0, 4000, second)
    backup = plain.ctl("map", "export").stdout
    assert "hides keys" in plain.ctl("map", "import", "--yes", stdin=stale, status=1).stderr
    plain.proxy.stop()
    for shard in plain.shards:
        shard.ok("FUNCTION", "FLUSH")
    plain.ctl("map", "import", "--yes", stdin=backup)
    assert slots_of(read_map(first), first) == slots_of(json.loads(backup), first)
    assert plain.add_proxy()("MGET", "b", "a") == [b"1", b"2"]


@pytest.mark.deploy(shards=2, spares=0)
def test_a_map_that_routes_differently_is_not_imported_under_a_proxy(plain: Deployment) -> None:
    first, second = plain.shards
    older = plain.ctl("map", "export").stdout
    plain.move(0, 4000, second)
    plain.ctl("map", "import", "--yes", stdin=plain.ctl("map", "export").stdout)
    before = read_map(first)
    assert "stop every proxy" in plain.ctl("map", "import", "--yes", stdin=older, status=1).stderr
    assert read_map(first) == before
    plain.proxy.stop()
    plain.ctl("map", "import", "--yes", stdin=older)
    plain.add_proxy().ok("SET", "b", 1)
    assert first.keys() == {b"b"}


@pytest.mark.deploy(shards=1, spares=1)
def test_no_message_is_lost_while_a_shard_joins_and_leaves(plain: Deployment) -> None:
    channels = keys_in(range(16384), 8, "channel")
    with contextlib.ExitStack() as stack:
        publisher = stack.enter_context(plain.client())
        subscriber = stack.enter_context(plain.add_proxy().client())
        for channel in channels:
            subscriber.ok("SUBSCRIBE", channel)
        for command in (("add", plain.spares[0]), ("remove", plain.shards[0])):
            mover = plain.start_ctl(*command, "--yes")
            while mover.running:
                replies = publisher.pipeline(("PUBLISH", channel, 1) for channel in channels)
                assert not any(isinstance(reply, Error) for reply in replies)
                assert {subscriber.read()[1].decode() for _ in channels} == set(channels)
            mover.finish()


@pytest.mark.deploy(shards=2, spares=0)
def test_a_proxy_that_starts_on_a_full_shard_follows_a_move(plain: Deployment) -> None:
    plain.proxy.ok("SET", "b", 1)
    plain.shards[0].ok("CONFIG", "SET", "maxmemory", 100000)
    late = plain.add_proxy()
    done = plain.ctl("move", "0-4000", "--to", plain.shards[1], "--yes")
    assert "did not follow" not in done.log
    assert late("INCR", "b") == 2
