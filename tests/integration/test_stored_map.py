"""How proxies make, find and repair the map of plain shards."""

import pytest

from harness import ROOT, Deployment, Error, Lab, even_ranges, keys_in, wait_until
from harness.stored_map import read_map, slots_of

# As the first release stores it. Every later one must read it, and replace it.
FORMAT_1_LIBRARY = """#!lua name=__keyway_map_42_0123456789abcdef
redis.register_function{function_name='__keyway_map', flags={'no-writes', 'allow-stale'},
  callback=function(_, args) if args[1] == '0123456789abcdef' then return 1 end return [[%s]] end}
"""
FORMAT_1_RECEIPT = """#!lua name=__keyway_receipt
redis.register_function{function_name='__keyway_receipt', flags={'no-writes'},
  callback=function() return 7 end}
"""


def test_a_stored_map_of_format_1_opens(lab: Lab) -> None:
    servers = lab.servers(3)
    text = (ROOT / "tests/fixtures/map_format_1.json").read_text()
    addresses = ("10.0.0.1:6379", "sentinel://s1:26379+s2:26379/b", "rediss://[::1]:6380")
    for address, server in zip(addresses, servers):
        text = text.replace(address, str(server))
    servers[0].ok("FUNCTION", "LOAD", FORMAT_1_LIBRARY % text)
    servers[2].ok("FUNCTION", "LOAD", FORMAT_1_RECEIPT)
    proxy = lab.proxy(shards=servers[:1])
    proxy.ok("MSET", "b", 1, "a", 2, b"rq\xff:job", 3)
    lab.ctl("--shards", servers[0], "resume", "--yes")
    assert [server.keys() for server in servers] == [{b"b"}, {b"a"}, {b"rq\xff:job"}]
    assert slots_of(read_map(servers[0]), servers[2]) == set(range(300))


def test_proxies_that_start_together_agree_on_one_map(lab: Lab) -> None:
    servers = lab.servers(3)
    servers[2].kill()
    orders = [servers[turn:] + servers[:turn] for turn in range(3)]
    proxies = [lab.proxy(shards=order, wait=False) for order in orders]
    for proxy in proxies:
        proxy.wait_for_log(f"waiting for {servers[2]}")
    assert not read_map(servers[0])
    servers[2].start()
    keys = keys_in(range(16384), 30)
    for proxy in proxies:
        proxy.wait_ready()
        with proxy.client() as client:
            client.pipeline(("INCR", key) for key in keys)
    assert proxies[0]("MGET", *keys) == [b"3"] * 30
    assert read_map(servers[0]) == read_map(servers[1]) == read_map(servers[2])
    assert not any("JSON" in proxy.log or "unexpected" in proxy.log for proxy in proxies)


def test_the_only_shard_with_data_owns_every_slot(lab: Lab) -> None:
    servers = lab.servers(3)
    servers[1].ok("MSET", "a", 1, "b", 2)
    servers[1].ok("CONFIG", "SET", "maxmemory", 100000)
    assert lab.proxy(shards=servers)("MGET", "a", "b") == [b"1", b"2"]
    assert len(slots_of(read_map(servers[1]), servers[1])) == 16384


def test_data_on_several_shards_must_fit_the_even_split(lab: Lab) -> None:
    servers = lab.servers(2)
    for server, slots in zip(servers, even_ranges(2)):
        server.ok("SET", keys_in(slots, 1)[0], 1)
    with servers[0].client(db=3) as client:
        client.ok("SET", "a", 1)
        refused = lab.proxy(shards=servers, wait=False)
        assert refused.wait() == 2 and "keywayctl adopt" in refused.log
        assert not read_map(servers[0]) and not read_map(servers[1])
        client.ok("DEL", "a")
    lab.proxy(shards=servers)
    assert slots_of(read_map(servers[0]), servers[0]) == set(even_ranges(2)[0])


def test_cluster_nodes_and_one_server_listed_twice_are_refused(lab: Lab) -> None:
    proxy = lab.proxy(shards=[lab.server(cluster=True)], wait=False)
    assert proxy.wait() == 2 and "--cluster" in proxy.log
    server = lab.server()
    proxy = lab.proxy(shards=[server, f"localhost:{server.port}"], wait=False)
    assert proxy.wait() == 2 and "the same server" in proxy.log


@pytest.mark.deploy(spares=1)
def test_editing_the_list_of_shards_moves_no_slot(plain: Deployment) -> None:
    keys = keys_in(range(16384), 1000)
    plain.proxy.ok("MSET", *(word for key in keys for word in (key, key)))
    plain.proxy.stop()
    proxy = plain.add_proxy(shards=plain.servers[::-1])
    assert proxy("MGET", *keys) == [key.encode() for key in keys]
    proxy.wait_for_log("no shard of the stored map")
    assert not read_map(plain.spares[0])


@pytest.mark.deploy(spares=0)
def test_a_published_map_is_only_a_hint(plain: Deployment) -> None:
    first = plain.shards[0]
    text = first.ok("FCALL_RO", "__keyway_map", 0)
    forged = text.replace(b'"epoch":1,"format"', b'"epoch":9,"format"')
    assert forged != text
    reads = first.calls("fcall_ro")
    for message in (forged, b"{"):
        first.ok("PUBLISH", "__keyway__:map", message)
    wait_until(lambda: first.calls("fcall_ro") > reads + 2, "the proxy to look")
    plain.proxy.ok("SET", "b", 1)
    with first.client() as client:
        names = [peer["name"] for peer in client.client_list() if peer["name"]]
    assert names and all(name.startswith("keyway:1:") for name in names)


@pytest.mark.deploy(shards=2, spares=0)
def test_each_store_is_published_on_its_shard(plain: Deployment) -> None:
    with plain.shards[0].client() as listener:
        listener.ok("SUBSCRIBE", "__keyway__:map")
        plain.move(0, 9, plain.shards[1])
        last = plain.shards[0].ok("FCALL_RO", "__keyway_map", 0)
        messages = [listener.read()[2]]
        while messages[-1] != last:
            messages.append(listener.read()[2])
    assert [m for m in messages if b'"held":"0-9"' in m]
    assert [m for m in messages if b'"flipped":"0-9"' in m]


@pytest.mark.parametrize("fault", ["killed", "frozen"])
@pytest.mark.deploy(spares=0, timeout="50s")
def test_a_proxy_starts_while_a_shard_is_down_and_never_moves_its_slots(
    plain: Deployment, fault: str
) -> None:
    third = plain.shards[2]
    plain.proxy.ok("MSET", "a", 1, "b", 2)
    third.ok("SAVE")
    plain.proxy.stop()
    third.kill() if fault == "killed" else third.freeze()
    proxy = plain.add_proxy(wait=False)
    wait_until(
        lambda: bool(proxy("GET", "b") == b"2"), "the others to serve", 20, ignore=(OSError,)
    )
    if fault == "killed":
        assert isinstance(proxy("SET", "a", 3), Error)
    third.start() if fault == "killed" else third.thaw()
    wait_until(lambda: bool(proxy("GET", "a") == b"1"), "the shard to serve")
