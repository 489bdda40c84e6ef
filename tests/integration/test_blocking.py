"""Blocking commands and WAIT."""

import socket
import time

import pytest

from harness import Deployment, Lab, Server, encode, key_slot, server_version, wait_until

SLOT = key_slot("a")


def wait_for_blocked(server: Server, count: int = 1) -> None:
    wait_until(lambda: server.info("clients")["blocked_clients"] == str(count), "blocked clients")


@pytest.mark.parametrize("protocol", [2, 3])
def test_each_blocking_command_answers_like_one_server(plain: Deployment, protocol: int) -> None:
    single = plain.lab.server()
    cases = [
        ("BLPOP a {a}2 T", "RPUSH {a}2 x"),
        ("BRPOP a T", "RPUSH a x"),
        ("BRPOPLPUSH a {a}to T", "RPUSH a x"),
        ("BLMOVE a {a}to LEFT RIGHT T", "RPUSH a x"),
        ("BLMPOP T 1 a LEFT COUNT 2", "RPUSH a x y"),
        ("BZPOPMIN a T", "ZADD a 1 x"),
        ("BZPOPMAX a T", "ZADD a 1 x"),
        ("BZMPOP T 1 a MIN", "ZADD a 1 x"),
        ("XREAD BLOCK M STREAMS a $", "XADD a 1-1 f v"),
        ("XREADGROUP GROUP block c BLOCK M STREAMS {a}s >", "XADD {a}s 1-1 f v"),
    ]
    answers: list[list[bytes]] = []
    for service, server in ((plain.proxy, plain.shards[2]), (single, single)):
        waiter = service.client(protocol=protocol)
        waiter.ok("XGROUP", "CREATE", "{a}s", "block", "$", "MKSTREAM")
        answers.append([])
        for command, feed in cases:
            waiter.send(*({"T": "0.01", "M": "10"}.get(word, word) for word in command.split()))
            answers[-1].append(waiter.read_raw())
            waiter.send(*({"T": "0", "M": "0"}.get(word, word) for word in command.split()))
            wait_for_blocked(server)
            service.ok(*feed.split())
            answers[-1].append(waiter.read_raw())
    assert answers[0] == answers[1]


@pytest.mark.deploy(timeout="300ms")
def test_a_waiter_outlasts_the_timeout_and_keeps_its_order(plain: Deployment) -> None:
    waiter = plain.client()
    waiter.send_raw(encode("INCR", "b") + encode("BLPOP", "a", 0) + encode("INCR", "b"))
    assert waiter.read() == 1
    assert not waiter.has_input(within=0.6)
    assert plain.client().pipeline([("GET", "b"), ("RPUSH", "a", "x")]) == [b"1", 1]
    assert [waiter.read(), waiter.read()] == [[b"a", b"x"], 2]


def test_a_waiter_that_leaves_takes_no_element(deployment: Deployment) -> None:
    with deployment.client() as waiter:
        waiter.send_raw(encode("BLPOP", "a", 0) + encode("PING") * 10000)
        wait_for_blocked(deployment.shards[2])
    wait_for_blocked(deployment.shards[2], 0)
    assert deployment.client().pipeline([("RPUSH", "a", "x"), ("LLEN", "a")]) == [1, 1]


def test_a_client_that_half_closes_gets_what_needs_no_waiting(plain: Deployment) -> None:
    plain.proxy.ok("RPUSH", "a", "x")
    client = plain.client()
    client.send_raw(b"BLPOP a 0\r\nPING\r\nBLPOP a 0\r\nPING\r\n")
    client.socket.shutdown(socket.SHUT_WR)
    assert client.read_until_closed() == encode("a", "x") + b"+PONG\r\n"


