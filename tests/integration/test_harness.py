"""The harness notices the faults that other tests rely on it to notice."""

import signal
import sys
from pathlib import Path

import pytest

from harness import ROOT, Client, Error, Lab, Traffic, key_slot, wait_until


def test_checked_traffic_notices_a_lost_write(lab: Lab) -> None:
    server = lab.server()
    with Traffic([server]) as traffic:
        traffic.advance()
    server.ok("FLUSHALL")
    with pytest.raises(AssertionError, match="expected one of"):
        traffic.verify()


def test_only_tolerant_traffic_survives_a_restart(lab: Lab) -> None:
    server = lab.server(appendonly="yes", appendfsync="always")
    with Traffic([server], tolerant=True, groups=14) as traffic:
        server.restart()
        traffic.advance()
    assert traffic.errors
    with pytest.raises(AssertionError, match="CLOSED"), Traffic([server], groups=14) as traffic:
        server.restart()
        traffic.advance()


def test_relay_holds_the_chosen_request_and_cuts_a_reply(lab: Lab) -> None:
    server = lab.server()
    relay = lab.relay(server)
    client = Client(relay.address)
    pause = relay.pause_at("incr", skip=1)
    assert client("INCR", "a") == 1
    client.send("INCR", "a")
    assert pause.wait() == [b"INCR", b"a"]
    assert server("GET", "a") == b"1" and not client.has_input()
    pause.release()
    assert client.read() == 2
    relay.cut_after(2)
    client.send("GET", "a")
    assert client.read_until_closed() == b"$1"


def test_servers_speak_tls_and_need_their_password(lab: Lab) -> None:
    primary = lab.server(tls=True, password="secret")
    replica = lab.replica(primary)
    sentinel = lab.sentinel({"one": primary}, tls=True)
    assert primary.client(password=None)("PING").code == "NOAUTH"
    assert isinstance(replica("SET", "a", 1), Error)
    assert int(sentinel("SENTINEL", "GET-MASTER-ADDR-BY-NAME", "one")[1]) == primary.port


def test_slots_agree_with_a_real_cluster(lab: Lab) -> None:
    cluster = lab.cluster(replicas=1)
    for key in ("a", "b", "q1", "{a}b", "{}a", "a{b", "{{a}}", "}{a}"):
        assert cluster.nodes[0]("CLUSTER", "KEYSLOT", key) == key_slot(key)
        assert cluster.owner(key)("SET", key, 1) == "OK"


def test_a_proxy_that_dies_unnoticed_fails_the_test() -> None:
    with pytest.raises(AssertionError, match="exited by itself"), Lab() as lab:
        proxy = lab.proxy(shards=lab.servers(1))
        proxy.signal(signal.SIGKILL)
        wait_until(lambda: not proxy.running)


def test_a_sanitizer_report_fails_the_test() -> None:
    with pytest.raises(AssertionError, match="sanitizer report"), Lab() as lab:
        lab.spawn("sh", "-c", "echo '==1==ERROR: LeakSanitizer: detected' >&2").finish()


def test_servers_die_with_the_process_that_started_them(lab: Lab) -> None:
    script = "import harness, os; print(harness.Lab().server().pid, flush=True); os._exit(0)"
    env = {"PYTHONPATH": str(ROOT / "tests"), "TMPDIR": str(lab.folder)}
    pid = int(lab.spawn(sys.executable, "-c", script, env=env).finish())
    wait_until(lambda: not Path(f"/proc/{pid}/exe").exists(), "the server to die")
