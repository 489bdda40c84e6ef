"""Subscribers get what one server would send them, also while shards come and go."""

from typing import Any

import pytest

from harness import Chatter, Client, Deployment, Lab, Reply, Server
from harness import key_slot, server_version, wait_until

# One on each of three even shards.
CHANNELS = ["b", "q1", "a"]
EVENTS = {"notify_keyspace_events": "KEA"}


def subscriber(source: Any, command: str, *names: str, **options: Any) -> Client:
    client: Client = source.client(**options)
    client.send(command, *names)
    for _ in names:
        assert client.read()[0] == command.lower().encode()
    return client


def unread(client: Client, kind: str = "") -> list[Reply]:
    """Ends the subscriptions, and returns the last two fields of each message that came first."""
    client.send(f"{kind}UNSUBSCRIBE")
    messages = []
    while (message := client.read())[0].endswith(b"message"):
        messages.append(message[-2:])
    return messages


def subscribed_links(server: Server) -> int:
    with server.client() as client:
        return sum(row["psub"] != "0" for row in client.client_list())


@pytest.mark.deploy(spares=0, timeout="60s")
def test_a_subscription_counts_from_its_request_though_a_shard_delays_the_confirmation(
    plain: Deployment,
) -> None:
    """Celery has a result published without waiting to hear that it is subscribed."""
    client = subscriber(plain, "SUBSCRIBE", "old")
    with plain.shards[2].frozen():
        client.send("UNSUBSCRIBE", "old")
        client.send("SUBSCRIBE", "b")
        wait_until(lambda: plain.shards[0]("PUBLISH", "b", "early"))
    replies = [client.read() for _ in range(3)]
    assert replies == [
        [b"unsubscribe", b"old", 0],
        [b"subscribe", b"b", 1],
        [b"message", b"b", b"early"],
    ]
    assert unread(client) == []


@pytest.mark.deploy(spares=0)
def test_a_refused_subscription_does_not_take_the_next_one_with_it(plain: Deployment) -> None:
    for shard in plain.shards:
        shard.ok("ACL", "SETUSER", "default", "resetchannels", "&__keyway*", "&open*")
    client = subscriber(plain, "SUBSCRIBE", "open1")
    refusal, confirmation = client.pipeline([("SUBSCRIBE", "closed"), ("SUBSCRIBE", "open2")])
    assert (refusal.code, confirmation) == ("NOPERM", [b"subscribe", b"open2", 2])
    plain.proxy.ok("PUBLISH", "open2", "x")
    assert unread(client) == [[b"open2", b"x"]]


@pytest.mark.deploy(spares=0)
def test_subscribers_get_one_servers_bytes(deployment: Deployment) -> None:
    big = "x" * 100_000
    # Who sends what, and how many replies and messages the subscriber then reads.
    script = f"""sub 1 UNSUBSCRIBE | sub 2 PUNSUBSCRIBE x y | sub 1 SUNSUBSCRIBE | sub 1 SUBSCRIBE
        | sub 4 SUBSCRIBE b q1 a b | pub 1 PUBLISH b 1 | pub 1 PUBLISH q1 {big} | pub 0 PUBLISH e 1
        | sub 2 PSUBSCRIBE a* [cd] | pub 2 PUBLISH a 2 | pub 1 PUBLISH d 3 | sub 1 PING
        | sub 1 PING x | sub 1 GET a | sub 2 SSUBSCRIBE a b | pub 1 SPUBLISH a 4
        | pub 0 SPUBLISH q1 5 | pub 0 PUBSUB NUMSUB a c | pub 0 PUBSUB NUMSUB | pub 0 PUBSUB NUMPAT
        | pub 0 PUBSUB CHANNELS q* | pub 0 PUBSUB SHARDCHANNELS b | pub 0 PUBSUB SHARDNUMSUB a q1
        | pub 0 PUBSUB NOPE | pub 0 MULTI | pub 0 SET a 1 | pub 0 PUBLISH b 6 | pub 1 EXEC
        | pub 1 EVAL return(redis.call('PUBLISH','b',7)) 1 q1 | sub 2 UNSUBSCRIBE b q1
        | pub 0 PUBLISH b 8 | sub 1 UNSUBSCRIBE | sub 1 SUNSUBSCRIBE b | pub 0 SPUBLISH b 9
        | sub 1 SUNSUBSCRIBE | sub 1 PUNSUBSCRIBE a* | sub 1 RESET | sub 1 GET a"""

    def transcript(source: Any, protocol: int) -> list[bytes]:
        clients = {name: source.client(protocol=protocol) for name in ("sub", "pub")}
        replies = [clients["pub"]("DEL", "a") and b""]
        for who, count, *command in map(str.split, script.split("|")):
            clients[who].send(*command)
            replies += [clients["pub"].read_raw()] if who == "pub" else []
            replies += [clients["sub"].read_raw() for _ in range(int(count))]
        return replies[1:]

    server = deployment.lab.server()
    for protocol in (2, 3):
        assert transcript(deployment, protocol) == transcript(server, protocol)


