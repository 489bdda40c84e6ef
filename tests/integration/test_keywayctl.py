"""keywayctl's own behaviour: plans, questions, output and exit statuses."""

import json
import os
import pty
import re
import signal
import subprocess
from typing import Any

import pytest

from harness import Client, Deployment, Lab, Server, key_slot, keys_in, program, wait_until


def report(deployment: Deployment, *arguments: object, status: int = 0) -> Any:
    return json.loads(deployment.ctl(*arguments, "--json", status=status).stdout)


def slot_counts(deployment: Deployment) -> list[int]:
    return [shard["slots"] for shard in report(deployment, "status")["shards"]]


def fill(deployment: Deployment, keys: list[str], size: int = 1000) -> None:
    deployment.client().pipeline([("SET", key, "x" * size) for key in keys])


def test_dry_run_shows_the_plan_and_changes_nothing(plain: Deployment) -> None:
    fill(plain, keys_in(range(100), 50) + keys_in(range(100, 200), 7))
    before = report(plain, "status")["epoch"]
    plan = report(plain, "move", "0-99", "--to", plain.shards[1], "--dry-run")
    [transfer] = plan["transfers"]
    assert 50000 < transfer.pop("est_bytes") < 70000
    source, target = map(str, plain.shards[:2])
    assert transfer == {
        "from": source,
        "to": target,
        "slots": 100,
        "est_keys": 50,
        "ranges": "0-99",
    }
    assert "4,096 slots" in plain.ctl("add", plain.spares[0], "--dry-run").stdout
    assert report(plain, "status")["epoch"] == before


def test_only_a_yes_starts_the_plan(plain: Deployment) -> None:
    assert "--yes" in plain.ctl("scale", 4, status=2).stderr
    for answer in ("n\n", "\n", "yep no\n"):
        assert "nothing was changed" in plain.ctl("scale", 4, stdin=answer, status=1).stderr
    assert len(slot_counts(plain)) == 3
    plain.ctl("scale", 4, stdin=" Y\r\n")
    assert slot_counts(plain) == [4096] * 4


def test_scale_takes_and_gives_back_spares(plain: Deployment) -> None:
    fill(plain, keys_in(range(16384), 500), size=1)
    assert "spares" in plain.ctl("scale", 6, "--yes", status=2).stderr
    done = report(plain, "scale", 5, "--yes")
    assert done["joining"] == [str(spare) for spare in plain.spares]
    assert done["copied_keys"] == sum(len(spare.keys()) for spare in plain.spares)
    assert done["moved_slots"] == 6553
    assert report(plain, "scale", 4, "--yes")["leaving"] == [str(plain.spares[1])]
    assert report(plain, "scale", 4)["message"] == "Nothing to do."
    assert report(plain, "check")["keys"] == 500
    assert f"remove {plain.spares[1]}" in report(plain, "history")["history"][-1]["change"]


def test_rebalance_by_weight_count_and_memory(plain: Deployment) -> None:
    plain.ctl("rebalance", "--weight", f"localhost:{plain.shards[0].port}=2", "--yes")
    assert slot_counts(plain) == [8192, 4096, 4096]
    plain.ctl("rebalance", "--yes")
    assert sorted(slot_counts(plain)) == [5461, 5461, 5462]
    fill(plain, keys_in(range(3000), 900))
    plain.ctl("rebalance", "--by", "Memory", "--yes")
    assert all(290 <= len(shard.keys()) <= 310 for shard in plain.shards)
    assert report(plain, "rebalance", "--by", "memory")["transfers"] == []


def test_weights_are_stored_although_no_slot_moves(plain: Deployment) -> None:
    weights = [f"--weight={shard}=3" for shard in plain.shards]
    assert report(plain, "rebalance", *weights, "--yes")["transfers"] == []
    assert "Nothing to do" in plain.ctl("rebalance", *weights).stdout
    plain.ctl("add", plain.spares[0], "--yes")
    assert slot_counts(plain)[-1] in (1638, 1639)


def test_terminal_gets_a_bar_and_a_pipe_gets_lines(plain: Deployment) -> None:
    fill(plain, keys_in(range(1000), 500))
    screen, terminal = pty.openpty()
    command = [program("keywayctl"), "-c", str(plain.config_path), "move", "0-999", "--yes"]
    command += ["--max-rate", "500KB/s", "--to", str(plain.shards[1])]
    shown = b""
    with subprocess.Popen(command, stdout=terminal) as process:
        os.close(terminal)
        with pytest.raises(OSError):  # how a terminal reports its end
            while chunk := os.read(screen, 4096):
                shown += chunk
    os.close(screen)
    assert process.returncode == 0
    assert re.search(rb"\r\x1b\[K\[#+\.+\] +\d+% .* keys/s .* left", shown)
    piped = plain.ctl("move", "0-999", "--to", plain.shards[0], "--yes").stdout
    assert "Done: moved 1,000 slots and 500 keys" in piped and "\x1b" not in piped


def test_ctrl_c_stops_and_resume_finishes(plain: Deployment) -> None:
    fill(plain, keys_in(range(1000), 2000))
    target = plain.shards[1]
    mover = plain.start_ctl("move", "0-999", "--to", target, "--yes", "--max-rate", "50KB")
    wait_until(target.keys, "the copy to begin")
    assert str(mover.pid) in plain.ctl("rebalance", "--yes", status=1).stderr
    mover.signal(signal.SIGINT)
    assert mover.wait() == 1 and "keywayctl resume" in mover.stderr
    assert report(plain, "status")["open_plan"] == f"move 0-999 to {target}"
    plain.ctl("resume", "--yes")
    assert len(target.keys()) == 2000
    assert [plain.ctl(name).stdout for name in ("resume", "abort")] == ["No plan is open.\n"] * 2


