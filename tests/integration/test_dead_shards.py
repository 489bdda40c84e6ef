"""Shards that die or fall silent, clients that vanish, and floods."""

import random
import socket
import struct
import threading

import pytest

from harness import Deployment, Error, Lab, encode, even_ranges, keys_in, wait_until

pytestmark = pytest.mark.deploy(spares=0)


def test_a_dead_shard_fails_only_its_own_slots_and_recovers(plain: Deployment) -> None:
    client, third = plain.client(), plain.shards[2]
    client.ok("MSET", "a", 1, "b", 2)
    third.kill()
    replies = client.pipeline([("GET", "a"), ("GET", "b"), ("MGET", "b", "a"), ("DEL", "x", "a")])
    assert replies[1] == b"2"
    for reply in (replies[0], *replies[2:]):
        assert isinstance(reply, Error) and third.address in reply
    third.start()
    wait_until(lambda: client("SET", "a", 3) == "OK")
    assert third.keys() == {b"a"}


@pytest.mark.deploy(timeout="1s")
def test_a_silent_shard_times_out_and_delays_nobody_else(plain: Deployment) -> None:
    client, other, third = plain.client(), plain.client(), plain.shards[2]
    client.ok("MSET", "a", 1, "b", 2)
    with third.frozen():
        client.send_raw(encode("GET", "b") + encode("INCR", "a") + encode("GET", "a") * 2000)
        assert client.read() == b"2"
        assert other("GET", "b") == b"2"
        error = client.read()
        assert third.address in error and "may or may not have run" in error
        assert all(third.address in client.read() for _ in range(2000))
    # The write ran at most once: here, when the shard woke up.
    assert wait_until(lambda: isinstance(reply := client("GET", "a"), bytes) and reply) == b"2"


def test_a_write_whose_reply_is_lost_is_not_sent_again(lab: Lab) -> None:
    server = lab.server()
    relay = lab.relay(server)
    client = lab.proxy(shards=[relay]).client()
    relay.stall(requests=False)
    client.send("INCR", "a")
    wait_until(lambda: server("GET", "a"))
    relay.cut()
    relay.restore()
    assert "may or may not have run" in client.read()
    assert wait_until(lambda: isinstance(reply := client("GET", "a"), bytes) and reply) == b"1"


@pytest.mark.workers
def test_clients_vanish_and_links_close_with_split_requests_in_flight(
    deployment: Deployment,
) -> None:
    keys = [f"key:{number}" for number in range(300)]
    steady = deployment.client()
    steady.ok("MSET", *(word for key in keys for word in (key, key)))
    burst = encode("MGET", *keys) * 8
    chance = random.Random(3)
    for _ in range(25):
        shard = chance.choice(deployment.shards)
        with shard.client() as killer:
            with shard.frozen():
                steady.send_raw(burst + encode("ECHO", "end"))
                for _ in range(4):
                    with deployment.client() as doomed:
                        doomed.send_raw(burst[: chance.randrange(len(burst))])
                        reset = struct.pack("ii", chance.randrange(2), 0)
                        doomed.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, reset)
                killer.send("CLIENT", "KILL", "TYPE", "normal")
            killer.read()
        for _ in range(8):
            reply = steady.read()
            assert isinstance(reply, Error) or reply == [key.encode() for key in keys]
        assert steady.read() == b"end"


def test_two_million_commands_written_before_any_reply_is_read(plain: Deployment) -> None:
    client = plain.client()
    batch = b"".join(encode("SET", number, number) for number in range(10000))
    for _ in range(200):
        client.send_raw(batch)
    client.expect(b"+OK\r\n" * 2_000_000)
    assert sum(shard.calls("set") for shard in plain.shards) == 2_000_000


@pytest.mark.deploy(timeout="60s")
def test_a_backed_up_link_stops_only_the_client_that_feeds_it(plain: Deployment) -> None:
    loader, other = plain.client(), plain.client()
    loader.ok("MGET", "a", "b")
    batch = b"".join(encode("SET", key, b"v" * 65536) for key in keys_in(even_ranges(3)[2], 16))
    sent = []

    def load() -> None:
        for _ in range(300):
            loader.send_raw(batch)
            sent.append(len(batch))

    thread = threading.Thread(target=load)
    with plain.shards[2].frozen():
        thread.start()
        thread.join(timeout=1)
        assert sum(sent) < 64 << 20
        assert other("INCR", "b") == 1
    loader.expect(b"+OK\r\n" * 4800)
    thread.join()