@pytest.mark.workers
@pytest.mark.deploy(spares=0)
def test_many_subscribers_share_one_link_for_each_worker(deployment: Deployment) -> None:
    clients = [subscriber(deployment, "PSUBSCRIBE", "x*", protocol=2 + n % 2) for n in range(300)]
    for client in clients:
        client.ok("SUBSCRIBE", "a")
    assert [subscribed_links(shard) for shard in deployment.shards] == [2, 2, 2]
    assert all(int(shard.info("clients")["connected_clients"]) < 15 for shard in deployment.shards)
    assert deployment.proxy("PUBSUB", "NUMSUB", "a") == [b"a", 300]
    assert deployment.proxy("PUBSUB", "NUMPAT") == 1
    assert deployment.add_proxy()("PUBSUB", "CHANNELS") == [b"a"]
    for client in clients[::3]:
        client.close()
    deployment.client().pipeline(("PUBLISH", "a", n) for n in range(20))
    for client in clients[1::3] + clients[2::3]:
        assert [client.read()[2] for _ in range(20)] == [b"%d" % n for n in range(20)]
        client.close()
    wait_until(lambda: not any(map(subscribed_links, deployment.shards)), "subscriptions to end")


@pytest.mark.deploy(spares=0, server=EVENTS)
def test_keyways_own_channels_and_keys_are_out_of_reach(deployment: Deployment) -> None:
    everything = subscriber(deployment, "PSUBSCRIBE", "*")
    client = deployment.client()
    for verb in ("PUBLISH", "SPUBLISH"):
        assert "reserved" in client(verb, "__keyway__:map", "x")
        replies = client.pipeline([("MULTI",), (verb, "__keyway__:map", "x"), ("EXEC",)])
        assert [reply.code for reply in replies[1:]] == ["ERR", "EXECABORT"]
    assert "reserved" in client("SUBSCRIBE", "__keyway__:map")
    assert client("PUBSUB", "CHANNELS") == []
    assert client("PUBSUB", "NUMSUB", "__keyway__:map")[1] == 0
    client.ok("EVAL", "redis.call('PUBLISH', '__keyway__:map', 'forged')", 0)
    client.ok("WAIT", 0, 0)  # which writes a key of Keyway's own
    client.ok("PUBLISH", "a", "seen")
    assert everything.read()[2:] == [b"a", b"seen"]
    assert unread(everything, "P") == []
    replies = client.pipeline([("MULTI",), ("SUBSCRIBE", "a"), ("EXEC",), ("PING",)])
    assert [str(reply).split()[0] for reply in replies] == ["OK", "ERR", "EXECABORT", "PONG"]


@pytest.mark.deploy(spares=0, timeout="30s")
def test_publish_waits_for_the_clients_earlier_commands(deployment: Deployment) -> None:
    listener, client = subscriber(deployment, "SUBSCRIBE", "b"), deployment.client()
    client.pipeline([("GET", "a"), ("GET", "b")])
    deployment.shards[2].ok("CLIENT", "PAUSE", 30000, "WRITE")
    client.send_raw(b"SET a 1\r\nPUBLISH a same-shard\r\nPUBLISH b ready\r\n")
    assert not listener.has_input(within=0.2)
    deployment.shards[2].ok("CLIENT", "UNPAUSE")
    assert listener.read()[2] == b"ready"