def test_check_names_misplaced_keys_and_dead_shards(plain: Deployment) -> None:
    with plain.shards[0].client(db=3) as client:
        client.ok("SET", b"{a}\x1b[2J\xff", 1)
    found = report(plain, "check", status=1)
    assert found["misplaced_examples"] == [
        {
            "misplaced_key": r"{a}\x1b[2J\xff",
            "database": 3,
            "slot": key_slot("a"),
            "found_on": str(plain.shards[0]),
        }
    ]
    assert len(plain.shards[0].keys(db=3)) == 1
    plain.shards[0].kill()
    assert "shard 0 does not answer" in plain.ctl("check", status=1).stdout
    assert report(plain, "status")["shards"][0]["keys"] is None


def test_locate_obeys_pins(plain: Deployment) -> None:
    assert plain.ctl("locate", "a").stdout == f"slot 15495 on shard 2, {plain.shards[2]}\n"
    plain.ctl("pin", "rq:", "--slot", 7)
    plain.ctl("pin", "--db", 2, "--slot", 9)
    assert report(plain, "locate", "rq:{a}")["slot"] == 7
    assert report(plain, "locate", "a", "--db", 2)["slot"] == 9
    plain.ctl("unpin", "rq:")
    assert report(plain, "locate", "rq:{a}")["slot"] == 15495


def test_hot_shows_a_proxys_hot_keys(plain: Deployment) -> None:
    proxy = plain.add_proxy(admin=True)
    client = proxy.client()

    def hottest() -> Any:
        client.pipeline([("GET", "a")] * 2000)
        return report(plain, "hot", "--admin", proxy.config["admin"])["keys"]

    assert wait_until(hottest)[0]["key"] == "a"


@pytest.mark.parametrize(
    "arguments, cause",
    [
        ([], "no command"),
        (["stats"], "unexpected 'stats'"),
        (["move", "5-16384", "--to", "1"], "0-16383"),
        (["move", "1-2", "--to", "9"], "not a shard"),
        (["scale", "0"], "range"),
        (["remove", "0"], "must stay"),
        (["add", "redis://user:hunter2@localhost"], "no user or password"),
        (["rebalance", "--max-hold", "50"], "50ms"),
        (["rebalance", "--weight", "0=nan"], "ADDR=N"),
        (["pin"], "prefix"),
    ],
)
def test_wrong_usage_exits_with_2_and_says_why(lab: Lab, arguments: list[str], cause: str) -> None:
    message = lab.ctl("--shards", lab.server(), *arguments, status=2).stderr
    assert cause in message and "hunter2" not in message


def shards_flag(servers: list[Server]) -> tuple[str, str]:
    return "--shards", ",".join(map(str, servers))


def test_data_written_through_twemproxy_is_adopted(lab: Lab) -> None:
    servers, listen = lab.servers(3), lab.address()
    pool = f"pool:\n  listen: {listen}\n  hash: fnv1a_64\n  distribution: ketama\n  redis: true\n"
    config = lab.path("nutcracker")
    config.write_text(pool + "  servers:\n" + "".join(f"   - {each}:1\n" for each in servers))
    stats = "-a", "127.0.0.1", "-s", lab.port()
    nutcracker = lab.spawn("nutcracker", "-c", config, "-o", "/dev/stderr", *stats)
    client = wait_until(lambda: Client(listen), ignore=(ConnectionError,))
    keys = [f"key:{number}" for number in range(3000)]
    client.pipeline([("SET", key, key, "EX", 1000) for key in keys] + [("HSET", "h", "f", "v")])
    nutcracker.stop()
    assert all(server.keys() for server in servers)
    refused = lab.proxy(shards=servers, wait=False)
    assert refused.wait() == 2 and "keywayctl adopt" in refused.log

    lab.ctl(*shards_flag(servers), "adopt", "--yes")
    client = lab.proxy(shards=servers).client()
    assert client("MGET", *keys) == [key.encode() for key in keys]
    assert all(800 < ttl <= 1000 for ttl in client.pipeline([("TTL", key) for key in keys]))
    assert client("HGET", "h", "f") == b"v"
    assert sum(len(server.keys()) for server in servers) == 3001
    assert "have a map" in lab.ctl(*shards_flag(servers), "adopt", "--yes", status=1).stderr


def test_adopt_survives_a_kill_and_never_overwrites(lab: Lab) -> None:
    first, second = lab.servers(2)
    first.ok("MSET", "a", "stale", "foo", "moves")
    second.ok("MSET", "a", "fresh", "b", "moves")
    relay = lab.relay(first)
    flags = ("--shards", f"{relay},{second}")
    pause = relay.pause_at("unlink foo")
    killed = lab.start_ctl(*flags, "adopt", "--yes")
    pause.wait()
    killed.kill()
    pause.drop()
    result = json.loads(lab.ctl(*flags, "adopt", "--yes", "--json", status=1).stdout)
    assert [row["conflicting_key"] for row in result["conflict_examples"]] == ["a"]
    assert (first("GET", "a"), second("GET", "a")) == (b"stale", b"fresh")
    first.ok("DEL", "a")
    lab.ctl(*flags, "adopt", "--yes")
    assert (first.keys(), second.keys()) == ({b"b"}, {b"a", b"foo"})
