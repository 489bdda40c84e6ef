"""Past a limit only the offender suffers, and memory comes back."""

import contextlib
import re
from pathlib import Path
from typing import Any

import pytest

from harness import Client, Lab, Proxy, encode, program, wait_until

MB = 1 << 20


def start(lab: Lab, **limits: Any) -> Proxy:
    proxy = lab.proxy(shards=lab.servers(2), limits=limits, admin=True)
    proxy.ok("MSET", "a", b"x" * MB, "b", 1)
    return proxy


def buffered(proxy: Proxy) -> int:
    return int(re.findall(r"^keyway_buffer_bytes (\d+)", proxy.http("/metrics")[1], re.M)[0])


def is_under(proxy: Proxy, limit: int, field: str = "VmRSS") -> bool:
    """A sanitizer keeps freed memory, so there only Keyway's own count tells."""
    sanitized = re.search(rb"__[at]san_init", Path(program("keyway")).read_bytes())
    return buffered(proxy) < limit and (bool(sanitized) or proxy.memory(field) < limit + 24 * MB)


def is_connected(proxy: Proxy, name: str) -> bool:
    with proxy.client() as client:
        return any(row["name"] == name for row in client.client_list())


def named(proxy: Proxy, name: str) -> Client:
    client = proxy.client()
    client.ok("CLIENT", "SETNAME", name)
    return client


def test_a_request_or_transaction_past_its_limit_is_refused(lab: Lab) -> None:
    proxy = start(lab, request_bytes="2MB")
    with proxy.client() as client:
        client.send_raw(b"*3\r\n$3\r\nSET\r\n$1\r\nb\r\n$%d\r\n" % (2 * MB))
        assert b"request of over 2097152 bytes" in client.read_until_closed()
    replies = proxy.client().pipeline([("MULTI",), *[("SET", "b", b"x" * MB)] * 2, ("EXEC",)])
    assert "transaction of over" in replies[2] and replies[3].code == "EXECABORT"
    assert proxy("GET", "b") == b"1"


def test_a_declared_length_allocates_nothing(lab: Lab) -> None:
    proxy = start(lab)
    before = proxy.memory("VmSize")
    clients = [proxy.client() for _ in range(100)]
    for client in clients:
        client.send_raw(b"PING\r\n*16000000\r\n$4\r\nMSET\r\n$500000000\r\nx")
        assert client.read() == "PONG"
    assert buffered(proxy) < 16 * MB and proxy.memory("VmSize") - before < 400 * MB


@pytest.mark.parametrize("limit", ["reply_buffer_bytes", "total_buffer_bytes"])
@pytest.mark.parametrize("flood", ["GET a", "MGET a b", "SUBSCRIBE news"])
def test_a_client_that_never_reads_is_closed(lab: Lab, limit: str, flood: str) -> None:
    proxy = start(lab, **{limit: "16MB"})
    deaf, other = named(proxy, "deaf"), proxy.client()
    if flood.startswith("SUBSCRIBE"):
        deaf.ok(*flood.split())
        wait_until(lambda: not all(other("PUBLISH", "news", b"x" * MB) for _ in range(8)))
    else:
        deaf.send_raw(encode(*flood.split()) * 150)
    proxy.wait_for_log(f"limits.{limit}")
    assert not is_connected(proxy, "deaf")
    assert len(other("GET", "a")) == MB
    assert is_under(proxy, 64 * MB, "VmHWM")


def test_parts_that_wait_for_a_slow_shard_count_as_their_clients(lab: Lab) -> None:
    proxy = start(lab, reply_buffer_bytes="16MB")
    greedy = named(proxy, "greedy")
    greedy.ok("MGET", "a", "b")
    with proxy.config["shards"][0].frozen():
        greedy.send_raw(encode("MGET", "a", "b") * 150)
        proxy.wait_for_log("limits.reply_buffer_bytes", timeout=20)
    assert is_under(proxy, 64 * MB, "VmHWM")


@pytest.mark.parametrize("start_of_hoard", [b"*100\r\n$5\r\nRPUSH\r\n", b"MULTI\r\n"])
def test_unfinished_requests_count_toward_the_total(lab: Lab, start_of_hoard: bytes) -> None:
    proxy = start(lab, total_buffer_bytes="16MB")
    hoarder, modest = named(proxy, "hoarder"), proxy.client()
    modest.pipeline([("MULTI",), ("INCR", "b")])
    piece = encode("SET", "a", b"x" * MB)
    with contextlib.suppress(ConnectionError):
        hoarder.send_raw(start_of_hoard)
        for _ in range(30):
            hoarder.send_raw(piece if b"MULTI" in start_of_hoard else piece.partition(b"\n")[2])
    wait_until(lambda: not is_connected(proxy, "hoarder"), "the hoarder to be closed", 20)
    proxy.wait_for_log("limits.total_buffer_bytes")
    assert modest("EXEC") == [2]


def test_memory_comes_back_after_a_burst(lab: Lab) -> None:
    proxy = start(lab)
    clients = [proxy.client() for _ in range(4)]
    for client in clients:
        client.send_raw(encode("GET", "a") * 30 + encode("MGET", *["b"] * 20000) * 5)
    wait_until(lambda: buffered(proxy) > 64 * MB, "replies to pile up")
    clients.pop().close()
    for client in clients:
        assert [len(client.read()) for _ in range(35)] == [MB] * 30 + [20000] * 5
    wait_until(lambda: is_under(proxy, 4 * MB), "memory to come back")


def test_private_links_and_gathers_have_limits(lab: Lab) -> None:
    proxy = start(lab, private_links=2, gather_bytes="64KB")
    first, second, third = (proxy.client() for _ in range(3))
    assert first("WATCH", "a") == second("WATCH", "a") == "OK"
    for command in (("WATCH", "a"), ("BLPOP", "list", 0)):
        assert "limits.private_links" in third(*command)
    assert third.pipeline([("MULTI",), ("INCR", "b"), ("DISCARD",), ("INCR", "b")])[3] == 2
    first.close()
    wait_until(lambda: third("BLPOP", "list", 0.01) is None, "a link to come free")

    assert "limits.gather_bytes" in third("BITOP", "OR", "b", "a", "b")
    assert third("GET", "b") == b"2"


def test_only_idle_clients_time_out(lab: Lab) -> None:
    proxy = start(lab, idle_timeout="1s")
    listener, waiter = proxy.client(), proxy.client()
    listener.ok("SUBSCRIBE", "news")
    waiter.send("BLPOP", "list", 0)
    for _ in range(2):
        assert proxy.client().read_until_closed() == b""
    assert proxy("PUBLISH", "news", "x") == proxy("RPUSH", "list", "x") == 1
    assert listener.read()[2] == waiter.read()[1] == b"x"


@pytest.mark.parametrize("setting", ["100s", 0])
def test_tcp_keepalive_is_set_on_clients(lab: Lab, setting: object) -> None:
    proxy = start(lab, tcp_keepalive=setting)
    client = named(proxy, "quiet")
    ends = [f"0100007F:{port:04X}" for port in (proxy.port, client.socket.getsockname()[1])]

    def timer() -> str:
        rows = map(str.split, Path("/proc/net/tcp").read_text().splitlines())
        return next((row[5][:2] for row in rows if row[1:3] == ends), "")

    wait_until(lambda: timer() == ("02" if setting else "00"), "the kernel's timer")
