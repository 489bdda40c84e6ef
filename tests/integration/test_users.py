"""A client has exactly the rights that Redis gives its user."""

import json
import re
from typing import Any

import pytest

from harness import ROOT, Chatter, Client, Deployment, Error, Lab, Server, encode, wait_until

PASSWORD = "secret-of-default"
guarded = pytest.mark.deploy(spares=0, server={"password": PASSWORD}, password=PASSWORD)


def add_user(servers: list[Server], name: str, *rules: str) -> dict[str, Any]:
    """Returns the options for a client of that user."""
    for server in servers:
        server.add_user(name, f"secret-of-{name}", *rules)
    return {"user": name, "password": f"secret-of-{name}"}


def run(client: Client, script: str) -> list[Any]:
    """Each command with its reply, or with the code of its error."""
    replies = [(line.strip(), client(*line.split())) for line in script.split("|")]
    return [(line, reply.code if isinstance(reply, Error) else reply) for line, reply in replies]


@guarded
def test_logging_in_goes_as_on_one_server(deployment: Deployment) -> None:
    real = deployment.lab.server(password=PASSWORD)
    add_user([*deployment.servers, real], "app", "+@all", "~a")
    script = f"""PING | GET a | MGET a b | INFO | SUBSCRIBE a | MULTI | EXEC | HELLO 3
        | AUTH wrong | AUTH app wrong | AUTH nobody x | AUTH a b c | HELLO 2 AUTH app wrong | GET a
        | AUTH app secret-of-app | ACL WHOAMI | GET a | GET b | AUTH wrong | GET a | GET b
        | AUTH {PASSWORD} | GET b | RESET | GET a | MGET a b"""
    proxied, direct = deployment.client(password=None), real.client(password=None)
    assert run(proxied, script) == run(direct, script)
    assert proxied("HELLO", 3, "AUTH", "app", "secret-of-app")[b"proto"] == 3
    assert run(proxied, "HGETALL a | GET b") == [("HGETALL a", {}), ("GET b", "NOPERM")]


@guarded
def test_each_way_of_running_a_command_obeys_the_users_rules(deployment: Deployment) -> None:
    real = deployment.lab.server(password=PASSWORD)
    script = """GET q1 | SET b 1 | SET a 1 | MGET a b | MGET a q1 | MSET a 2 b 2 | DEL a q1 | GET a
        | EXISTS a b | TOUCH a q1 | SUNION s t | SUNION s q1 | SUNIONSTORE b s t
        | SUNIONSTORE s s t | COPY q1 a REPLACE | COPY a b REPLACE | BLPOP q1 0.01 | BLPOP s 0.01
        | WATCH q1 | UNWATCH | EVAL return(redis.call('GET',KEYS[1])) 1 q1 | PING | ECHO x | DBSIZE
        | EVAL return(redis.pcall('GET','{a}x').err~=nil) 1 a | KEYS a | FLUSHALL | SELECT 0
        | CLIENT SETNAME x | CLIENT GETNAME | CONFIG SET notify-keyspace-events KEA | WAIT 0 0
        | SCRIPT FLUSH | FUNCTION FLUSH | PUBSUB NUMPAT | PUBLISH news:1 x | PUBLISH private x
        | SPUBLISH private x | MULTI | INCR a | GET q1 | EXEC | DISCARD | GET a
        | MULTI | INCR a | FLUSHALL | EXEC | DISCARD | MULTI | INCR a | PING | EXEC | DISCARD
        | SUBSCRIBE news:1 private | SSUBSCRIBE private | PSUBSCRIBE * | PSUBSCRIBE news:1*
        | PSUBSCRIBE news:* | RESET"""
    keys = "~a ~s ~t %R~b &news:*"
    for number, rules in enumerate(
        [
            f"{keys} +@all -@dangerous",
            f"{keys} +@all -@connection -@transaction -@scripting -get -del -sunion",
            f"{keys} +mget +mset +sunionstore +psubscribe +dbsize +multi +exec +incr +wait",
            "+@all",
        ]
    ):
        login = add_user([*deployment.servers, real], f"user{number}", *rules.split())
        results = []
        for source in (deployment.proxy, real):
            admin = source.client()
            admin.pipeline([("FLUSHALL",), ("SET", "q1", "hidden"), ("SET", "b", 0)])
            results.append(run(source.client(**login), script) + [admin("MGET", "a", "b", "q1")])
        assert results[0] == results[1], rules


