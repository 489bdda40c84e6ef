"""Plain shards whose primary changes, by Sentinel or by a repointed address."""

import os
from typing import Any

import pytest

from harness import Client, Lab, Server, Traffic, server_binary, wait_until
from harness.stored_map import assert_keys_on_owners, read_map


class Managed:
    """A shard with a replica and a Sentinel."""

    def __init__(self, lab: Lab, down_ms: int = 30000, **options: Any) -> None:
        self.primary = lab.server(**options)
        self.replica = lab.replica(self.primary)
        own: dict[str, Any] = options | (
            {"password": "sentinel-secret"} if "password" in options else {}
        )
        self.sentinel = lab.sentinel({"one": self.primary}, down_ms=down_ms, **own)
        scheme = "sentinels" if options.get("tls") else "sentinel"
        # The first Sentinel is down.
        self.address = f"{scheme}://{lab.address()}+127.0.0.1:{self.sentinel.port}/one"

    def await_promotion(self) -> None:
        def named() -> int:
            return int(self.sentinel.ok("SENTINEL", "GET-MASTER-ADDR-BY-NAME", "one")[1])

        wait_until(lambda: named() == self.replica.port, "Sentinel to promote the replica")


def writes_reach(proxy: Any, server: Server) -> bool:
    return bool(proxy("SET", "b", "probe") == "OK" and server("GET", "b") == b"probe")


def test_a_failover_is_followed_with_tls_and_passwords(lab: Lab) -> None:
    shard = Managed(lab, tls=True, password="shard-secret")
    config: dict[str, Any] = {
        "shards": [shard.address],
        "password": "shard-secret",
        "sentinel": {"password": "sentinel-secret"},
        "shard_tls": {"ca": lab.certificates.ca},
    }
    proxy = lab.proxy(login={"password": "shard-secret"}, **config)
    with proxy.client() as client:
        client.ok("SET", "b", 1)
        done = lab.ctl("-c", lab.config_file(**config), "failover", shard.address, "--yes")
        assert str(shard.replica.port) in done.stdout
        proxy.wait_for_log("has failed over")
        wait_until(lambda: writes_reach(proxy, shard.replica), "the proxy to follow")
        client.ok("SET", "b", 2)
    assert shard.replica("GET", "b") == b"2" and not shard.primary.is_primary
    assert "secret" not in proxy.log + done.log + str(read_map(shard.replica))


def test_a_failover_on_request_loses_no_acknowledged_write(lab: Lab) -> None:
    shard = Managed(lab)
    proxy = lab.proxy(shards=[shard.address])
    shard.replica.wait_synced(shard.primary)
    failover = lab.start_ctl("--shards", shard.address, "failover", shard.address, "--yes")
    counts = []
    with proxy.client() as client:
        while failover.running:
            counts.append(client("INCR", "n"))
    failover.finish()
    wait_until(lambda: writes_reach(proxy, shard.replica), "the proxy to follow")
    acknowledged = [count for count in counts if isinstance(count, int)]
    assert acknowledged == list(range(1, int(proxy("GET", "n")) + 1))


def test_a_failover_to_a_replica_that_lags_is_refused(lab: Lab) -> None:
    shard = Managed(lab)
    proxy = lab.proxy(shards=[shard.address])
    with shard.replica.frozen():
        proxy.ok("SET", "b", 1)
        refusal = lab.ctl("--shards", shard.address, "failover", shard.address, "-y", status=1)
    assert "lags behind" in refusal.stderr
    assert proxy("INCR", "b") == 2 and shard.primary("GET", "b") == b"2"
    assert shard.primary.calls("client|pause") == 0  # Sentinel can take a pause for an outage


def test_a_failover_to_a_replica_that_is_cut_off_is_refused(lab: Lab) -> None:
    shard = Managed(lab)
    proxy = lab.proxy(shards=[shard.address])
    shard.replica.ok("CONFIG", "SET", "masteruser", "nobody", "masterauth", "wrong")
    shard.primary.ok("CLIENT", "KILL", "TYPE", "replica")
    proxy.ok("SET", "b", 1)
    refusal = lab.ctl("--shards", shard.address, "failover", shard.address, "-y", status=1)
    assert "cut off" in refusal.stderr
    assert proxy("INCR", "b") == 2 and not shard.replica.is_primary


def test_a_frozen_primary_is_left_without_waiting_for_a_timeout(lab: Lab) -> None:
    shard = Managed(lab, down_ms=1000)
    proxy = lab.proxy(shards=[shard.address], timeout="100s")
    proxy.ok("SET", "b", 1)
    shard.replica.wait_synced(shard.primary)
    shard.primary.freeze()
    shard.await_promotion()
    proxy.wait_for_log("has failed over")
    assert proxy("INCR", "b") == 2