@pytest.mark.workers
def test_waiters_follow_their_slot_and_get_each_element_once(deployment: Deployment) -> None:
    waiters = [deployment.client() for _ in range(6)]
    for waiter in waiters:
        waiter.send("BLPOP", "a", 0)
    stayer = deployment.client()
    stayer.send("BLPOP", "foo", 0)
    wait_for_blocked(deployment.shards[2], 7)
    deployment.move(SLOT, SLOT, deployment.shards[0])
    wait_for_blocked(deployment.shards[0], 6)
    deployment.proxy.ok("RPUSH", "a", *range(7))
    deployment.proxy.ok("RPUSH", "foo", "x")
    assert sorted(int(waiter.read()[1]) for waiter in waiters) == [*range(6)]
    assert stayer.read() == [b"foo", b"x"]
    assert deployment.proxy("LRANGE", "a", 0, -1) == [b"6"]


def test_a_moved_waiter_is_sent_again_with_the_time_it_has_left(plain: Deployment) -> None:
    waiter, monitor = plain.client(), plain.shards[0].client()
    monitor.ok("MONITOR")
    start = time.monotonic()
    waiter.send("BLPOP", "a", 1000)
    wait_for_blocked(plain.shards[2])
    plain.move(SLOT, SLOT, plain.shards[0])
    line = wait_until(lambda: '"BLPOP"' in (line := monitor.read()) and line)
    assert 1000 - (time.monotonic() - start) - 0.01 < float(line.split('"')[-2]) < 1000


def test_xread_skips_no_entry_that_comes_while_it_moves(lab: Lab) -> None:
    source, target = lab.servers(2)
    relay = lab.relay(target)
    proxy = lab.proxy(shards=[relay, source])
    proxy.ok("XADD", "a", "1-1", "f", "old")
    waiter = proxy.client()
    waiter.send("XREAD", "BLOCK", 0, "STREAMS", "a", "$")
    wait_for_blocked(source)
    pause = relay.pause_at("xread")
    lab.ctl("--shards", source, "move", f"{SLOT}-{SLOT}", "--to", relay, "--yes")
    pause.wait()
    proxy.ok("XADD", "a", "2-1", "f", "new")
    pause.release()
    assert waiter.read() == [[b"a", [[b"2-1", [b"f", b"new"]]]]]


def test_a_waiter_held_by_a_write_pause_is_not_unblocked(plain: Deployment) -> None:
    """That would crash Redis 7.0. Stopping the proxy is one thing that unblocks waiters."""
    waiter, shard = plain.client(), plain.shards[2]
    waiter("BLPOP", "a", 0.01)
    shard.ok("CLIENT", "PAUSE", 100_000, "WRITE")
    waiter.send("BLPOP", "a", 0)
    wait_for_blocked(shard)
    plain.proxy.should_run = False
    plain.proxy.signal(15)
    wait_for_blocked(shard, 2)
    shard.ok("CLIENT", "UNPAUSE")
    assert waiter.read() is None
    assert plain.proxy.wait() == 0


def test_wait_covers_the_clients_writes_on_the_shards_it_wrote_to(plain: Deployment) -> None:
    client, replica = plain.client(), plain.lab.replica(plain.shards[2])
    client.ok("SET", "a", 1)
    assert client("WAIT", 1, 0) == 1
    assert replica("GET", "a") == b"1"
    with replica.frozen():
        client.ok("SET", "a", 2)
        assert client("WAIT", 1, 50) == 0
    assert client("WAIT", 1, 0) == 1
    client.ok("SET", "b", 1)
    assert client("WAIT", 1, 50) == 0
    assert client("WAIT", "x", 0).startswith("ERR value is not an integer")
    assert plain.shards[2].keys() == {b"a"}


@pytest.mark.deploy(spares=0)
def test_wait_covers_every_shard_after_a_flush(clustered: Deployment) -> None:
    clustered.client().pipeline([("FLUSHALL",), ("SET", "a", 1), ("WAIT", 0, 0)])
    assert [shard.calls("wait") for shard in clustered.shards] == [1, 1, 1]


@pytest.mark.skipif(server_version()[1] < (7, 2), reason="the server has no WAITAOF")
@pytest.mark.deploy(server={"appendonly": "yes"})
def test_waitaof_covers_the_clients_writes(deployment: Deployment) -> None:
    client = deployment.client()
    client.ok("MSET", "a", 1, "b", 2)
    assert client("WAITAOF", 1, 0, 0) == [1, 0]
