"""MULTI, WATCH and scripts. test_same_answer.py compares their errors with a server's."""

import hashlib

import pytest

from harness import Client, Command, Deployment, Lab, Reply
from harness import even_ranges, key_slot, keys_in, wait_until

INCR = "return redis.call('incr', KEYS[1])"
INCR_SHA = hashlib.sha1(INCR.encode()).hexdigest()


def transact(client: Client, *commands: Command) -> Reply:
    replies = client.pipeline([("MULTI",), *commands, ("EXEC",)])
    assert replies[:-1] == ["OK"] + ["QUEUED"] * len(commands)
    return replies[-1]


def test_transactions_open_no_connections(deployment: Deployment) -> None:
    client, shard = deployment.client(), deployment.shards[2].client()

    def run(rounds: int) -> int:
        for _ in range(rounds):
            transact(client, ("INCR", "a"))
            client.ok("WATCH", "a")
            assert transact(client, ("INCR", "a"))
        return int(shard.info("stats")["total_connections_received"])

    assert run(1) == run(500)
    assert client("GET", "a") == b"1002"


def test_a_transaction_across_slots_runs_no_part(deployment: Deployment) -> None:
    client = deployment.client()
    assert transact(client, ("SADD", "b", "q1"), ("LPUSH", "q1", "job")).code == "CROSSSLOT"
    client.ok("WATCH", "a")
    assert transact(client, ("SET", "b", 1)).code == "CROSSSLOT"
    assert client("EXISTS", "b", "q1") == 0


@pytest.mark.deploy(cross_slot="split")
def test_split_runs_one_transaction_for_each_shard(deployment: Deployment) -> None:
    client = deployment.client()
    replies = transact(
        client,
        *(("INCR", "a"), ("MSET", "b", 5, "bar", 6, "q1", 7), ("PING",), ("LPOP", "b")),
        *(("MGET", "a", "b", "none"), ("DEL", "bar", "q1", "none")),
    )
    assert replies[3].code == "WRONGTYPE"
    assert replies[:3] + replies[4:] == [1, "OK", "PONG", [b"1", b"5", None], 2]
    assert transact(client, ("INCR", "a"), ("LMOVE", "b", "q1", "LEFT", "LEFT")).code == "CROSSSLOT"
    deployment.shards[0].ok("CONFIG", "SET", "maxmemory", 1)
    assert "OOM" in transact(client, ("INCR", "a"), ("INCR", "b"))
    assert client("GET", "a") == b"1"


def test_a_split_transaction_waits_for_its_script_on_each_shard(lab: Lab) -> None:
    relay = lab.relay(lab.server())
    # With RESP3 its commands take other links than Keyway's own.
    client = lab.proxy(shards=[lab.server(), relay], cross_slot="split").client(protocol=3)
    client.ok("EVAL", INCR, 1, "b")
    pause = relay.pause_at("script load")
    client.pipeline([("MULTI",), ("INCR", "b"), ("EVALSHA", INCR_SHA, 1, "a")])
    client.send("EXEC")
    pause.wait()
    assert not client.has_input(within=0.2)
    pause.release()
    assert client.read() == [2, 1]


def test_commands_that_keyway_answers_keep_their_place(deployment: Deployment) -> None:
    client = deployment.client()
    client.ok("SET", "b", 1)
    replies = transact(
        client,
        *(("FLUSHDB",), ("INCR", "a"), ("CLIENT", "SETNAME", "w"), ("INCR", "a"), ("DBSIZE",)),
    )
    assert replies == ["OK", 1, "OK", 2, 1]
    assert transact(client, ("INCR", "a"), ("DBSIZE",), ("INCR", "a")).code == "EXECABORT"
    assert client("GET", "a") == b"2"


def test_watch_sees_other_clients_and_leaves_nothing_behind(deployment: Deployment) -> None:
    client, other = deployment.client(), deployment.client()
    client.ok("WATCH", "a")
    client.ok("WATCH", "{a}2")
    other.ok("SET", "{a}2", 1)
    assert transact(client, ("INCR", "a")) is None
    client.ok("WATCH", "{a}2")
    client.ok("UNWATCH")
    other.ok("WATCH", "a")
    client.ok("SET", "{a}2", 2)
    assert transact(other, ("INCR", "a")) == [1]


