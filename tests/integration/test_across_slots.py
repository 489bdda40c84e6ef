"""Commands with keys in several slots get one Redis's answer, or an error that says why not."""

import pytest

from harness import Deployment, Error, Lab, Twins, key_slot, wait_until

# a, b and q1 are on three shards; bar shares a shard with b, and foo with a.
SETS = """
    SADD a 1 2 3 x
    SADD b 2 3 4
    SADD q1 3 4 5 x
    SET foo text
    SUNION a b q1 nosuch
    SINTER a b q1
    SINTER a b nosuch
    SDIFF a b b
    SDIFF nosuch b
    SUNION b foo
    SINTERCARD 3 a b q1 LIMIT 5
    SINTERCARD 2 a b LIMIT -1
    SINTERCARD 3 a b
    SUNIONSTORE bar a b q1
    SMEMBERS bar
    SDIFFSTORE a a b
    SMEMBERS a
    SINTERSTORE bar a b
    EXISTS bar
"""
SORTED_SETS = """
    ZADD a 1 x 2.5 y
    ZADD b 3 y 4 z
    SADD q1 y w
    ZUNION 3 a b q1 WEIGHTS 1 2 3 AGGREGATE MAX WITHSCORES
    ZINTER 2 a b WITHSCORES
    ZDIFF 2 a b WITHSCORES
    ZINTERCARD 3 a b q1
    ZUNION 2 a b WEIGHTS 1
    ZUNIONSTORE big 2 a b
    ZRANGE big 0 -1 WITHSCORES
    ZINTERSTORE big 3 a b big
    ZDIFFSTORE foo 2 b big
    ZRANGESTORE bar foo 0 -1
    ZRANGE bar 0 -1 WITHSCORES
    ZUNIONSTORE big 9 a b
"""
PLACES = """
    GEOADD a 13.36 38.11 p 15.08 37.5 c
    GEOSEARCHSTORE b a FROMLONLAT 15 37 BYRADIUS 200 km STOREDIST
    ZRANGE b 0 -1 WITHSCORES
    GEORADIUS a 15 37 100 km STORE q1
    GEORADIUSBYMEMBER a p 10 km STOREDIST bar
    ZUNION 2 q1 bar WITHSCORES
    GEORADIUS a 15 37 100 km
"""
STRINGS = """
    PFADD a 1 2 3
    PFADD b 3 4
    PFCOUNT a b nosuch
    PFMERGE b a
    PFCOUNT b
    MSET foo ohmytext bar mynewtext
    PFCOUNT a bar
    LCS foo bar IDX
    BITOP XOR q1 foo bar nosuch
    GET q1
    BITOP NOT q1 foo bar
"""
COPIES = """
    RPUSH a 3 1 2
    PEXPIREAT a 99999999999999
    SORT a LIMIT 0 2 DESC STORE q1 STORE b
    LRANGE b 0 -1
    EXISTS q1
    COPY a b
    COPY a b REPLACE
    PEXPIRETIME b
    COPY b bar
    LRANGE bar 0 -1
    COPY nosuch b REPLACE
    COPY a b NEVER
"""


@pytest.mark.deploy(spares=0)
def test_gathered_commands_answer_as_one_redis(deployment: Deployment) -> None:
    for protocol in (2, 3):
        both = Twins(deployment, protocol)
        for script in (SETS, SORTED_SETS, PLACES, STRINGS, COPIES):
            both("FLUSHALL")
            both.run(script, ordered=script is not SETS)
            stored = [key for shard in deployment.shards for key in shard.keys()]
            assert sorted(stored) == both("KEYS", "*", ordered=False)


@pytest.mark.deploy(spares=0, limits={"gather_bytes": 20000})
def test_big_keys_are_refused_before_they_move(plain: Deployment) -> None:
    client = plain.client()
    client.ok("SADD", "a", *(f"member:{number}" for number in range(5000)))
    client.ok("SADD", "b", "member:1")
    for command in (("SUNIONSTORE", "b", "a"), ("COPY", "a", "q1")):
        reply = client(*command)
        assert reply.code == "CROSSSLOT" and "limits.gather_bytes" in reply
    assert client("SINTER", "b", "a") == [b"member:1"]  # the small key is the one that goes
    assert plain.shards[2].calls("dump") == 0


