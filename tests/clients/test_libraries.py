"""Client libraries and tools work at their default settings, also through a reshard."""

import urllib.request

import pytest
from rounds import MANY, PROGRAMS, PYTHON, survives_resharding, url

from harness import Deployment, encode, wait_until


@pytest.mark.parametrize("options", ["", "?protocol=3"], ids=["default", "resp3"])
def test_redis_py(deployment: Deployment, options: str) -> None:
    command = [PYTHON, PROGRAMS / "with_redis_py.py", url(deployment, options), MANY]
    survives_resharding(deployment, deployment.lab.spawn(*command))


@pytest.mark.parametrize("library", ["ioredis", "node_redis"])
def test_node_library(deployment: Deployment, library: str) -> None:
    command = ["node", PROGRAMS / f"with_{library}.js", url(deployment), MANY]
    survives_resharding(deployment, deployment.lab.spawn(*command))


def test_hiredis(deployment: Deployment) -> None:
    lab = deployment.lab
    binary = lab.path("with_hiredis")
    lab.spawn("g++", PROGRAMS / "with_hiredis.cc", "-lhiredis", "-o", binary).finish()
    survives_resharding(deployment, lab.spawn(binary, deployment.proxy.port, MANY))


def test_redis_cli_loads_and_scans_while_slots_move(deployment: Deployment) -> None:
    def cli(*arguments: str, stdin: str = "") -> str:
        return deployment.lab.spawn(
            "redis-cli", "-p", deployment.proxy.port, *arguments, stdin=stdin
        ).finish()

    keys = {f"key:{number}" for number in range(2000)}
    load = b"".join(encode("INCR", key) for key in keys).decode()
    assert "errors: 0, replies: 2000" in cli("--pipe", stdin=load)
    assert cli("RPUSH", "long", *"abcdefg") == "7\n"
    loads = 1
    for change in "add", "remove":
        mover = deployment.start_ctl(change, *deployment.spares, "--yes")
        moving = True
        while moving:
            moving = mover.running
            assert "errors: 0, replies: 2000" in cli("--pipe", stdin=load)
            assert set(cli("--scan", "--pattern", "key:*").split()) == keys
            loads += 1
        mover.finish()
        report = cli("--bigkeys")
        assert "Sampled 2001 keys" in report and "7 items" in report
    assert set(cli("MGET", *keys).split()) == {str(loads)}


def test_redis_exporter_scrapes_the_whole_keyspace(deployment: Deployment) -> None:
    deployment.client().pipeline(("SET", number, 1) for number in range(100))
    address = deployment.lab.address()
    flags = ["-redis.addr", url(deployment), "-web.listen-address", address]
    deployment.lab.spawn("prometheus-redis-exporter", *flags)

    def scrape() -> list[bytes]:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://{address}/metrics") as response:
            return list(response.read().splitlines())

    for reshard in deployment.scale_out, deployment.scale_in:
        reshard()
        metrics = wait_until(scrape, "the exporter", ignore=(OSError,))
        assert b"redis_up 1" in metrics and b'redis_db_keys{db="db0"} 100' in metrics
