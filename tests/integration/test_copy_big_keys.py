"""Keys too big for one DUMP move in pieces, and arrive the same."""

import json
import random
import threading

import pytest
from copying import TAG, Pair, contents, fill, has_command, run

from harness import Command, Lab, Server, server_version, wait_until

ELEMENTS = 20000
PADDED = "string.rep('x', 60) .. i"
STREAM = f"{TAG}stream"


def fill_stream(server: Server) -> None:
    """It has pending entries that were deleted at its start, in its middle and at its end."""
    fill(server, STREAM, ELEMENTS, "XADD", "i .. '-1'", "'f'", PADDED)
    commands: list[Command] = [
        ("XGROUP", "CREATE", STREAM, "early", 0),
        ("XGROUP", "CREATE", STREAM, "late", f"{ELEMENTS - 3}-1"),
        ("XGROUP", "CREATE", STREAM, "unused", "$"),
        ("XGROUP", "CREATECONSUMER", STREAM, "early", "idle"),
        ("XREADGROUP", "GROUP", "early", "one", "COUNT", 1500, "STREAMS", STREAM, ">"),
        ("XREADGROUP", "GROUP", "late", "two", "STREAMS", STREAM, ">"),
        ("XCLAIM", STREAM, "early", "three", 0, "30-1", "IDLE", 500_000, "RETRYCOUNT", 7),
        ("XDEL", STREAM, "20-1", f"{ELEMENTS}-1"),
        ("XTRIM", STREAM, "MINID", 10),
    ]
    run(server, commands)


def test_big_keys_of_every_type_move_in_pieces(lab: Lab) -> None:
    pair = Pair.start(lab, relayed=True)
    fill(pair.source, f"{TAG}hash", ELEMENTS, "HSET", "i", PADDED)
    fill(pair.source, f"{TAG}set", ELEMENTS, "SADD", PADDED)
    fill(pair.source, f"{TAG}zset", ELEMENTS, "ZADD", "1 / i", PADDED)
    fill(pair.source, f"{TAG}list", ELEMENTS, "RPUSH", PADDED)
    fill_stream(pair.source)
    pair.source.ok("SET", f"{TAG}string", random.Random(1).randbytes(5_000_001), "EX", 3600)
    run(pair.source, [("EXPIRE", f"{TAG}set", 3600), ("MOVE", f"{TAG}zset", 6)])
    if has_command(pair.source, "HEXPIRE"):
        pair.source.ok("HEXPIRE", f"{TAG}hash", 3600, "FIELDS", 2, 1, ELEMENTS)
    before = contents(pair.source)
    pair.move()
    assert pair.source.calls("dump") == 0
    assert contents(pair.target) == before
    assert not contents(pair.source)
    ((_, _, idle, _),) = pair.target("XPENDING", STREAM, "early", "30-1", "30-1", 1)
    assert 499_000 < idle < 620_000


def test_a_string_past_the_targets_request_limit_moves(lab: Lab) -> None:
    pair = Pair(lab, lab.server(), lab.server(client_query_buffer_limit="2mb"))
    value = random.Random(2).randbytes(5_000_000)
    pair.source.ok("SET", TAG, value)
    pair.move()
    assert pair.target("GET", TAG) == value


def test_a_big_key_that_looks_small_moves(lab: Lab) -> None:
    pair = Pair(lab, lab.server(), lab.server(proto_max_bulk_len="2mb"))
    fill(pair.source, TAG, 1000, "RPUSH", PADDED)
    noise = random.Random(3)
    run(pair.source, [("RPUSH", TAG, noise.randbytes(100_000)) for _ in range(60)])
    before = contents(pair.source)
    pair.move()
    assert contents(pair.target) == before


@pytest.mark.parametrize("policy, age", [("allkeys-lru", "IDLETIME"), ("allkeys-lfu", "FREQ")])
def test_big_keys_keep_their_eviction_age(lab: Lab, policy: str, age: str) -> None:
    if age == "IDLETIME" and server_version()[1] < (7, 2):
        pytest.skip("every write resets the idle time on this server")
    pair = Pair.start(lab, maxmemory_policy=policy, lfu_decay_time=0)
    keys = [f"{TAG}set", f"{TAG}string"]
    fill(pair.source, keys[0], ELEMENTS, "SADD", PADDED)
    pair.source.ok("SET", keys[1], "x" * 2**21)
    for key in keys:
        pair.source.ok("RESTORE", key, 0, pair.source("DUMP", key), "REPLACE", age, 200)
    pair.move()
    assert [199 <= pair.target("OBJECT", age, key) < 260 for key in keys] == [True, True]


@pytest.mark.parametrize("many_pending", [False, True])
def test_a_big_streams_groups_catch_up_without_its_entries(lab: Lab, many_pending: bool) -> None:
    pair = Pair.start(lab, relayed=True)
    fill_stream(pair.source)
    pause = pair.relay.pause_at("xsetid")
    move = pair.start_move()
    pause.wait()
    count = ELEMENTS // 2 if many_pending else 5
    changes: list[Command] = [
        ("XREADGROUP", "GROUP", "early", "new", "COUNT", count, "STREAMS", STREAM, ">"),
        ("XACK", STREAM, "early", "1-1", "20-1", "40-1"),
        ("XCLAIM", STREAM, "early", "one", 0, "30-1"),
        ("XGROUP", "DELCONSUMER", STREAM, "early", "idle"),
        ("XGROUP", "DESTROY", STREAM, "unused"),
        ("XGROUP", "CREATE", STREAM, "added", "100-1", "ENTRIESREAD", 100),
        ("XSETID", STREAM, f"{ELEMENTS * 2}-0"),
    ]
    run(pair.proxy, changes)
    expected, pages = contents(pair.source), pair.source.calls("xrange")
    pause.release()
    report = json.loads(move.finish())
    assert contents(pair.target) == expected
    assert pair.source.calls("xrange") == pages
    assert (report["longest_write_hold_ms"] > 0) == many_pending


