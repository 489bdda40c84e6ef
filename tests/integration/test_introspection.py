"""CLIENT, INFO, CONFIG and the like describe one standalone server."""

import re

import pytest

from harness import Deployment, Error, Twins, wait_until

pytestmark = pytest.mark.deploy(spares=0)


def test_connection_commands_answer_as_one_redis(deployment: Deployment) -> None:
    for protocol in (2, 3):
        Twins(deployment, protocol).run(
            """
            CLIENT GETNAME
            CLIENT SETNAME w1
            CLIENT SETNAME "a b"
            CLIENT GETNAME
            CLIENT SETNAME ""
            CLIENT GETNAME
            CLIENT NOSUCH
            CLIENT NO-EVICT on
            CLIENT NO-EVICT maybe
            CLIENT REPLY on
            CLIENT TRACKING off
            CLIENT GETREDIR
            CLIENT TRACKINGINFO
            CLIENT CACHING yes
            CLIENT LIST TYPE pubsub
            CLIENT LIST TYPE nosuch
            CLIENT KILL 192.0.2.1:1
            CLIENT KILL ID 0
            CLIENT KILL ID 987654321
            CLIENT KILL TYPE normal SKIPME
            ROLE
            ACL WHOAMI
            CLUSTER INFO
            CLUSTER SLOTS
            ASKING
            CONFIG GET cluster-enabled
            CONFIG GET maxmemory-policy
            CONFIG GET nosuch
            CONFIG SET notify-keyspace-events ?
            INFO nosuch
            INFO cluster
            SLOWLOG GET x
            LATENCY LATEST
            LATENCY HISTORY command
            MULTI
            CLIENT SETNAME w2
            SET a 1
            CLIENT GETNAME
            EXEC
            MEMORY USAGE nosuch
            OBJECT ENCODING a
            """
        )


@pytest.mark.workers
def test_client_list_and_kill_cover_every_worker(plain: Deployment) -> None:
    admin, *others = [plain.client() for _ in range(7)]
    for number, client in enumerate(others):
        client.ok("CLIENT", "SETNAME", f"w{number}")
        client.ok("CLIENT", "SETINFO", "LIB-NAME", "lib")
    others[0].send("BLPOP", "a", 0)
    wait_until(lambda: admin.info("clients")["blocked_clients"] == "1")
    listed = {line["name"]: line for line in admin.client_list() if line["name"]}
    assert sorted(listed) == [f"w{number}" for number in range(6)]
    assert (listed["w0"]["flags"], listed["w0"]["cmd"]) == ("b", "blpop")
    assert listed["w1"]["lib-name"] == "lib"
    assert listed["w1"]["id"] == str(others[1]("CLIENT", "ID"))
    assert b" name=w1 " in others[1]("CLIENT", "INFO")

    assert admin("CLIENT", "KILL", "ID", listed["w0"]["id"]) == 1
    assert admin("CLIENT", "KILL", listed["w1"]["addr"]) == "OK"
    assert others[2]("PING") == "PONG"
    assert admin("CLIENT", "KILL", "TYPE", "normal") == 4
    assert all(client.read_until_closed() == b"" for client in others)
    assert admin("CLIENT", "KILL", "USER", "default", "SKIPME", "no") == 1
    assert admin.read_until_closed() == b""


def test_info_sums_the_shards_and_survives_the_loss_of_one(deployment: Deployment) -> None:
    client = deployment.client()
    for key in ("a", "b", "q1"):
        client.ok("SET", key, 1, "EX", 1000)
    for shard in deployment.shards:
        shard.ok("CONFIG", "SET", "maxmemory", "100mb")
    info = client.info("all")
    assert info["redis_version"] == deployment.shards[0].info("server")["redis_version"]
    assert (info["redis_mode"], info["role"]) == ("standalone", "master")
    assert (info["loading"], info["cluster_enabled"]) == ("0", "0")
    assert info["process_id"] == str(deployment.proxy.pid)
    assert info["db0"].startswith("keys=3,expires=3,")
    assert info["cmdstat_set"].startswith("calls=3,")
    assert (info["maxmemory"], info["maxmemory_human"]) == (str(300 << 20), "300.00M")
    assert info["maxmemory_policy"] == "noeviction"
    assert re.fullmatch(r"\d+\.\d\d%", info["used_memory_peak_perc"])
    assert "cmdstat_set" not in client.info()
    assert list(client.info("keyspace")) == ["db0"]
    wait_until(lambda: client.info("clients")["connected_clients"] == "1")

    deployment.shards[0].kill()
    info = client.info()
    assert info["db0"].startswith("keys=2,")
    assert (info["loading"], info["keyway_shards"]) == ("0", "3")