def test_small_keys_are_fetched_in_one_round_trip(lab: Lab) -> None:
    home, relay = lab.server(), lab.relay(lab.server())
    client = lab.proxy(shards=[home, relay]).client()
    client.pipeline([("SADD", "a", 1, 2), ("SADD", "b", 2, 3)])
    relay.requests.clear()
    assert (client("SINTER", "b", "a"), client("COPY", "a", "{b}copy")) == ([b"2"], 1)
    assert sum(b"a" in request for request in list(relay.requests)) == 2


@pytest.mark.deploy(spares=0)
def test_a_key_that_cannot_be_brought_is_not_taken_for_empty(plain: Deployment) -> None:
    client = plain.client()
    client.pipeline([("SADD", "a", "x"), ("SADD", "b", "kept")])
    # A set of one member twice, which a server that checks payloads refuses.
    source, home = plain.shards[2], plain.shards[0]
    source.ok("DEBUG", "SET-SKIP-CHECKSUM-VALIDATION", 1)
    twice = b"\x0b\x0c\x02\x00\x00\x00\x02\x00\x00\x00\x01\x00\x01\x00\x09\x00" + bytes(8)
    source.ok("RESTORE", "a", 0, twice, "REPLACE")
    home.ok("CONFIG", "SET", "sanitize-dump-payload", "yes")
    assert client("SUNIONSTORE", "b", "a") == "ERR Bad data format"
    assert (client("SMEMBERS", "b"), home.keys()) == ([b"kept"], {b"b"})


@pytest.mark.deploy(spares=0, limits={"gather_bytes": 20000})
def test_gathers_take_turns_when_together_they_pass_the_limit(plain: Deployment) -> None:
    home, _, source = plain.shards
    clients = [plain.client() for _ in range(10)]
    clients[0].ok("SET", "a", "x" * 12000)
    home.ok("CLIENT", "PAUSE", 60000, "WRITE")
    for number, client in enumerate(clients):
        client.send("BITOP", "NOT", f"{{b}}{number}", "a")
    wait_until(lambda: source.calls("memory|usage") == 10 and source.calls("dump") >= 2)
    assert not clients[0].has_input(within=0.1)
    assert source.calls("dump") == 2
    home.ok("CLIENT", "UNPAUSE")
    assert [client.read() for client in clients] == [12000] * 10


@pytest.mark.deploy(spares=0)
def test_sort_patterns_and_the_last_store_count_as_keys(plain: Deployment) -> None:
    both = Twins(plain)
    both.run(
        """
        RPUSH {a}list 1 2
        MSET {a}w1 9 {a}w2 8
        SORT {a}list BY {a}w* GET {a}w* GET '#'
        SORT_RO {a}list BY nosort GET nostar
        SORT {a}list BY nosort STORE b
        GEOADD a 15 37 place
        GEORADIUS a 15 37 1 km STORE a STORE q1
        ZCARD q1
        """
    )
    client = both.proxied
    for options in ("BY w*", "GET {b}w*", "GET w*{a}", "GET {a*}", "BY {a}w* STORE b"):
        command = ("SORT", "{a}list", *options.split())
        assert client(*command).code == "CROSSSLOT"
        assert client.pipeline([("MULTI",), command, ("EXEC",)])[2].code == "CROSSSLOT"
    assert client("SORT_RO", "{a}list", "BY", "w*").code == "CROSSSLOT"


@pytest.mark.deploy(spares=0)
def test_rename_crosses_slots_only_when_allowed(deployment: Deployment) -> None:
    both = Twins(deployment)
    both.run("HSET a f v\nPEXPIREAT a 99999999999999\nSET q1 taken")
    assert both.proxied("RENAME", "a", "b").code == "CROSSSLOT"
    both.proxied = deployment.add_proxy(cross_slot="split").client()
    both.run(
        """
        RENAME a b
        PEXPIRETIME b
        RENAME a b
        RENAMENX b q1
        RENAMENX b bar
        RENAME bar q1
        HGETALL q1
        PEXPIRETIME q1
        KEYS *
        """
    )


