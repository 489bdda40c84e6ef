"""What a move between plain shards carries over, and when it starts again."""

import time

import pytest
from copying import MOVING, TAG, Pair, contents, fill, has_command, run

from harness import Command, Lab, Server, key_in, keys_in, server_binary, wait_until

HOUR_MS = 3600_000


def every_type(server: Server, prefix: str) -> list[Command]:
    """Each type in its compact encoding and in its general one."""
    many = range(600)
    commands: list[Command] = [
        ("SET", f"{prefix}string", b"\x00\r\n\xff"),
        ("SET", f"{prefix}empty", ""),
        ("SET", f"{prefix}number", 12, "PX", HOUR_MS),
        ("SET", prefix.encode() + b"\x00 \r\n\xff", "a binary name"),
        ("PFADD", f"{prefix}hll", *many),
        ("GEOADD", f"{prefix}geo", 13.4, 52.5, "here"),
        ("SADD", f"{prefix}integers", 1, 2, 3),
        ("XGROUP", "CREATE", f"{prefix}no-entries", "g", "$", "MKSTREAM"),
    ]
    for size in (3, len(many)):
        pairs = [word for n in range(size) for word in (f"{n}.1", f"m{n}")]
        commands += [
            ("HSET", f"{prefix}hash{size}", *pairs),
            ("ZADD", f"{prefix}zset{size}", *pairs, "-inf", "lowest"),
            ("SADD", f"{prefix}set{size}", *pairs),
            ("RPUSH", f"{prefix}list{size}", *pairs),
            ("PEXPIRE", f"{prefix}list{size}", HOUR_MS + size),
        ]
        if has_command(server, "HPEXPIRE"):
            commands.append(("HPEXPIRE", f"{prefix}hash{size}", HOUR_MS, "FIELDS", 1, 0.1))
    commands += [("XADD", f"{prefix}stream", f"{n}-1", "f", n) for n in range(1, 6)]
    commands += [
        ("XGROUP", "CREATE", f"{prefix}stream", "g", 0),
        ("XREADGROUP", "GROUP", "g", "c", "COUNT", 3, "STREAMS", f"{prefix}stream", ">"),
        ("XDEL", f"{prefix}stream", "2-1"),
    ]
    if has_command(server, "VADD"):
        commands.append(("VADD", f"{prefix}vectors", "VALUES", 2, 0.5, 1, "point"))
    return commands


def test_every_type_moves_in_every_database_with_its_expiry(lab: Lab) -> None:
    pair = Pair.start(lab)
    for database in (0, 3, 15):
        run(pair.source, every_type(pair.source, f"{TAG}{database}"), database)
    run(pair.source, [("SET", key, key) for key in keys_in(MOVING, 3000)])
    before = contents(pair.source)
    report = pair.move()
    assert contents(pair.target) == before
    assert not contents(pair.source)
    assert report["copied_keys"] == len(before)


def test_keys_of_other_slots_stay_where_they_are(lab: Lab) -> None:
    pair = Pair.start(lab)
    moving, staying = keys_in(range(100), 20), keys_in(range(100, 8192), 200)
    run(pair.proxy, [("SET", key, 1) for key in [*moving, *staying, "a"]])
    pair.start_ctl("move", "0-99", "--to", pair.to).finish()
    assert pair.source.keys() == {key.encode() for key in staying}
    assert pair.target.keys() == {key.encode() for key in [*moving, "a"]}