@guarded
@pytest.mark.workers
@pytest.mark.parametrize("change", ["DELUSER app", "SETUSER app off"])
def test_a_deleted_or_disabled_user_loses_access(deployment: Deployment, change: str) -> None:
    login = add_user(deployment.servers, "app", "+@all", "~*", "&*")
    idle, blocked, listener = (deployment.client(**login) for _ in range(3))
    bystander = deployment.client()
    idle.ok("MGET", "a", "b")
    listener.ok("SUBSCRIBE", "a")
    blocked.send("BLPOP", "a", 0)
    for server in deployment.servers:
        server.ok("ACL", *change.split())
    assert deployment.client(password=None)("AUTH", *login.values()).code == "WRONGPASS"
    assert idle.read_until_closed() == listener.read_until_closed() == b""
    assert blocked.read_until_closed()[:1] in (b"", b"-")
    assert bystander("RPUSH", "a", 1) == bystander("LLEN", "a") == 1


@guarded
def test_rights_that_are_taken_away_are_lost(deployment: Deployment) -> None:
    login = add_user(deployment.servers, "app", "+@all", "~*", "&*")
    client, kept, channel, pattern = (deployment.client(**login) for _ in range(4))
    client.ok("SUNION", "a", "b")
    kept.ok("SUBSCRIBE", "news")
    channel.ok("SUBSCRIBE", "private")
    pattern.ok("PSUBSCRIBE", "new?")
    for server in deployment.servers:
        server.ok("ACL", "SETUSER", "app", "resetkeys", "~a", "resetchannels", "&news")
    assert channel.read_until_closed() == pattern.read_until_closed() == b""
    assert client("SUNION", "a", "b").code == "NOPERM"
    assert client("PUBLISH", "news", "x") == 1
    assert kept.read() == [b"message", b"news", b"x"]


@guarded
def test_a_default_client_has_its_own_users_rights(deployment: Deployment) -> None:
    login = add_user(deployment.servers, "app", "+@all", "~a", "~b")
    proxy = deployment.add_proxy(default_client=login, login={})
    script = f"""ACL WHOAMI | SADD a x | SUNION a b | SUNION a q1 | GET q1 | AUTH {PASSWORD}
        | GET q1 | RESET | GET q1"""
    expected = [b"app", 1, [b"x"], "NOPERM", "NOPERM", "OK", None, "RESET", "NOPERM"]
    client = proxy.client()
    assert [reply for _, reply in run(client, script)] == expected

    for server in deployment.servers:
        server.ok("ACL", "SETUSER", "app", "off")
    assert client.read_until_closed() == b""
    assert proxy.client(password=PASSWORD)("SCARD", "a") == 1
    for command in ("SUNION a b", "INFO", "CLIENT LIST", "RANDOMKEY", "GET a"):
        with proxy.client() as late:
            assert late(*command.split()).code == "NOAUTH", command
    for server in deployment.servers:
        server.ok("ACL", "SETUSER", "app", "on")
    wait_until(lambda: proxy("SCARD", "a") == 1, "the default client to be let in again")