@pytest.mark.deploy(spares=0, timeout="30s")
def test_a_publish_waits_for_no_other_publish(deployment: Deployment) -> None:
    listener, client = subscriber(deployment, "SUBSCRIBE", "b"), deployment.client()
    client.pipeline([("GET", "a"), ("GET", "b")])
    deployment.shards[2].ok("CLIENT", "PAUSE", 30000, "WRITE")
    client.send_raw(b"PUBLISH a slow\r\nPUBLISH b quick\r\n")
    assert listener.has_input(within=10) and listener.read()[2] == b"quick"
    deployment.shards[2].ok("CLIENT", "UNPAUSE")


@pytest.mark.deploy(spares=0, server=EVENTS)
def test_subscribers_that_may_have_missed_a_message_are_closed(deployment: Deployment) -> None:
    wishes = [("SUBSCRIBE", "a"), ("SSUBSCRIBE", "a"), ("PSUBSCRIBE", "__keyspace@0__:*")]
    clients = [subscriber(deployment, *wish) for wish in wishes]
    bystander = deployment.client()
    for shard in deployment.shards:
        with shard.client() as admin:
            admin.pipeline([("CLIENT", "KILL", "TYPE", "pubsub"), ("CLIENT", "PAUSE", 200)])
    assert [client.read_until_closed() for client in clients] == [b""] * 3

    def resubscribe_and_hear(wish: tuple[str, str], *command: str) -> bool:
        client = subscriber(deployment, *wish)
        bystander.ok(*command, "a", "again")
        return bool(client.read()[0].endswith(b"message"))

    for wish, verb in zip(wishes, ("PUBLISH", "SPUBLISH", "SET")):
        wait_until(lambda: resubscribe_and_hear(wish, verb), ignore=(ConnectionError,))


@pytest.mark.deploy(spares=0)
def test_a_dead_shard_closes_a_subscriber_at_most_as_it_goes_and_returns(plain: Deployment) -> None:
    own, other = subscriber(plain, "SUBSCRIBE", "a"), subscriber(plain, "SUBSCRIBE", "b")
    plain.shards[2].kill()
    assert own.read_until_closed() == b""
    own = subscriber(plain, "SUBSCRIBE", "a")
    assert not own.has_input(within=0.5)
    plain.proxy.ok("PUBLISH", "b", "alive")
    assert other.read()[2] == b"alive"
    plain.shards[2].start()  # where a script may publish on any channel before the proxy listens
    assert own.read_until_closed() == other.read_until_closed() == b""


def test_a_link_that_breaks_in_its_own_callback_is_opened_again(lab: Lab) -> None:
    relay = lab.relay(lab.server())
    proxy = lab.proxy(shards=[relay])
    subscriber(proxy, "SUBSCRIBE", "first").close()
    pause, client = relay.pause_at("subscribe a"), proxy.client()
    # As the first request fails, the second asks for the link while its input is still being read.
    client.send_raw(b"SUBSCRIBE a\r\nSUBSCRIBE b\r\n")
    pause.wait()
    pause.answer(b">3\r\n$7\r\nmessage\r\n$1\r\nx\r\n$1\r\ny\r\n" * 50 + b"?garbage\r\n")
    assert [client.read()[1] for _ in range(2)] == [b"a", b"b"]
    assert client.read_until_closed() == b""
    listener = subscriber(proxy, "SUBSCRIBE", "a")
    assert proxy("PUBLISH", "a", "x") == 1 and listener.read()[2] == b"x"