def test_changes_during_the_copy_reach_the_target(lab: Lab) -> None:
    pair = Pair.start(lab, relayed=True)
    names = ["changed", "deleted", "retyped", "extended", "persisted", "expired", "relocated"]
    run(pair.source, [("SET", TAG + name, "old", "PX", HOUR_MS) for name in names])
    run(pair.source, [("SET", f"{TAG}emptied", "old")], db=1)
    run(pair.source, [("SET", f"{TAG}changed", "another database")], db=2)
    pause = pair.pause_at_first_key()
    move = pair.start_move()
    pause.wait()
    changes: list[Command] = [
        ("SET", f"{TAG}changed", "new"),
        ("DEL", f"{TAG}deleted", f"{TAG}retyped"),
        ("SADD", f"{TAG}retyped", "new"),
        ("PEXPIRE", f"{TAG}extended", 2 * HOUR_MS),
        ("PERSIST", f"{TAG}persisted"),
        ("PEXPIRE", f"{TAG}expired", 1),
        ("MOVE", f"{TAG}relocated", 9),
    ]
    run(pair.proxy, changes)
    run(pair.proxy, [("DEL", f"{TAG}emptied")], db=1)
    run(pair.proxy, [("SET", f"{TAG}created", "new")], db=7)
    wait_until(lambda: not pair.source("EXISTS", f"{TAG}expired"))
    expected = contents(pair.source)
    pause.release()
    move.finish()
    assert contents(pair.target) == expected
    assert not contents(pair.source)


def test_a_slot_with_more_writes_than_the_mover_remembers_is_scanned_again(lab: Lab) -> None:
    pair = Pair.start(lab, relayed=True)
    run(pair.source, [("MSET", f"{TAG}changed", "old", f"{TAG}deleted", "old")])
    pause = pair.pause_at_first_key()
    move = pair.start_move()
    pause.wait()
    for number in range(26):
        name = f"{TAG}{number}".ljust(2**21)
        run(pair.source, [("SET", name, 1), ("DEL", name)])
    run(pair.proxy, [("SET", f"{TAG}changed", "new"), ("DEL", f"{TAG}deleted")])
    expected, scans = contents(pair.source), pair.source.calls("scan")
    pause.release()
    move.finish()
    assert pair.source.calls("scan") > scans
    assert contents(pair.target) == expected
    assert not contents(pair.source)


def test_a_first_expiry_during_the_copy_reaches_the_target(lab: Lab) -> None:
    pair = Pair.start(lab, relayed=True)
    pair.source.ok("SET", TAG, 1)
    pause = pair.pause_at_first_key()
    move = pair.start_move()
    pause.wait()
    pair.proxy.ok("PEXPIREAT", TAG, 2**50)
    pause.release()
    move.finish()
    assert pair.target("PEXPIRETIME", TAG) == 2**50


def test_changes_that_the_source_does_not_report_reach_the_target(lab: Lab) -> None:
    pair = Pair.start(lab, relayed=True)
    stream, bits = f"{TAG}stream", f"{TAG}bits"
    run(pair.source, every_type(pair.source, TAG))
    pause = pair.pause_at_first_key()
    move = pair.start_move()
    pause.wait()
    changes: list[Command] = [
        ("XREADGROUP", "GROUP", "g", "other", "STREAMS", stream, ">"),
        ("XACK", stream, "g", "1-1"),
        ("XGROUP", "CREATE", stream, "late", "$"),
        ("BITFIELD", bits, "OVERFLOW", "FAIL", "SET", "u2", 800, 9),
    ]
    run(pair.proxy, changes)
    expected = contents(pair.source)
    assert (0, bits.encode()) in expected
    pause.release()
    move.finish()
    assert contents(pair.target) == expected
    assert not contents(pair.source)


def test_many_streams_are_held_in_groups_or_only_for_writes(lab: Lab) -> None:
    pair = Pair.start(lab)
    streams = [*keys_in(MOVING, 1500), *(f"{TAG}{number}" for number in range(2000))]
    run(pair.source, [("XGROUP", "CREATE", name, "g", 0, "MKSTREAM") for name in streams])
    report = pair.move()
    assert report["holds"] > 4 and report["longest_write_hold_ms"] > 0
    assert pair.target.keys() == {name.encode() for name in streams}
    assert pair.target.calls("restore") < len(streams) + 10, "unchanged streams were sent again"


def test_a_key_written_to_the_source_after_the_flip_is_not_left_there(lab: Lab) -> None:
    pair = Pair.start(lab, relayed=True, save="3600 1")
    pair.source.ok("SET", TAG, 1)
    pause = pair.relay.pause_at("bgsave")
    move = pair.start_move()
    pause.wait()
    pair.source.ok("SET", f"{TAG}late", 1)
    pause.release()
    move.finish()
    assert not pair.source.keys()


