"""Reloading, stopping and upgrading without dropping a request, and the log of it."""

import contextlib
import json
import os
import re
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from typing import Iterator

import pytest

from harness import Client, Command, Deployment, Lab, Proxy, Server, wait_until
from harness.proxy import write_config


@contextlib.contextmanager
def owed_an_answer(proxy: Proxy, shard: Server) -> Iterator[Client]:
    """A client whose INCR has reached the shard, and stays there until CLIENT UNPAUSE."""
    with proxy.client() as client:
        shard.ok("CLIENT", "PAUSE", 60000, "WRITE")
        client.send("INCR", "a")
        wait_until(lambda: shard.info("clients")["blocked_clients"] == "1", "the INCR to arrive")
        yield client


@pytest.mark.workers
@pytest.mark.deploy(spares=0)
def test_a_reload_loses_nothing_and_a_bad_file_changes_nothing(plain: Deployment) -> None:
    proxy = plain.proxy
    batch: list[Command] = [("MULTI",), ("SET", "a", 1), ("SET", "b", 1), ("EXEC",)]
    with plain.traffic(kinds=["counter"], groups=10) as traffic, plain.client() as client:
        assert client.pipeline(batch)[-1] != ["OK", "OK"]
        proxy.reload(cross_slot="split", workers=3)
        proxy.wait_for_log("reloaded")
        traffic.advance()
        assert client.pipeline(batch)[-1] == ["OK", "OK"]
        proxy.wait_for_log("'cross_slot' is now 'split'")
        proxy.wait_for_log("'workers' needs a restart")

        proxy.reload(cross_slot="refuse", timeout="soon")
        proxy.wait_for_log("reload failed")
        traffic.advance()
        assert client.pipeline(batch)[-1] == ["OK", "OK"]
        assert re.search(r"\.yaml:\d+: timeout: expected a time", proxy.log)


@pytest.mark.workers
def test_sigterm_fails_readiness_and_answers_what_was_accepted(lab: Lab) -> None:
    shard = lab.server()
    proxy = lab.proxy(shards=shard, workers=2, admin=True, timeout="1m", drain_timeout="1m")
    with proxy.client() as idle, owed_an_answer(proxy, shard) as waiting:
        proxy.signal(signal.SIGTERM)
        assert idle.read_until_closed() == b""
        assert proxy.http("/readyz") == (503, "not ready: stopping\n")
        with pytest.raises(ConnectionRefusedError):
            proxy.client()
        shard.ok("CLIENT", "UNPAUSE")
        assert waiting.read_until_closed() == b":1\r\n"
    assert proxy.wait() == 0


@pytest.mark.parametrize("by", ["deadline", "second signal"])
def test_the_wait_for_a_stuck_shard_is_ended(by: str, lab: Lab) -> None:
    shard = lab.server()
    proxy = lab.proxy(
        shards=shard, timeout="5m", drain_timeout="50ms" if by == "deadline" else "5m"
    )
    with owed_an_answer(proxy, shard):
        proxy.signal(signal.SIGTERM)
        proxy.wait_for_log("stopping")
        if by == "second signal":
            proxy.signal(signal.SIGINT)
        assert proxy.wait() == 0
    assert "cutting off 1 client" in proxy.log


def test_a_second_proxy_on_the_same_address_gets_an_error(lab: Lab) -> None:
    first = lab.proxy(shards=lab.server())
    second = lab.proxy(wait=False, **first.config)
    assert second.wait() == 1
    assert f"cannot listen on {first}: address already in use" in second.log
    assert first("PING") == "PONG"


@pytest.mark.workers
def test_a_takeover_refuses_no_connection(lab: Lab) -> None:
    unix = f"unix:{lab.path('socket')}"
    old = lab.proxy(shards=lab.server(), listen=[lab.address(), unix], admin=True, workers=2)

    def connect_again_and_again() -> int:
        count = 0
        while old.running:
            for address in (old.address, unix):
                with Client(address) as client:
                    count += 1
                    assert client("INCR", "a") == count
            assert old.http("/readyz")[0] == 200
        return count

    with ThreadPoolExecutor() as pool:
        counted = pool.submit(connect_again_and_again)
        try:
            new = lab.proxy("--takeover", wait=False, **old.config)
            assert old.wait() == 0
        finally:
            old.kill()
    with Client(unix) as client:
        assert int(client("GET", "a")) == counted.result() > 0
    assert new.http("/readyz")[0] == 200


def test_a_successor_that_cannot_serve_changes_nothing(lab: Lab) -> None:
    old = lab.proxy(shards=lab.server(), listen=f"unix:{lab.path('socket')}")
    stuck = lab.proxy("--takeover", shards=lab.address(), listen=old.address, wait=False)
    stuck.wait_for_log("until this one is ready")
    assert [old("INCR", "a") for _ in range(5)] == [1, 2, 3, 4, 5]

    rival = lab.proxy("--takeover", wait=False, **old.config)
    assert rival.wait() == 1 and "is already being taken over" in rival.log
    assert stuck.stop() == 0
    old.wait_for_log("gave up taking over")
    assert old("INCR", "a") == 6


def test_sigusr2_upgrades_and_tells_systemd_the_new_process(lab: Lab) -> None:
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.settimeout(60)
        systemd.bind(str(lab.path("notify")))
        proxy = lab.proxy(shards=lab.server(), env={"NOTIFY_SOCKET": systemd.getsockname()})
        assert systemd.recv(100) == b"MAINPID=%d\nREADY=1" % proxy.pid
        proxy.config_path.write_text("broken")
        proxy.signal(signal.SIGUSR2)
        proxy.wait_for_log("the upgrade failed")

        write_config(proxy.config_path, proxy.config)
        proxy.signal(signal.SIGUSR2)
        successor = int(systemd.recv(100).split()[0].removeprefix(b"MAINPID="))
        try:
            assert proxy.wait() == 0
            assert proxy("INCR", "a") == 1
        finally:
            os.kill(successor, signal.SIGTERM)
        assert systemd.recv(100) == b"STOPPING=1"
        wait_until(lambda: proxy.log.count(" stopped\n") == 2, "the successor to stop")


def test_the_log_is_json_and_a_repeated_fault_is_summed_up(lab: Lab) -> None:
    proxy = lab.proxy(
        shards=lab.server(), limits={"clients": 1}, log={"format": "json"}, wait=False
    )
    proxy.wait_for_log("ready:")
    with proxy.client():
        for _ in range(100):
            with proxy.client() as refused:
                assert refused.read().code == "ERR"
    proxy.reload(**{'odd"\n\u00e9': 1})
    proxy.wait_for_log("reload failed")
    assert proxy.stop() == 0

    lines = [json.loads(line) for line in proxy.stderr.splitlines()]
    assert all(list(line) == ["time", "level", "message"] for line in lines)
    written = [line for line in lines if line["message"].startswith("refusing clients")]
    left_out = re.findall(r"left out (\d+) more like this: refusing clients", proxy.stderr)
    assert len(written) <= 10 and len(written) + sum(map(int, left_out)) == 100


def test_a_log_that_nobody_reads_delays_nothing(lab: Lab) -> None:
    fifo = lab.path("fifo")
    os.mkfifo(fifo)
    with open(os.open(fifo, os.O_RDWR | os.O_NONBLOCK), "wb", buffering=0) as pipe:
        while pipe.write(b"x" * 4096):
            pass
        wrapper = ["sh", "-c", f'exec "$@" 2>{fifo}', "sh"]
        proxy = lab.proxy(shards=lab.server(), wrapper=wrapper)
        assert proxy("INCR", "a") == 1
        assert proxy.stop() == 0