def test_a_default_clients_first_command_is_checked_before_its_rights_are_known(lab: Lab) -> None:
    server = lab.server(password=PASSWORD)
    server.ok("MSET", "a", "open", "b", "hidden")
    login, relay = add_user([server], "app", "+@all", "~a"), lab.relay(server)
    pause = relay.pause_at("auth app")
    proxy = lab.proxy(shards=[relay], password=PASSWORD, default_client=login, wait=False)
    proxy.wait_listening()
    forbidden, allowed = proxy.client(), proxy.client()
    forbidden.send("LCS", "a", "b")
    pause.wait()
    allowed.send("LCS", "a", "a")
    assert not allowed.has_input(within=0.1) and not forbidden.has_input()
    pause.release()
    assert (forbidden.read().code, allowed.read()) == ("NOPERM", b"open")


@pytest.mark.deploy(shards=1, spares=0)
def test_a_user_that_takes_any_password_may_have_256_in_use(plain: Deployment) -> None:
    plain.shards[0].ok("ACL", "SETUSER", "open", "on", "nopass", "+@all", "~*")
    login = add_user(plain.shards, "open2", "+@all", "~*")
    client = plain.client()
    assert client.pipeline(("AUTH", "open", number) for number in range(256)) == ["OK"] * 256
    assert "too many different passwords" in client("AUTH", "open", "one more")
    assert client("ACL", "WHOAMI") == b"open"
    assert client("AUTH", "open", 0) == client("AUTH", *login.values()) == "OK"


@guarded
def test_strangers_get_small_limits(plain: Deployment) -> None:
    for request, cause in ((b"*11\r\n", b"multibulk"), (b"*1\r\n$16385\r\n", b"bulk")):
        with plain.client(password=None) as stranger:
            stranger.send_raw(request)
            error = b"-ERR Protocol error: unauthenticated %b length\r\n" % cause
            assert stranger.read_until_closed() == error
    behind_login = [("AUTH", PASSWORD), ("RPUSH", "a", *["x" * 20000] * 20)]
    assert plain.client(password=None).pipeline(behind_login) == ["OK", 20]

    with pytest.raises(ConnectionError), plain.client(password=None) as deaf:
        for _ in range(200):
            deaf.send_raw(b"PING\r\n" * 20000)


@pytest.mark.deploy(shards=1, spares=0)
@pytest.mark.parametrize("start", [b"POST / HTTP/1.1\r\n", b"GET / HTTP/1.1\r\nhOsT: x\r\n"])
def test_an_http_request_runs_nothing(plain: Deployment, start: bytes) -> None:
    for before in (b"", b"MULTI\r\n"):
        with plain.client() as browser:
            browser.send_raw(before + start + b"\r\nEXEC\r\n" + encode("SET", "a", 1))
            browser.read_until_closed()
    assert plain.proxy("GET", "a") is None


def documented_rules(user: str, kind: str) -> list[str]:
    other = "# Cluster only" if kind == "plain" else "# Plain shards only"
    groups = re.split(r"^(?=#|```)", (ROOT / "docs/security.md").read_text(), flags=re.M)
    text = "".join(group for group in groups if not group.startswith(other))
    return " ".join(re.findall(f"^ACL SETUSER {user} (.*)", text, flags=re.M)).split()