def test_keys_follow_their_pins(lab: Lab) -> None:
    pair = Pair.start(lab, relayed=True)
    pair.start_ctl("pin", "--db", 4, "--slot", 7).finish()
    pair.start_ctl("pin", "--db", 5, "--slot", 16000).finish()
    for database in (0, 4, 5):
        run(pair.proxy, [("MSET", "a", database, "b", database)], database)
    pause = pair.pause_at_first_key()
    move = pair.start_move()
    pause.wait()
    run(pair.proxy, [("MSET", "a", "new", "b", "new", "foo", "new")], db=4)
    pause.release()
    move.finish()
    assert not contents(pair.source)
    assert run(pair.target, [("MGET", "a", "b", "foo")], db=4) == [[b"new"] * 3]
    for database in (0, 5):
        assert run(pair.target, [("MGET", "a", "b")], database) == [[b"%d" % database] * 2]


@pytest.mark.parametrize("policy, age", [("allkeys-lru", "IDLETIME"), ("allkeys-lfu", "FREQ")])
def test_eviction_age_moves(lab: Lab, policy: str, age: str) -> None:
    pair = Pair.start(lab, maxmemory_policy=policy, lfu_decay_time=0)
    keys = [f"{TAG}string", f"{TAG}stream"]
    run(pair.source, [("SET", keys[0], 1), ("XADD", keys[1], "*", "f", 1)])
    for key in keys:
        pair.source.ok("RESTORE", key, 0, pair.source("DUMP", key), "REPLACE", age, 200)
    pair.move()
    assert all(199 <= pair.target("OBJECT", age, key) < 260 for key in keys)


# libfaketime does not get on with the allocator of Debian's Redis.
SHIFTED_CLOCK = """
#include <sys/time.h>
#include <time.h>
int gettimeofday(struct timeval* now, void* zone) {
  struct timespec real;
  clock_gettime(CLOCK_REALTIME, &real);
  now->tv_sec = real.tv_sec + HOURS * 3600;
  now->tv_usec = real.tv_nsec / 1000;
  return 0;
}
"""


def server_with_clock(lab: Lab, hours: int) -> Server:
    library, script = lab.path("clock"), lab.path("shifted")
    flags = ["-xc", "-", "-shared", "-fPIC", f"-DHOURS={hours}", "-o", library]
    lab.spawn("cc", *flags, stdin=SHIFTED_CLOCK).finish()
    script.write_text(f'#!/bin/sh\nLD_PRELOAD={library} exec {server_binary()} "$@"\n')
    script.chmod(0o755)
    server = lab.server(binary=str(script))
    assert round((int(server("TIME")[0]) - time.time()) / 3600) == hours
    return server


@pytest.mark.parametrize("hours", [-3, 3])
def test_time_to_live_survives_a_clock_offset(lab: Lab, hours: int) -> None:
    pair = Pair(lab, lab.server(), server_with_clock(lab, hours))
    small, big, fields = f"{TAG}small", f"{TAG}big", f"{TAG}fields"
    run(pair.source, [("SET", small, 1, "PX", HOUR_MS), ("HSET", fields, "f", 1, "lasting", 2)])
    pair.source.ok("SET", big, "x" * 2**21, "PX", HOUR_MS)
    reads: list[Command] = [("PTTL", small), ("PTTL", big)]
    if has_command(pair.source, "HPEXPIRE"):
        pair.source.ok("HPEXPIRE", fields, HOUR_MS, "FIELDS", 1, "f")
        reads.append(("HPTTL", fields, "FIELDS", 1, "f"))
    pair.move()
    for left in run(pair.target, reads):
        assert abs((left[0] if isinstance(left, list) else left) - HOUR_MS) < 120_000
    assert pair.target("HLEN", fields) == 2