@pytest.mark.workers
@pytest.mark.deploy(spares=1, server=EVENTS)
def test_a_reshard_loses_no_message_and_causes_no_event(deployment: Deployment) -> None:
    keys = [f"key:{n}" for n in range(200)]
    proxies = [deployment.proxy, deployment.add_proxy()]
    events = subscriber(deployment, "PSUBSCRIBE", "__key*")
    deletions = subscriber(deployment, "SUBSCRIBE", "__keyevent@0__:del")
    client = deployment.client()

    def write_all(*command: str) -> None:
        if deployment.is_cluster and server_version()[1] >= (8, 4):
            # An atomic migration this small is over before its events can be told apart.
            client.ok("PUBLISH", "__key-marker", "")
            while (event := events.read())[2] != b"__key-marker":
                assert b"set" in event[2] + event[3] or b"restore" in event[2] + event[3]
        client.pipeline((command[0], key, *command[1:]) for key in keys)
        name = command[0].lower()
        expected = [[f"__keyspace@0__:{key}", name] for key in keys]
        expected += [[f"__keyevent@0__:{name}", key] for key in keys]
        found = [[field.decode() for field in events.read()[2:]] for _ in expected]
        assert sorted(found) == sorted(expected)

    # A cluster orders only the messages that one proxy publishes.
    ordinary = Chatter(proxies, keys[:12], publishers=1 if deployment.is_cluster else None)
    with ordinary, Chatter(proxies, keys[:12], sharded=True):
        write_all("SET", "1")
        deployment.scale_out()
        write_all("APPEND", "2")
        deployment.ctl("remove", deployment.shards[0], "--yes")
        write_all("DEL")
    assert sorted(deletions.read()[2].decode() for _ in keys) == sorted(keys)
    assert unread(events, "P") == unread(deletions) == []


@pytest.mark.deploy(server=EVENTS)
def test_a_reload_and_a_change_of_every_shard_close_no_subscriber(deployment: Deployment) -> None:
    wishes = [("SUBSCRIBE", "a"), ("SSUBSCRIBE", "a"), ("PSUBSCRIBE", "__keyspace@0__:a")]
    clients = [subscriber(deployment, *wish) for wish in wishes]
    deployment.proxy.reload(timeout="7s")
    if not deployment.is_cluster:
        deployment.ctl("pin", "job:")
    deployment.scale_out()
    deployment.ctl("remove", *deployment.shards, "--yes")
    for verb, client in zip(("PUBLISH", "SPUBLISH", "SET"), clients):
        deployment.proxy.ok(verb, "a", "set")
        assert client.read()[-1] == b"set"


def test_messages_from_a_slots_old_shard_come_first(lab: Lab) -> None:
    source, target = lab.servers(2)
    relay = lab.relay(source)
    proxies = [lab.proxy(shards=[relay, target], timeout="60s") for _ in range(2)]
    listener = subscriber(proxies[0], "SUBSCRIBE", "b")
    with relay.messages_held(b"b"):
        proxies[1].ok("PUBLISH", "b", "first")
        slot = key_slot("b")
        lab.ctl("--shards", target, "move", f"{slot}-{slot}", "--to", target, "--yes")
        proxies[1].ok("PUBLISH", "b", "second")
        assert not listener.has_input(within=0.2)
    assert [listener.read()[2] for _ in range(2)] == [b"first", b"second"]


@pytest.mark.deploy(spares=0, timeout="1s", server={"cluster_require_full_coverage": "no"})
@pytest.mark.parametrize("fault", ["kill", "freeze"])
def test_a_clusters_messages_survive_the_node_they_came_from(
    clustered: Deployment, fault: str
) -> None:
    # The third node takes the publishes. Stalling it at first makes sure that it does not lead.
    publisher = clustered.shards[2]
    with publisher.frozen():
        early = subscriber(clustered, "SUBSCRIBE", "early")
    wait_until(lambda: publisher("PUBSUB", "NUMSUB", "early")[1])
    with Chatter([clustered.proxy], ["a"]) as chatter:
        for node in clustered.shards[:2]:
            # Each round of comparing two nodes pings both, and the standby needs two whole ones.
            pings = node.calls("ping")
            wait_until(lambda: node.calls("ping") > pings + 3)
            getattr(node, fault)()
            chatter.advance()
    assert unread(early) == []
