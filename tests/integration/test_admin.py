"""The admin port: probes, metrics, hot keys and the token."""

import base64
import contextlib
import json
import re

import pytest

from harness import ROOT, Client, Deployment, Lab, connect, key_slot, wait_until


@pytest.mark.workers
@pytest.mark.deploy(spares=0)
def test_metrics_count_what_all_workers_did(deployment: Deployment) -> None:
    proxy, shard = deployment.add_proxy(admin=True), f'{{shard="{deployment.shards[2]}"}}'
    before = proxy.metrics()
    with proxy.client() as first, proxy.client() as second:
        for client in (first, second):
            client.pipeline([("SET", "a", "x"), ("GET", "a"), ("GET", "foo"), ("INCR", "a")])
        first.pipeline((f"made-up-{number}",) for number in range(50))
        wait_until(lambda: proxy.metrics()["keyway_clients"] == 2, "earlier clients to be gone")
    wait_until(lambda: proxy.metrics().get(f"keyway_shard_misses_total{shard}") == 2, "INFO")

    after = proxy.metrics()
    expected = {
        'keyway_command_requests_total{command="get"}': 4,
        'keyway_command_errors_total{command="get"}': 0,
        'keyway_command_duration_seconds_bucket{command="get",le="+Inf"}': 4,
        'keyway_command_errors_total{command="incr"}': 2,
        'keyway_command_errors_total{command="unknown"}': 50,
        f"keyway_shard_errors_total{shard}": 2,
        f"keyway_shard_keys{shard}": 1,
        f"keyway_shard_hits_total{shard}": 2,
        f"keyway_shard_slots{shard}": 5461,
        "keyway_ready": 1,
    }
    assert {name: after[name] for name in expected} == expected
    assert after["keyway_clients_accepted_total"] - before["keyway_clients_accepted_total"] == 2
    assert after[f"keyway_shard_memory_bytes{shard}"] > 0
    assert not any("made" in name for name in after)

    documented = re.findall(
        r"`((?:keyway|process)_\w+)`", (ROOT / "docs/operations.md").read_text()
    )
    assert set(re.findall(r"# TYPE (\w+)", proxy.http("/metrics")[1])) == set(documented)


def test_replication_lag_is_measured(lab: Lab) -> None:
    shard = lab.server()
    replica = lab.replica(shard)
    proxy = lab.proxy(shards=shard, admin=True)
    lag = f'keyway_shard_replication_lag_bytes{{shard="{shard}"}}'
    with replica.frozen():
        proxy.ok("SET", "a", "x" * 100_000)
        wait_until(lambda: proxy.metrics().get(lag, 0) > 100_000, "the lag to show")


def test_readiness_follows_the_shards(lab: Lab) -> None:
    first, second = lab.servers(2)
    second.kill()
    proxy = lab.proxy(shards=[first, second], admin=True, wait=False)
    proxy.wait_for_log("dashboard")

    def wait_for(status: int, text: str) -> None:
        wait_until(lambda: (seen := proxy.http("/readyz"))[0] == status and text in seen[1], text)
        assert proxy.http("/healthz") == (200, "ok\n")

    wait_for(503, second.address)
    second.start()
    wait_for(200, "ready")
    second.kill()
    wait_for(200, f"degraded: {second} is down")
    assert proxy.metrics()[f'keyway_shard_up{{shard="{second}"}}'] == 0
    first.kill()
    wait_for(503, "not ready")


def test_hot_keys_slots_and_big_replies_are_found(lab: Lab) -> None:
    shard = lab.server()
    proxy = lab.proxy(shards=shard, admin=True)
    hot = b'<b>"\xff\n'
    with proxy.client() as client:
        client.pipeline(("GET", hot if n % 10 == 0 else f"cold{n}") for n in range(20_000))
        client.pipeline([("SET", "large", "x" * 100_000), ("GET", "large"), ("GET", "large")])
    found = json.loads(proxy.http("/api/hot")[1])
    assert found["keys"][0]["key"] == '<b>"\\xff\\x0a'
    assert all(50 * key["per_second"] < found["keys"][0]["per_second"] for key in found["keys"][1:])
    assert (found["slots"][0]["slot"], found["slots"][0]["shard"]) == (key_slot(hot), str(shard))
    assert found["big_replies"] == [
        {"command": "get", "key": "large", "bytes": 100_011, "count": 2}
    ]


def test_only_the_probes_answer_without_the_token(lab: Lab) -> None:
    proxy = lab.proxy(shards=lab.server(), admin=True, admin_token="t0:ken")
    basic = "Basic " + base64.b64encode(b"anyone:t0:ken").decode()
    for path in ("/", "/metrics", "/api/hot", "/api/status"):
        assert proxy.http(path)[0] == 401
        for wrong in ("Bearer t0:ke", "Bearer", "Basic =", "Basic ====", "t0:ken"):
            assert proxy.http(path, {"Authorization": wrong})[0] == 401
        for right in ("Bearer t0:ken", basic):
            assert proxy.http(path, {"Authorization": right})[0] == 200
    assert proxy.http("/healthz")[0] == proxy.http("/readyz")[0] == 200

    proxy.reload(admin_token="fresh")
    proxy.wait_for_log("reloaded")
    assert proxy.http("/metrics", {"Authorization": basic})[0] == 401
    assert proxy.http("/metrics", {"Authorization": "Bearer fresh"})[0] == 200
    assert "t0:ken" not in proxy.log and "fresh" not in proxy.log


def test_odd_and_slow_http_clients_disturb_nobody(lab: Lab) -> None:
    proxy = lab.proxy(shards=lab.server(), admin=True)
    admin = proxy.config["admin"]
    for request, status in {
        b"POST /metrics HTTP/1.1\r\n\r\n": 405,
        b"GET /nothing HTTP/1.0\n\n": 404,
        b"GET /api/hot HTTP/1.1\r\nHost: rebound.example\r\n\r\n": 403,
        b"GET /api/hot?x HTTP/1.1\r\nhost: [::1]:1\r\n\r\n": 200,
        b"\x00\xff\r\n\r\n": 400,
        b"\r\n\r\n": 400,
        b"GET /" + b"a" * 20_000: 431,
    }.items():
        with Client(admin) as client:
            client.send_raw(request)
            assert client.read_until_closed().startswith(b"HTTP/1.1 %d " % status), request[:30]

    with contextlib.ExitStack() as stack:
        for _ in range(100):
            stack.enter_context(connect(admin)).sendall(b"GET /metr")
        assert proxy.http("/readyz")[0] == 200
        assert proxy("INCR", "a") == 1