def test_a_full_source_can_be_scaled_out(lab: Lab) -> None:
    pair = Pair.start(lab, maxmemory_policy="noeviction")
    run(pair.source, every_type(pair.source, TAG))
    fill(pair.source, f"{TAG}big", 30000, "HSET", "i", "i")
    before = contents(pair.source)
    pair.source.ok("CONFIG", "SET", "maxmemory", 1)
    assert pair.source("SET", TAG, 1).code == "OOM"
    pair.move()
    assert contents(pair.target) == before
    assert pair.source("CONFIG", "GET", "maxmemory")[1] == b"1"


def test_an_unreported_change_is_copied_from_a_source_that_was_full(lab: Lab) -> None:
    pair = Pair.start(lab, relayed=True, maxmemory_policy="noeviction")
    run(pair.source, [("SET", TAG, "x"), ("CONFIG", "SET", "maxmemory", 1)])
    pause = pair.pause_at_first_key()
    move = pair.start_move()
    pause.wait()
    pair.source.ok("CONFIG", "SET", "maxmemory", 0)
    assert pair.proxy("BITFIELD", TAG, "OVERFLOW", "FAIL", "SET", "u2", 800, 9) == [None]
    pause.release()
    move.finish()
    assert pair.target("STRLEN", TAG) == 101


def test_max_rate_slows_the_copy(lab: Lab) -> None:
    pair = Pair.start(lab, rdbcompression="no")
    run(pair.source, [("SET", key, "x" * 1000) for key in keys_in(MOVING, 1000)])
    started = time.monotonic()
    pair.move("--max-rate", "1MB")
    assert time.monotonic() - started > 0.8
    assert len(pair.target.keys()) == 1000


@pytest.mark.parametrize("fault", ["source flush", "target flush", "eviction", "lost tracking"])
def test_a_voided_copy_is_wiped_and_made_again(lab: Lab, fault: str) -> None:
    pair = Pair.start(lab, relayed=True, maxmemory_policy="allkeys-random")
    keys = keys_in(MOVING, 50)
    run(pair.source, [("SET", key, key) for key in keys])
    run(pair.source, [("SET", TAG, "later database")], db=1)
    pause = pair.relay.pause_at(lambda request: request[:2] == [b"RESTORE", TAG.encode()])
    move = pair.start_move()
    pause.wait()
    wait_until(lambda: len(pair.target.keys()) == len(keys))
    with move.frozen():
        if fault == "source flush":
            pair.source.ok("FLUSHDB")
        elif fault == "target flush":
            pair.target.ok("FLUSHDB")
        elif fault == "eviction":
            pair.target.ok("CONFIG", "SET", "maxmemory", 1)
            wait_until(lambda: not pair.target.keys())
            pair.target.ok("CONFIG", "SET", "maxmemory", 0)
        else:
            with pair.source.client() as client:
                (tracker,) = (each for each in client.client_list() if "B" in each["flags"])
                client.ok("CLIENT", "KILL", "ID", tracker["id"])
            pair.source.ok("DEL", keys[0])
        expected = contents(pair.source)
    pause.release()
    move.finish()
    assert "trying again" in move.stderr
    assert contents(pair.target) == expected


def test_no_slot_flips_before_the_targets_replica_has_its_keys(lab: Lab) -> None:
    pair = Pair.start(lab, relayed=True)
    replica = lab.replica(pair.target)
    key = key_in(MOVING)
    pair.source.ok("SET", key, 1)
    pause = pair.pause_at_first_key()
    move = pair.start_move()
    pause.wait()
    with replica.frozen():
        waits = pair.target.calls("wait")
        pause.release()
        wait_until(lambda: pair.target.calls("wait") > waits + 3)
        assert pair.proxy("INCR", key) == 2
        assert pair.source("GET", key) == b"2"
    move.finish()
    assert replica("GET", key) == b"2"


@pytest.mark.parametrize("setting", [{"save": "3600 1"}, {"appendonly": "yes"}])
def test_moved_keys_are_on_the_targets_disk_when_they_leave_the_source(
    lab: Lab, setting: dict[str, str]
) -> None:
    source, target = lab.servers(2, **setting)
    pair = Pair(lab, source, target)
    source.ok("SET", TAG, "kept")
    pair.move()
    target.restart()
    assert target("GET", TAG) == b"kept"
