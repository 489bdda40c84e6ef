"""The proxy in front of a cluster that changes."""

import json
import re
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pytest

from harness import Deployment, Error, Lab, Traffic, key_slot, keys_in, server_version, wait_until

pytestmark = pytest.mark.deploy(spares=0)
IPV6_ADDRESSES = Path("/proc/net/if_inet6")
HAS_IPV6 = IPV6_ADDRESSES.exists() and " lo" in IPV6_ADDRESSES.read_text()
KEYS = ("b", "q1", "a")


@pytest.mark.parametrize(
    "options",
    [
        {"cluster_announce_hostname": "localhost", "cluster_preferred_endpoint_type": "hostname"},
        {"cluster_preferred_endpoint_type": "unknown-endpoint", "password": "secret"},
        {"tls": True},
        pytest.param(
            {"bind": "127.0.0.1 ::1", "cluster_announce_ip": "::1"},
            marks=pytest.mark.skipif(not HAS_IPV6, reason="no IPv6 loopback"),
        ),
    ],
    ids=["hostname", "unknown-endpoint", "tls", "ipv6"],
)
def test_one_seed_finds_every_node_and_redirects_match(lab: Lab, options: dict[str, Any]) -> None:
    cluster = lab.cluster(2, **options)
    config: dict[str, Any] = {"cluster": cluster.nodes[0]}
    if "tls" in options:
        config["shard_tls"] = {"ca": lab.certificates.ca}
    if password := options.get("password"):
        config["password"] = password
    client = lab.proxy(login={"password": password}, **config).client()
    client.ok("MSET", "b", 1, "a", 2)
    assert [node.keys() for node in cluster.nodes] == [{b"b"}, {b"a"}]
    flags = ("-c", lab.config_file(**config))
    first = json.loads(lab.ctl(*flags, "locate", "b", "--json").stdout)["address"]
    lab.ctl(*flags, "move", key_slot("a"), "--to", first, "--yes")
    assert client("MGET", "b", "a") == [b"1", b"2"]
    assert cluster.nodes[0].keys() == {b"a", b"b"}


def test_lone_node_that_does_not_know_its_address_serves(lab: Lab) -> None:
    node = lab.cluster(1).nodes[0]
    client = lab.proxy(cluster=f"localhost:{node.port}").client()
    assert client("INCR", "a") == 1
    assert client.info()["redis_mode"] == "standalone"


def test_only_the_databases_that_the_nodes_have_can_be_selected(lab: Lab) -> None:
    client = lab.proxy(cluster=lab.cluster(1).nodes[0]).client()
    client.ok("SELECT", 0)
    assert re.search("cluster|out of range", client("SELECT", 1))


@pytest.mark.skipif(server_version() < ("valkey", (9,)), reason="it has only database 0")
def test_other_databases_move_with_their_slots(lab: Lab) -> None:
    first, second = lab.cluster(2, cluster_databases=2).nodes
    client = lab.proxy(cluster=first).client(db=1)
    client.ok("MSET", "b", 1, "a", 2)
    lab.ctl("--cluster", first, "move", key_slot("b"), "--to", second, "--yes")
    assert client("MGET", "b", "a") == [b"1", b"2"]
    assert second.keys(1) == {b"a", b"b"} and isinstance(client("SELECT", 2), Error)


def test_a_command_waits_for_a_node_that_is_loading(lab: Lab) -> None:
    slowly = {"key_load_delay": 2000, "loading_process_events_interval_bytes": 1024}
    node = lab.cluster(1, rdbcompression="no", **slowly).nodes[0]
    client = lab.proxy(cluster=node, timeout="60s").client()
    client.pipeline([("SET", number, "x" * 1000) for number in range(500)])
    with node.client() as reloader:
        reloader.send("DEBUG", "RELOAD")
        while not reloader.has_input(within=0):
            assert client("STRLEN", 499) == 1000
    assert "errorstat_LOADING" in node.info("errorstats")


def test_wrong_kind_of_backend_names_the_right_flag(lab: Lab) -> None:
    for flag, server, right in [
        ("cluster", lab.server(), "--shards"),
        ("shards", lab.server(cluster=True), "--cluster"),
    ]:
        config: dict[str, Any] = {flag: server}
        proxy = lab.proxy(wait=False, **config)
        assert proxy.wait() == 2 and right in proxy.log
        assert right in lab.ctl(f"--{flag}", server, "status", status=2).stderr


def test_proxy_outlives_its_only_seed(lab: Lab) -> None:
    cluster = lab.cluster(3)
    seed, second, third = cluster.nodes
    client = lab.proxy(cluster=seed).client()
    client.ok("MSET", "b", 1, "q1", 2, "a", 3)
    lab.ctl("--cluster", second, "remove", seed, "--yes")
    seed.kill()
    lab.ctl("--cluster", second, "move", "0-16000", "--to", third, "--yes")
    assert client("MGET", *KEYS) == [b"1", b"2", b"3"]
    assert client("DBSIZE") == 3


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
def test_traffic_survives_the_loss_of_a_primary(lab: Lab, fault: int) -> None:
    cluster = lab.cluster(2, replicas=1)
    primary, replica = cluster.primaries[0], cluster.replicas[0]
    proxy = lab.proxy(cluster=primary, timeout="2s")
    sha = proxy.ok("SCRIPT", "LOAD", "return redis.call('incr', KEYS[1])")
    with Traffic([proxy], tolerant=True) as traffic:
        with traffic.paused():
            replica.wait_synced(primary)
            primary.kill() if fault == signal.SIGKILL else primary.freeze()
        replica.ok("CLUSTER", "FAILOVER", "TAKEOVER")
        traffic.advance(100)
    wait_until(lambda: replica.ok("SCRIPT", "EXISTS", sha) == [1], "the script to be loaded")
    assert proxy("EVALSHA", sha, 1, "b") == 1