@pytest.mark.parametrize("change", [("DEL",), ("SET", "small"), ("PEXPIRE", 1), ("LPUSH", "new")])
def test_a_big_key_that_changes_half_way_arrives_as_it_ends_up(lab: Lab, change: Command) -> None:
    pair = Pair.start(lab, relayed=True)
    fill(pair.source, TAG, ELEMENTS, "RPUSH", PADDED)
    pause = pair.relay.pause_at("rpush", skip=3)
    move = pair.start_move()
    pause.wait()
    pair.proxy.ok(change[0], TAG, *change[1:])
    wait_until(lambda: int(pair.source("PTTL", TAG)) < 0)
    expected = contents(pair.source)
    pause.release()
    move.finish()
    assert contents(pair.target) == expected


def test_a_big_key_under_constant_writes_moves(lab: Lab) -> None:
    pair = Pair.start(lab)
    fill(pair.source, TAG, 10 * ELEMENTS, "RPUSH", "1000000 + i")
    done = threading.Event()
    lengths: list[int] = []

    def write() -> None:
        with pair.proxy.client() as client:
            while not done.is_set():
                lengths.append(client("LPUSH", TAG, len(lengths)))

    writer = threading.Thread(target=write)
    writer.start()
    try:
        wait_until(lambda: lengths)
        pair.move()
    finally:
        done.set()
        writer.join()
    assert lengths == [10 * ELEMENTS + 1 + n for n in range(len(lengths))]
    expected = [*reversed(range(len(lengths))), *range(1000001, 1000001 + 10 * ELEMENTS)]
    assert [int(item) for item in pair.target("LRANGE", TAG, 0, -1)] == expected
    assert not pair.source.keys()


def test_abort_deletes_a_half_built_key(lab: Lab) -> None:
    pair = Pair.start(lab, relayed=True)
    fill(pair.source, TAG, ELEMENTS, "RPUSH", PADDED)
    pause = pair.relay.pause_at("rpush", skip=3)
    move = pair.start_move()
    pause.wait()
    move.kill()
    pause.drop()
    assert pair.target.keys()
    pair.start_ctl("abort").finish()
    assert not pair.target.keys()
    assert pair.proxy("LLEN", TAG) == ELEMENTS


def test_big_values_that_commands_cannot_rebuild_move_whole(lab: Lab) -> None:
    pair = Pair.start(lab)
    if not (has_command(pair.source, "VADD") and has_command(pair.source, "XNACK")):
        pytest.skip("this server has no such values")
    fill(
        pair.source, f"{TAG}vectors", 1000, "VADD", "'VALUES'", "2", "i", "1", "string.rep(i, 500)"
    )
    assert pair.source("MEMORY", "USAGE", f"{TAG}vectors") > 2**20
    fill_stream(pair.source)
    pair.source.ok("COPY", STREAM, f"{TAG}producers")
    pair.source.ok("XNACK", STREAM, "early", "FAIL", "IDS", 1, "50-1")
    added = ("XADD", f"{TAG}producers", "IDMP", "producer", "message", "*", "f", 1)
    entry = pair.source.ok(*added)
    before = contents(pair.source)
    pair.move()
    assert contents(pair.target) == before
    assert pair.target(*added) == entry


def test_a_big_string_reaches_a_replica_that_the_copy_overwhelms(lab: Lab) -> None:
    source, target = lab.servers(2)
    replica = lab.replica(target)
    source.ok("SETRANGE", "a", 10 << 20, "end")
    limit = ("client-output-buffer-limit", "replica 2mb 0 0", "repl-backlog-size", "1mb")
    target.ok("CONFIG", "SET", *limit, "repl-diskless-sync-delay", 1)
    lab.ctl("--shards", source, "add", target, "--yes")
    assert replica("GETRANGE", "a", -3, -1) == b"end"
    assert target.info("stats")["sync_full"] != "1" and not source.keys()


def test_adopt_deletes_no_key_that_a_dropped_replica_lacks(lab: Lab) -> None:
    source, target = lab.servers(2)
    replica = lab.replica(target)
    source.ok("SETRANGE", "a", 10 << 20, "end")
    target.ok("SET", "q1", "so that both have data")
    limit = ("client-output-buffer-limit", "replica 2mb 0 0", "repl-backlog-size", "1mb")
    target.ok("CONFIG", "SET", *limit, "repl-diskless-sync-delay", 1)
    lab.ctl("--shards", f"{source},{target}", "adopt", "--yes", "--allow-direct-clients")
    assert replica("GETRANGE", "a", -3, -1) == b"end"
    assert target.info("stats")["sync_full"] != "1" and b"a" not in source.keys()