@pytest.mark.deploy(spares=0)
def test_copy_keeps_an_expiry_that_no_double_holds(deployment: Deployment) -> None:
    client = deployment.client()
    for expiry in (2**53 + 1, 2**63 - 1):
        client.ok("SET", "a", "v", "PXAT", expiry)
        assert (client("COPY", "a", "b", "REPLACE"), client("PEXPIRETIME", "b")) == (1, expiry)


@pytest.mark.deploy(spares=0)
def test_a_pinned_database_strands_no_key(plain: Deployment) -> None:
    plain.ctl("pin", "--database", 1, "--yes")
    client, pinned = plain.client(), plain.client(db=1)
    splitting = plain.add_proxy(cross_slot="split").client()
    for key in ("a", "b", "q1"):
        client.ok("SET", key, key)
        assert client("MOVE", key, 1).code == "CROSSSLOT"
        for command in (["MOVE", key, "1"], ["COPY", key, key, "DB", "1"]):
            assert isinstance(splitting.pipeline([("MULTI",), command, ("EXEC",)])[2], Error)
        assert client("COPY", key, key + "2", "DB", 1) == 1
        assert splitting("MOVE", key, 1) == 1
        assert pinned("MGET", key, key + "2") == [key.encode()] * 2
    assert (client("DBSIZE"), pinned("DBSIZE")) == (0, 6)
    pinned.ok("RPUSH", "list", "a", "b")
    assert pinned("SORT", "list", "ALPHA", "GET", "*2") == [b"a", b"b"]


@pytest.mark.deploy(spares=0)
def test_gathers_follow_a_half_moved_slot(clustered: Deployment) -> None:
    client = clustered.client()
    _, target, source = clustered.shards
    client.pipeline([("SADD", "a", "x"), ("SADD", "{a}left", "y"), ("SADD", "b", "z")])
    slot = key_slot("a")
    target.ok("CLUSTER", "SETSLOT", slot, "IMPORTING", source.node_id)
    source.ok("CLUSTER", "SETSLOT", slot, "MIGRATING", target.node_id)
    source.ok("MIGRATE", "127.0.0.1", target.port, "a", 0, 60000)
    assert client("SUNIONSTORE", "bar", "a", "{a}left", "{a}nosuch", "b") == 3
    assert (client("COPY", "a", "foo"), client("COPY", "b", "{a}copy")) == (1, 1)

    client.send("SUNIONSTORE", "{a}union", "a", "{a}left", "b")
    wait_until(
        lambda: "errorstat_TRYAGAIN" in target.info("errorstats") | source.info("errorstats")
    )
    source.ok("MIGRATE", "127.0.0.1", target.port, "{a}left", 0, 60000)
    for node in (target, source):
        node.ok("CLUSTER", "SETSLOT", slot, "NODE", target.node_id)
    assert client.read() == 3
    assert target.keys() == {b"a", b"{a}left", b"{a}copy", b"{a}union"}


def test_gathers_are_right_while_slots_move(deployment: Deployment) -> None:
    client = deployment.client()
    sources = [f"set:{number}" for number in range(8)]
    client.pipeline([("SADD", key, key) for key in sources])
    mover = deployment.start_ctl("add", *deployment.spares, "--yes")
    rounds = 0
    while mover.running:
        rounds += 1
        stored, copy = f"union:{rounds % 20}", f"copy:{rounds % 20}"
        assert client("SUNIONSTORE", stored, *sources) == 8
        assert client("COPY", stored, copy, "REPLACE") == 1
        assert client("SINTERCARD", 2, stored, copy) == 8
    mover.finish()
    keys = [key for server in deployment.servers for key in server.keys()]
    assert sorted(keys) == sorted(client("KEYS", "*"))