@pytest.mark.deploy(server={"password": "hunter2"}, password="hunter2")
def test_config_hides_secrets_and_sets_only_what_is_harmless(plain: Deployment) -> None:
    client = plain.client(protocol=3)
    settings = client("CONFIG", "GET", "*")
    assert b"maxmemory" in settings and b"hunter2" not in settings.values()
    assert client("CONFIG", "GET", "REQUIREPASS", "masterauth") == {}
    assert client("CONFIG", "SET", "SLOWLOG-MAX-LEN", 7) == "OK"
    assert "'maxmemory'" in client("CONFIG", "SET", "slowlog-max-len", 9, "maxmemory", 1)
    for shard in plain.shards:
        assert shard("CONFIG", "GET", "slowlog-max-len")[1] == b"7"


def test_diagnostics_merge_every_shard(plain: Deployment) -> None:
    client = plain.client(protocol=3)
    client.ok("CONFIG", "SET", "slowlog-log-slower-than", 0, "slowlog-max-len", 10000)
    client.ok("CONFIG", "SET", "latency-monitor-threshold", 1)
    for key in ("a", "b", "q1"):
        client.ok("SET", key, 1)
        client.ok("EVAL", "for i = 1, 2e6 do end", 1, key)
    entries = client("SLOWLOG", "GET", -1)
    assert {entry[3][1] for entry in entries if entry[3][0] == b"SET"} == {b"a", b"b", b"q1"}
    assert "__keyway" not in repr(entries)
    assert len(client("SLOWLOG", "GET", 2)) == 2
    client.ok("CONFIG", "SET", "slowlog-log-slower-than", -1)
    assert client("SLOWLOG", "LEN") == sum(shard("SLOWLOG", "LEN") for shard in plain.shards)
    assert (client("SLOWLOG", "RESET"), client("SLOWLOG", "LEN")) == ("OK", 0)

    histogram = client("LATENCY", "HISTOGRAM", "set")[b"set"]
    assert histogram[b"calls"] == list(histogram[b"histogram_usec"].values())[-1] == 3
    assert [event[0] for event in client("LATENCY", "LATEST")].count(b"command") == 1
    assert len(client("LATENCY", "HISTORY", "command")) >= 3
    stats = client("MEMORY", "STATS")
    assert stats[b"keys.count"] == 3 and 0 <= stats[b"peak.percentage"] <= 101
    assert b"keys.count" in plain.client()("MEMORY", "STATS")
    assert client("MEMORY", "DOCTOR").count(b"# Shard ") == 3


def test_harmful_commands_are_refused_and_reach_no_shard(plain: Deployment) -> None:
    client = plain.client()
    for line in (
        "SHUTDOWN NOSAVE|REPLICAOF NO ONE|DEBUG SLEEP 0|SYNC|MONITOR|SWAPDB 0 1|PFDEBUG GETREG a|"
        f"MIGRATE 127.0.0.1 {plain.shards[0].port} a 0 1|RESTORE-ASKING a 0 x|REPLCONF ACK 0|"
        "CLIENT PAUSE 1|CLIENT REPLY OFF|CLIENT TRACKING ON|SCRIPT DEBUG YES|ACL SETUSER x"
    ).split("|"):
        reply = client(*line.split())
        assert isinstance(reply, Error) and "not supported through Keyway: " in reply, line
    assert client("MSET", "a", 1, "b", 2, "q1", 3) == "OK"


def test_commands_that_keyway_runs_itself_need_the_users_rights(deployment: Deployment) -> None:
    for shard in deployment.shards:
        shard.add_user("app", "pw", "~a", "~b", "+sunionstore", "+copy")
    deployment.client().pipeline([("SADD", "b", "x"), ("SADD", "q1", "secret")])
    client = deployment.client(user="app", password="pw")
    for line in (
        "INFO|CLIENT LIST|CLIENT KILL ID 1|CONFIG GET hz|SCAN 0|KEYS *|RANDOMKEY|FLUSHALL|"
        "FUNCTION FLUSH|FUNCTION STATS|SCRIPT KILL|SCRIPT LOAD 1|SUNION a b|SUNIONSTORE a q1|"
        "COPY q1 a|COPY b q1"
    ).split("|"):
        reply = client(*line.split())
        assert isinstance(reply, Error) and reply.code == "NOPERM", line
    # The steps of a gathered command take no rights beyond its own.
    assert client("SUNIONSTORE", "a", "b") == 1
    assert client("COPY", "b", "a", "REPLACE") == 1
