"""Where keys go, and commands that span shards."""

import random

import pytest

from harness import Deployment, Lab, encode, even_ranges, key_slot


@pytest.mark.deploy(shards=5, spares=0)
def test_keys_land_where_redis_cluster_would_put_them(plain: Deployment) -> None:
    oracle = plain.lab.server(cluster=True).client()
    chance = random.Random(1)
    alphabet = b"{}{}ab\x00\xff\r\n"
    keys = list({bytes(chance.choices(alphabet, k=chance.randrange(40))) for _ in range(3000)})
    slots = oracle.pipeline(("CLUSTER", "KEYSLOT", key) for key in keys)
    assert set(plain.client().pipeline(("SET", key, 1) for key in keys)) == {"OK"}
    bounds = [(0, 3276), (3277, 6553), (6554, 9829), (9830, 13106), (13107, 16383)]
    for shard, (first, last) in zip(plain.shards, bounds):
        assert shard.keys() == {key for key, slot in zip(keys, slots) if first <= slot <= last}


def test_wide_commands_are_split_and_merged_in_order(deployment: Deployment) -> None:
    client = deployment.client()
    keys = [f"key:{number}" for number in range(10000)]
    assert client("MSET", *(word for key in keys[::2] for word in (key, key))) == "OK"
    assert client("MGET", *keys) == [None if i % 2 else k.encode() for i, k in enumerate(keys)]
    for shard, slots in zip(deployment.shards, even_ranges(3)):
        assert shard.keys() == {key.encode() for key in keys[::2] if key_slot(key) in slots}
    assert client("EXISTS", *keys, keys[0]) == 5001
    assert client("TOUCH", *keys) == 5000
    assert client("DEL", *keys[:5000], keys[0]) == 2500
    assert client("UNLINK", *keys) == 2500


def test_a_wide_command_costs_each_shard_one_request(plain: Deployment) -> None:
    plain.client().ok("MGET", *range(1000))
    assert [shard.calls("mget") for shard in plain.shards] == [1, 1, 1]


def test_commands_that_must_be_atomic_do_not_cross_slots(deployment: Deployment) -> None:
    client = deployment.client()
    client.ok("RPUSH", "b", "x")
    # `b` and `bar` share a shard today, which must make no difference.
    for command in (
        ("RENAME", "b", "bar"),
        ("LMOVE", "b", "bar", "LEFT", "LEFT"),
        ("MSETNX", "b", 1, "bar", 2),
        ("BLPOP", "b", "bar", 0),
        ("XREAD", "STREAMS", "b", "bar", 0, 0),
        ("EVAL", "return redis.call('del', KEYS[1])", 2, "b", "bar"),
        ("WATCH", "b", "bar"),
    ):
        error = client(*command)
        assert error.code == "CROSSSLOT" and "'b' and 'bar'" in error, command
    assert client("RENAME", "b", "{b}2") == "OK"


def test_unix_sockets_and_several_workers(lab: Lab) -> None:
    proxy = lab.proxy(shards=lab.servers(2, unix=True), listen=f"unix:{lab.path('s')}", workers=3)
    clients = [proxy.client() for _ in range(6)]
    assert [client("INCR", key) for client in clients for key in "ab"] == sorted([*range(1, 7)] * 2)


@pytest.mark.deploy(spares=0, timeout="60s")
def test_a_value_of_512_megabytes(plain: Deployment) -> None:
    client, piece = plain.client(), random.Random(2).randbytes(1 << 20)
    client.send_raw(b"*3\r\n$3\r\nSET\r\n$1\r\na\r\n$%d\r\n" % (512 << 20))
    for _ in range(512):
        client.send_raw(piece)
    client.send_raw(b"\r\n" + encode("GET", "a"))
    client.expect(b"+OK\r\n$%d\r\n" % (512 << 20))
    for _ in range(512):
        client.expect(piece)
    client.expect(b"\r\n")


def test_a_shards_lower_size_limit_closes_only_the_offender(lab: Lab) -> None:
    proxy = lab.proxy(shards=[lab.server(proto_max_bulk_len="1mb")])
    offender, other = proxy.client(), proxy.client()
    other.ok("SET", "a", 1)
    offender.send_raw(b"*3\r\n$3\r\nSET\r\n$1\r\na\r\n$2000000\r\n")
    assert offender.read_until_closed() == b"-ERR Protocol error: invalid bulk length\r\n"
    assert other("GET", "a") == b"1"