def test_exec_returns_nil_if_the_watching_link_was_lost(deployment: Deployment) -> None:
    client, shard = deployment.client(), deployment.shards[2]
    client.ok("WATCH", "a")
    (link,) = (link for link in shard.client().client_list() if link["cmd"] == "watch")
    shard.ok("CLIENT", "KILL", "ID", link["id"])
    wait_until(lambda: client("GET", "a") is None)
    assert transact(client, ("INCR", "a")) is None
    assert client("GET", "a") is None


@pytest.mark.parametrize("and_back", [False, True])
def test_exec_returns_nil_if_the_watched_slot_moved(plain: Deployment, and_back: bool) -> None:
    client, bystander, slot = plain.client(), plain.client(), key_slot("a")
    client.ok("WATCH", "a")
    bystander.ok("WATCH", "foo")
    plain.move(slot, slot, plain.shards[0])
    bystander.pipeline([("SET", "a", 1), ("DEL", "a")])
    if and_back:
        plain.move(slot, slot, plain.shards[2])
    else:
        assert transact(bystander, ("INCR", "foo")) == [1]
    assert transact(client, ("INCR", "a")) is None


def test_a_script_seen_once_runs_on_every_shard_there_is_or_will_be(deployment: Deployment) -> None:
    client = deployment.client()
    keys = [key for slots in even_ranges(16) for key in keys_in(slots, 1)]
    assert client("EVALSHA", INCR_SHA, 1, "a").code == "NOSCRIPT"
    assert client("EVAL", INCR, 1, "a") == 1
    assert transact(client, ("EVALSHA", INCR_SHA, 1, "b")) == [1]
    assert set(client.pipeline(("EVALSHA", INCR_SHA.upper(), 1, key) for key in keys)) == {1}
    deployment.scale_out()
    assert set(client.pipeline(("EVALSHA", INCR_SHA, 1, key) for key in keys)) == {2}


def test_a_script_that_uses_keys_must_declare_one(deployment: Deployment) -> None:
    client = deployment.client()
    for script in (
        "return redis.call('set', 'a', 1)",
        "return redis.call('set', 'a', #KEYS)",
        'return redis.pcall ( "KEYS", "*")',
    ):
        assert "declares no key" in client("EVAL", script, 0)
        assert "declares no key" in client("EVALSHA", client.ok("SCRIPT", "LOAD", script), 0)
    assert not any(shard.keys() for shard in deployment.shards)
    assert client("EVAL", "for _, k in ipairs(KEYS) do redis.call('del', k) end return 1", 0) == 1
    assert client("EVAL", "return redis.call('publish', 'news', redis.call('ping').ok)", 0) == 0


@pytest.mark.deploy(spares=0)
def test_a_script_that_spells_out_a_key_in_another_slot_runs_no_part(plain: Deployment) -> None:
    client = plain.client()
    for key in ("'b'", "ARGV[1]", "KEYS[1] .. ':lock'", '"user:"..ARGV[1]..KEYS[1]'):
        script = f"redis.call('incr', KEYS[1]) return redis.pcall('SET', {key}, 1)"
        assert client("EVAL", script, 1, "a", "b").code == "CROSSSLOT", key
        assert (
            client("EVALSHA", client.ok("SCRIPT", "LOAD", script), 1, "a", "b").code == "CROSSSLOT"
        )
        replies = client.pipeline([("MULTI",), ("EVAL", script, 1, "a", "b"), ("EXEC",)])
        assert [reply.code for reply in replies[1:]] == ["CROSSSLOT", "EXECABORT"]
    assert not any(shard.keys() for shard in plain.shards)

    plain.ctl("pin", "job:", "--yes")
    client.ok("EVAL", "return redis.call('set', 'job:' .. ARGV[1], 1)", 1, "job:list", 7)
    for harmless in (
        "redis.call('set', KEYS[1] .. ':lock', 'b')",
        "local tag = '{a}' redis.call('set', 'b' .. tag, 1)",
        "redis.call('set', ARGV[1]:gsub('b', '{a}'))",
        "if ARGV[2] then redis.call('del', ARGV[2]) end",
        "-- redis.call('del', 'b')",
        "--[==[ ]] \n redis.call('del', 'b') ]==]",
        "return \"\\\" redis.call('del', 'b')\"",
        "redis.call('spublish', 'b', 1)",
    ):
        client.ok("EVAL", harmless, 1, "{a}", "b")
    for malformed in ("redis.call('get', 'b", "redis.call('get', ARGV[", "--[[", "'\\"):
        assert client("EVAL", malformed, 1, "a").code == "ERR"