@pytest.mark.parametrize("command", ["resume", "abort"])
def test_an_interrupted_move_survives_a_failover_of_its_source(lab: Lab, command: str) -> None:
    shard, target = Managed(lab), lab.server()
    proxies = [lab.proxy(shards=[shard.address]) for _ in range(2)]
    ctl = ("--shards", shard.address)
    with Traffic(proxies, tolerant=True) as traffic:
        mover = lab.start_ctl(*ctl, "add", target, "--yes", "--max-rate", "1kb")
        wait_until(lambda: target.keys() or not mover.running, "the copy to begin")
        mover.kill()
        with traffic.paused():
            shard.replica.wait_synced(shard.primary)
            shard.sentinel.ok("SENTINEL", "FAILOVER", "one")
            shard.await_promotion()
            shard.primary.kill()
        traffic.advance()
        lab.ctl(*ctl, command, "--yes")
        traffic.advance()
    assert_keys_on_owners({shard.address: shard.replica, str(target): target})
    assert bool(target.keys()) == (command == "resume")


@pytest.mark.parametrize("old_primary", ["demoted", "killed", "still a primary"])
def test_a_repointed_address_is_followed(lab: Lab, old_primary: str) -> None:
    old = lab.server()
    new = lab.replica(old)
    name = lab.relay(old)
    proxy = lab.proxy(shards=[name])
    with proxy.client() as client:
        client.ok("SET", "b", 1)
        new.wait_synced(old)
        new.ok("REPLICAOF", "NO", "ONE")
        name.target = new
        if old_primary == "demoted":
            old.ok("REPLICAOF", "127.0.0.1", new.port)
        elif old_primary == "killed":
            old.kill()
        else:  # only a new link shows the change; old links must not stay behind
            with proxy.client(db=1) as other:
                wait_until(lambda: bool(other("SET", "b", 1) == "OK"), "a new link")
        wait_until(lambda: writes_reach(client, new), "the proxy to follow")


def test_a_name_is_resolved_again(lab: Lab) -> None:
    old = lab.server()
    hosts = lab.path("hosts")
    hosts.write_text("127.0.0.1 shard.test\n")
    resolver = {
        "LD_PRELOAD": "libnss_wrapper.so",
        "NSS_WRAPPER_HOSTS": str(hosts),
        "NSS_WRAPPER_DISABLE_DEEPBIND": "1",
        "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0",
    }
    proxy = lab.proxy(shards=[f"shard.test:{old.port}"], env=resolver)
    old.kill()
    lab.spawn(server_binary(), "--bind", "127.0.0.2", "--port", old.port, "--save", "")

    def follows() -> bool:
        hosts.write_text("127.0.0.2 shard.test\n")  # it is read again once its time has changed
        return bool(proxy("SET", "b", 1) == "OK")

    wait_until(follows, "the proxy to follow the name")
    with Client(f"127.0.0.2:{old.port}") as moved:
        assert moved("GET", "b") == b"1"


@pytest.mark.parametrize("manner", ["sentinel", "repointed"])
def test_a_source_that_fails_over_during_the_clean_up_keeps_no_key(lab: Lab, manner: str) -> None:
    shard, target = Managed(lab), lab.server()
    name, to_target = lab.relay(shard.primary), lab.relay(target)
    source = shard.address if manner == "sentinel" else str(name)
    shard.primary.ok("CONFIG", "SET", "save", "3600 1")  # so that the clean-up asks the target
    proxy = lab.proxy(shards=[source])
    proxy.ok("MSET", "b", 1, "a", 2)
    clean_up = to_target.pause_at("info persistence")
    config = lab.config_file(shards=[source], timeout="60s")
    mover = lab.start_ctl("-c", config, "add", to_target, "--yes")
    clean_up.wait()
    shard.replica.wait_synced(shard.primary)
    if manner == "sentinel":
        shard.sentinel.ok("SENTINEL", "FAILOVER", "one")
        wait_until(lambda: shard.replica.is_primary, "the promotion")
    else:
        shard.replica.ok("REPLICAOF", "NO", "ONE")
        name.target = shard.replica
    clean_up.release()
    mover.finish()
    assert (shard.replica.keys(), target.keys()) == ({b"b"}, {b"a"})
    assert_keys_on_owners({source: shard.replica, str(to_target): target})