@pytest.mark.parametrize("kind", ["plain", "cluster"])
def test_the_documented_rights_are_enough_and_no_secret_shows(lab: Lab, kind: str) -> None:
    users = [
        f"{name} >secret-of-{name} {' '.join(documented_rules(name, kind))}"
        for name in ("keyway", "keywayctl")
    ]
    secret = lab.path("secret")
    secret.write_text("secret-of-keyway\n")
    server = {"password": PASSWORD, "user": users, "appendonly": "yes"}
    deployment = Deployment(lab, kind, 2, 1, server, user="keyway", password_file=secret)
    for each in deployment.servers:
        for newer in ("+hpexpiretime", "+hpexpireat", "+xcfgset"):
            each("ACL", "SETUSER", "keywayctl", newer)  # which a server without it refuses
    proxy = deployment.add_proxy(admin=True, log={"level": "debug"})
    backend = "cluster" if deployment.is_cluster else "shards"
    config = lab.config_file(**{backend: deployment.shards}, user="keywayctl", password_env="KEY")

    def ctl(*arguments: object) -> None:
        lab.ctl("-c", config, *arguments, env={"KEY": "secret-of-keywayctl"})

    client = proxy.client(**add_user(deployment.servers, "app", "+@all", "-debug", "~*", "&*"))
    library = "#!lua name=mine\nredis.register_function('one', function() return 1 end)"
    client.ok("FUNCTION", "LOAD", library)
    client.ok("SCRIPT", "LOAD", "return 1")
    big = [b"%d" % n + b"." * 20000 for n in range(60)]
    client.ok("XGROUP", "CREATE", "{a}stream", "g", "$", "MKSTREAM")
    for n, part in enumerate(big):
        writes = ("APPEND", "{a}string"), ("RPUSH", "{a}list"), ("SADD", "{a}set")
        fields = ("HSET", "{a}hash", n), ("ZADD", "{a}zset", n), ("XADD", "{a}stream", "*", n)
        client.pipeline((*write, part) for write in (*writes, *fields))
    client.ok("XREADGROUP", "GROUP", "g", "c", "COUNT", 5, "STREAMS", "{a}stream", ">")
    client.ok("EXPIRE", "{a}list", 1000)
    waiter = proxy.client()
    waiter.send("XREAD", "BLOCK", 0, "STREAMS", "{a}stream", "$")
    with deployment.traffic(groups=40), Chatter([proxy], ["a"]), Chatter([proxy], ["a"], True):
        ctl("add", *deployment.spares, "--yes")
        ctl("remove", deployment.shards[1], "--yes")
    ctl("status")
    ctl("check")
    script = """XADD {a}stream * f v | SADD s x | SUNIONSTORE t s {a}set | SINTERCARD 2 s t
        | ZUNIONSTORE z 2 s t | COPY s q1 | SORT s ALPHA STORE l | PFADD p x | PFMERGE q p
        | WAIT 0 0 | RANDOMKEY | SCAN 0 COUNT 10000 | INFO | FCALL one 1 a | FUNCTION STATS
        | FUNCTION FLUSH | CONFIG GET * | CLIENT LIST | SLOWLOG GET | PSUBSCRIBE * | PUNSUBSCRIBE"""
    replies = [client.ok(*line.split()) for line in script.split("|")]
    assert waiter.read()[0][0] == b"{a}stream"

    denied = {
        row[b"object"].decode()
        for server in deployment.servers
        for row in server.client(protocol=3).ok("ACL", "LOG", 128)
        if row[b"username"].startswith(b"keyway")
    }
    assert denied <= {"config|set", "client|no-touch"}

    assert proxy("AUTH", "app", "secret-mistyped").code == "WRONGPASS"
    for shard in deployment.servers:
        shard.ok("ACL", "DELUSER", "app")
    proxy.wait_for_log("no longer let user 'app'")
    shown = [process.log for process in lab.processes if not isinstance(process, Server)]
    shown += [proxy.http(path)[1] for path in ("/metrics", "/api/hot", "/readyz")]
    shown += [str(replies), str(deployment.shards[0]("FUNCTION", "LIST", "WITHCODE"))]
    assert "secret-" not in json.dumps(shown)


def test_the_documented_rights_are_enough_on_a_sentinel(lab: Lab) -> None:
    primary = lab.server()
    replica = lab.replica(primary)
    sentinel = lab.sentinel({"one": primary}, password=PASSWORD)
    login = add_user([sentinel], "watcher", *documented_rules("watcher", "plain"))
    config: dict[str, Any] = {"shards": [f"sentinel://{sentinel}/one"], "sentinel": login}
    proxy = lab.proxy(**config)
    lab.ctl("-c", lab.config_file(**config), "failover", *config["shards"], "--yes")
    wait_until(lambda: proxy("SET", "a", 1) == "OK" and replica.is_primary and replica.calls("set"))
    assert sentinel("ACL", "LOG") == []