@pytest.mark.deploy(spares=0)
def test_a_script_that_only_seems_to_name_a_stray_key_runs(plain: Deployment) -> None:
    client = plain.client()
    scripts = (
        "table.remove(ARGV, 1) redis.call('incr', ARGV[1])",
        "ARGV[1] = '{a}' .. ARGV[1] redis.call('incr', ARGV[1])",
        "local ARGV = {ARGV[2]} redis.call('incr', ARGV[1])",
        "local function f(KEYS) redis.call('incr', KEYS[1] .. ':n') end f({ARGV[2]})",
        "if ARGV[3] ~= '' then redis.call('del', ARGV[3] .. ':children') end",
        "local db = {call = function(c, k) redis.call(c, '{a}' .. k) end} db.call('incr', 'b')",
    )
    assert [each for each in scripts if client("EVAL", each, 1, "a", "b", "{a}b", "")] == []
    batch = "for _, key in ipairs(KEYS) do redis.call('srem', ARGV[1], key) end"
    assert client("EVAL", batch, 0, "{a}index") is None
    reads = "if ARGV[#ARGV] == '' then ipairs(ARGV) end redis.call('del', ARGV[1], unpack(ARGV))"
    assert client("EVAL", reads, 1, "a", "b").code == "CROSSSLOT"


@pytest.mark.deploy(shards=1, spares=0)
def test_a_script_cannot_make_the_proxy_build_a_huge_key(plain: Deployment) -> None:
    before = plain.proxy.memory("VmHWM")
    script = f"if false then redis.call('get', {'..'.join(['ARGV[1]'] * 30)}) end"
    assert plain.proxy("EVAL", script, 1, "a", "{a}" + "x" * (8 << 20)) is None
    assert plain.proxy.memory("VmHWM") - before < 150 << 20


@pytest.mark.parametrize("rights", ["+@all", "+eval +incr +script +function +multi +exec"])
def test_line_breaks_in_a_scripts_error_shift_no_replies(plain: Deployment, rights: str) -> None:
    for shard in plain.shards:
        shard.add_user("app", "secret", "~*", *rights.split())
    client = plain.client(user="app", password="secret")
    shebang = '#!lua "x\\r\\n+forged"\nreturn 1'
    faults: list[Command] = [
        ("EVAL", shebang, 1, "a"),
        ("EVAL", "error(ARGV[1])", 1, "a", "x\r\n+forged\r\n*9"),
        ("SCRIPT", "LOAD", shebang),
        ("FUNCTION", "LOAD", shebang),
        ("FUNCTION", "LIST", "x\r\n+forged"),
    ]
    for count, fault in enumerate(faults, start=1):
        error, reply = client.pipeline([fault, ("INCR", "a")])
        assert (error.code, reply) == ("ERR", count) and "forged" in error
    replies = client.pipeline([("MULTI",), faults[0], ("INCR", "a"), ("EXEC",), ("INCR", "a")])
    assert replies[-1] == len(faults) + 2


def test_a_restarted_shard_gets_its_scripts_back(plain: Deployment) -> None:
    client = plain.client()
    client.ok("EVAL", INCR, 1, "a")
    client.ok("EVALSHA", INCR_SHA, 1, "a")
    plain.shards[2].restart()
    wait_until(lambda: client("GET", "a") is None)
    assert client("EVALSHA", INCR_SHA, 1, "a") == 1
