"""SCRIPT and FUNCTION reach every shard, and never Keyway's own libraries."""

import hashlib

import pytest

from harness import Deployment, Error, Server, Twins, wait_until

pytestmark = pytest.mark.deploy(spares=0)

KEYS = ("a", "b", "q1")


def library(name: str, function: str, body: str = "return 1") -> str:
    padding = "-- long enough for a dump to compress\n" * 5
    return (
        f"#!lua name={name}\n{padding}redis.register_function('{function}', function() {body} end)"
    )


def libraries(server: Server) -> set[bytes]:
    return {entry[1] for entry in server.ok("FUNCTION", "LIST")}


@pytest.mark.workers
def test_a_script_that_exists_runs_on_every_shard(deployment: Deployment) -> None:
    both = Twins(deployment)
    loaded = both("SCRIPT", "LOAD", "return 1")
    evaluated, broken = (hashlib.sha1(body).hexdigest() for body in (b"return 2", b"return ("))
    both("SCRIPT", "LOAD", "return (")
    both("EVAL", "return 2", 1, "a")
    both("EVAL", "return (", 1, "a")
    assert both("SCRIPT", "EXISTS", loaded, evaluated, broken, "x") == [1, 1, 0, 0]
    other = deployment.add_proxy().client()
    for key in KEYS:
        assert (other("EVALSHA", loaded, 1, key), other("EVALSHA", evaluated, 1, key)) == (1, 2)

    both("SCRIPT", "FLUSH", "never")
    both("SCRIPT", "FLUSH")
    assert both("SCRIPT", "EXISTS", loaded, evaluated) == [0, 0]
    for key in KEYS:
        assert deployment.client()("EVALSHA", loaded, 1, key).code == "NOSCRIPT"
    both.run(f"MULTI\nSCRIPT LOAD 'return 1'\nEVALSHA {loaded.decode()} 1 a\nEXEC")


def test_scripts_load_while_a_shard_is_down(plain: Deployment) -> None:
    client = plain.client()
    plain.shards[0].kill()
    sha = client.ok("SCRIPT", "LOAD", "return 1")
    assert (client("SCRIPT", "EXISTS", sha), client("EVALSHA", sha, 1, "a")) == ([1], 1)


def test_functions_behave_as_on_one_redis(deployment: Deployment) -> None:
    for protocol in (2, 3):
        both = Twins(deployment, protocol)
        both.run("FUNCTION FLUSH\nFUNCTION LIST\nFUNCTION STATS\nFUNCTION FLUSH never")
        empty = both("FUNCTION", "DUMP")
        both("FUNCTION", "LOAD", library("one", "f"))
        both("FUNCTION", "LOAD", library("one", "f"))
        both("FUNCTION", "LOAD", "no shebang")
        both("FUNCTION", "LOAD", "REPLACE", library("one", "f", "return 2"))
        both.run("FUNCTION LIST WITHCODE\nFUNCTION LIST LIBRARYNAME _*\nFUNCTION STATS")
        dump = both("FUNCTION", "DUMP")
        both("FUNCTION", "RESTORE", dump)
        both("FUNCTION", "RESTORE", dump, "REPLACE")
        both("FUNCTION", "RESTORE", dump, "never")
        both("FUNCTION", "RESTORE", dump[:-1], "FLUSH")
        both.run("FUNCTION DELETE one\nFUNCTION DELETE one")
        both("FUNCTION", "LOAD", library("two", "f"))
        both("FUNCTION", "RESTORE", dump, "FLUSH")
        assert [both("FCALL", "f", 1, key) for key in KEYS] == [2, 2, 2]
        both("FUNCTION", "LIST")
        both("FUNCTION", "RESTORE", empty, "FLUSH")
        assert both("FUNCTION", "LIST") == []


def test_the_stored_map_is_out_of_reach(plain: Deployment) -> None:
    client = plain.client()
    shard = plain.shards[0]
    before = shard.ok("FUNCTION", "LIST", "WITHCODE")
    (name,) = (found.decode() for found in libraries(shard))
    other = plain.lab.server()
    other.ok("FUNCTION", "LOAD", library(name, "forged"))
    other.ok("FUNCTION", "LOAD", library("mine", "f"))
    forged = other.ok("FUNCTION", "DUMP")

    assert client("FUNCTION", "DELETE", name) == "ERR Library not found"
    for disguise in (name, f'"\\x5f{name[1:]}"'):
        assert "reserved" in client("FUNCTION", "LOAD", "REPLACE", library(disguise, "g"))
    assert "reserved" in client("FUNCTION", "LOAD", library("mine", "__KEYWAY_receipt"))
    for policy in ("APPEND", "REPLACE", "FLUSH"):
        assert client("FUNCTION", "RESTORE", forged, policy) == "OK"
        assert libraries(shard) == {name.encode(), b"mine"}
    assert client("FUNCTION", "FLUSH") == "OK"
    assert shard.ok("FUNCTION", "LIST", "WITHCODE") == before


def test_a_failed_restore_keeps_the_old_libraries(plain: Deployment) -> None:
    client = plain.client()
    client.ok("FUNCTION", "LOAD", library("old", "f"))
    other = plain.lab.server()
    other.ok("FUNCTION", "LOAD", library("new", "x").replace("'x'", "'__key' .. 'way_map'"))
    assert isinstance(client("FUNCTION", "RESTORE", other.ok("FUNCTION", "DUMP"), "FLUSH"), Error)
    assert [client("FCALL", "f", 1, key) for key in KEYS] == [1, 1, 1]


@pytest.mark.deploy(server={"busy_reply_threshold": 10}, timeout="30s")
def test_kill_reaches_a_busy_shard(deployment: Deployment) -> None:
    runner, killer = deployment.client(), deployment.client()
    assert killer("SCRIPT", "KILL").code == "NOTBUSY"
    runner.send("EVAL", "while true do end", 1, "b")
    wait_until(lambda: bool(killer("SCRIPT", "KILL") == "OK"))
    assert "killed" in runner.read()

    runner.ok("FUNCTION", "LOAD", library("spin", "spin", "while true do end"))
    runner.send("FCALL", "spin", 1, "b")
    wait_until(lambda: b"spin" in (killer.ok("FUNCTION", "STATS")[1] or []))
    assert killer("FUNCTION", "KILL") == "OK"
    assert "killed" in runner.read()