def test_a_replica_that_the_cluster_elects_takes_over(lab: Lab) -> None:
    cluster = lab.cluster(3, replicas=1)
    primary, replica = cluster.primaries[0], cluster.replicas[0]
    proxy = lab.proxy(cluster=primary, timeout="2s")
    proxy.ok("SET", "b", 1)
    with Traffic([proxy], tolerant=True, kinds=["counter"]) as traffic:
        with traffic.paused():
            replica.wait_synced(primary)
            for node in cluster.nodes:
                node.ok("CONFIG", "SET", "cluster-node-timeout", 1500)
            primary.kill()
        replica.wait_for_log("Failover election won")
        wait_until(lambda: proxy("MGET", *KEYS) == [b"1", None, None], "the proxy to follow")
        traffic.advance(100)
    assert proxy("INCR", "b") == 2 and replica("GET", "b") == b"2"


def test_failover_is_noticed_without_traffic(lab: Lab) -> None:
    cluster = lab.cluster(2, replicas=1)
    primary, replica = cluster.primaries[0], cluster.replicas[0]
    proxy = lab.proxy(cluster=primary)
    proxy.ok("SET", "b", 1)
    assert str(replica) in lab.ctl("--cluster", primary, "failover", primary, "--yes").stdout
    assert replica.is_primary
    primary.kill()
    proxy.wait_for_log("slots have changed owner")
    assert proxy("GET", "b") == b"1"


def test_increments_count_up_while_their_slot_moves_to_and_fro(clustered: Deployment) -> None:
    slot = key_slot("a")
    client = clustered.client()
    client.pipeline([("SET", f"{{a}}{number}", "x") for number in range(3000)])

    def shuttle() -> None:
        for turn in range(8):
            clustered.move(slot, slot, clustered.shards[turn % 2])

    count = 0
    with ThreadPoolExecutor(1) as pool:
        moves = pool.submit(shuttle)
        while not moves.done():
            assert client.pipeline([("INCR", "a")] * 200) == list(range(count + 1, count + 201))
            count += 200
        moves.result()
    assert client("GET", "a") == str(count).encode()


def test_blocked_client_and_sharded_subscriber_follow_their_slot(clustered: Deployment) -> None:
    blocked, subscriber, client = (clustered.client() for _ in range(3))
    blocked.send("BLPOP", "a", 0)
    subscriber.ok("SSUBSCRIBE", "a")
    wait_until(lambda: clustered.shards[2].info()["blocked_clients"] == "1")
    clustered.move(key_slot("a"), key_slot("a"), clustered.shards[0])
    client.ok("RPUSH", "a", "x")
    assert blocked.read() == [b"a", b"x"]
    wait_until(lambda: client("SPUBLISH", "a", "news") == 1, "the subscription to move")
    assert subscriber.read() == [b"smessage", b"a", b"news"]


@pytest.mark.parametrize("receiver", range(3))
def test_one_scan_may_alternate_between_proxies(clustered: Deployment, receiver: int) -> None:
    keys = {f"key:{number}".encode() for number in range(600)}
    clustered.client().pipeline([("SET", key, 1) for key in keys])
    for slot, shard in enumerate(reversed(clustered.shards)):
        clustered.move(6000 * slot, 6000 * slot, shard)  # which only the first proxy witnesses
        clustered.proxy.ok("DBSIZE")
    proxies = [clustered.proxy, clustered.add_proxy()]
    seen: set[bytes] = set()
    cursor, moved = b"0", False

    def scan_on() -> bool:
        nonlocal cursor, moved
        for proxy in proxies * 10:
            cursor, batch = proxy.ok("SCAN", cursor, "COUNT", 20)
            seen.update(batch)
            if cursor == b"0":
                return True
            if len(seen) > 300 and not moved:
                clustered.move(100, 16000, clustered.shards[receiver])
                moved = True
        return False

    wait_until(scan_on, "the scan to end")
    assert seen == keys


def test_traffic_is_right_through_a_reshard_by_redis_cli(clustered: Deployment) -> None:
    source, target = clustered.shards[:2]
    keys = keys_in(range(150), 300)
    client = clustered.client()
    client.pipeline([("SET", key, key) for key in keys])
    with clustered.traffic():
        clustered.lab.spawn(
            *("redis-cli", "--cluster", "reshard", source, "--cluster-yes", "--cluster-slots", 150),
            *("--cluster-from", source.node_id, "--cluster-to", target.node_id),
        ).finish(120)
    assert client("MGET", *keys) == [key.encode() for key in keys]
    assert {key.encode() for key in keys} <= target.keys()


@pytest.mark.deploy(timeout="60s")
def test_redirects_cause_no_storm_of_refreshes(clustered: Deployment) -> None:
    source, target = clustered.shards[2], clustered.shards[0]
    slot, client = key_slot("a"), clustered.client()
    client.ok("SET", "a", 0)
    source.ok("CLUSTER", "SETSLOT", slot, "MIGRATING", target.node_id)  # the target sends it back
    before, start = target.calls("cluster|nodes"), time.monotonic()
    clients = [clustered.client() for _ in range(50)]
    for each in clients:
        each.send("GET", "{a}absent")
    wait_until(lambda: "errorstat_MOVED" in target.info("errorstats"))
    wait_until(lambda: int(target.info("errorstats")["errorstat_MOVED"][6:]) > 1000)
    source.ok("CLUSTER", "SETSLOT", slot, "STABLE")
    assert not any(isinstance(each.read(), Error) for each in clients)
    assert target.calls("cluster|nodes") - before <= 5 + 50 * (time.monotonic() - start)
