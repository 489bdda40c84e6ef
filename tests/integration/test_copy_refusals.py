"""A move that could lose data is refused, with its cause, before anything changes."""

from typing import Any

import pytest
from copying import contents, fill, run

from harness import Deployment, Lab, Server, key_in, server_version

pytestmark = pytest.mark.deploy(shards=1, spares=0)

# `add` gives a second shard the upper half of the slots.
KEY = key_in(range(16000, 16384))


def assert_refused(plain: Deployment, target: object, *causes: str) -> None:
    source = plain.shards[0]
    source.ok("SET", "{a}present", 1)
    before = contents(source), source("FUNCTION", "LIST")
    message = plain.ctl("add", target, "--yes", status=None)
    assert message.returncode in (1, 2)
    assert all(cause in message.stderr for cause in (str(target), *causes)), message.stderr
    assert (contents(source), source("FUNCTION", "LIST")) == before
    if isinstance(target, Server):
        assert target("FUNCTION", "LIST") == []


def test_an_unreachable_target_is_refused(plain: Deployment, lab: Lab) -> None:
    assert_refused(plain, lab.address(), "refused")


def test_a_replica_is_refused(plain: Deployment, lab: Lab) -> None:
    assert_refused(plain, lab.replica(lab.server()), "replica")


@pytest.mark.parametrize(
    "options, cause",
    [({"cluster": True}, "cluster"), ({"min_replicas_to_write": 1}, "NOREPLICAS")],
)
def test_a_target_that_takes_no_writes_is_refused(
    plain: Deployment, lab: Lab, options: dict[str, Any], cause: str
) -> None:
    assert_refused(plain, lab.server(**options), cause)


def test_a_target_with_keys_in_those_slots_is_refused(plain: Deployment, lab: Lab) -> None:
    target = lab.server()
    run(target, [("SET", KEY, "its own")], db=3)
    assert_refused(plain, target, "keys")
    assert run(target, [("GET", KEY)], db=3) == [b"its own"]


def test_a_target_with_too_few_databases_is_refused(plain: Deployment, lab: Lab) -> None:
    run(plain.proxy, [("SET", KEY, 1)], db=9)
    assert_refused(plain, lab.server(databases=4), "database")


def test_a_target_that_cannot_read_the_payloads_is_refused(plain: Deployment, lab: Lab) -> None:
    if server_version()[1] < (7, 2):
        pytest.skip("every supported server reads this one's payloads")
    older = lab.server(binary="redis-server")
    plain.shards[0].ok("SET", "probe", 1)
    if older("RESTORE", "probe", 1, plain.shards[0]("DUMP", "probe"), "ABSTTL") == "OK":
        pytest.skip("redis-server on PATH is no older")
    assert_refused(plain, older, "cannot read", "payloads")


def test_a_target_with_little_room_is_refused_unless_allowed(plain: Deployment, lab: Lab) -> None:
    target = lab.server()
    fill(plain.shards[0], KEY, 8000, "RPUSH", "string.rep('x', 1000)")
    needed = int(target.info("memory")["used_memory"]) + plain.shards[0]("MEMORY", "USAGE", KEY)
    target.ok("CONFIG", "SET", "maxmemory", needed * 5 // 4)
    assert_refused(plain, target, "25%", "--allow-low-memory")
    plain.ctl("add", target, "--yes", "--allow-low-memory")
    assert target("LLEN", KEY) == 8000


def test_a_client_that_writes_around_the_proxy_is_named(plain: Deployment, lab: Lab) -> None:
    source, target = plain.shards[0], lab.server()
    with source.client() as reader, source.client() as writer:
        reader.ok("GET", KEY)
        writer.ok("INCR", KEY)
        message = plain.ctl("add", target, "--yes", status=1).stderr
        assert f":{writer.socket.getsockname()[1]} writes" in message and "INCR" in message
        writer.close()
        plain.ctl("add", target, "--yes")
    assert target("GET", KEY) == b"1"
