"""tools/bench reports what it measured, and never a speed reached by failing."""

import json
from pathlib import Path
from xml.etree import ElementTree

from harness import ROOT, Lab, Process, program, server_binary


def _bench(lab: Lab, *arguments: object, **env: str) -> Process:
    env["KEYWAY_BIN"] = str(Path(program("keyway")).parent)
    return lab.spawn(ROOT / "tools/bench", "--runs", 1, "--seconds", 0.01, *arguments, env=env)


def test_bench_writes_a_table_json_and_a_chart(lab: Lab) -> None:
    results, chart = lab.path("results"), lab.path("chart")
    table = _bench(lab, "lrange-100", "multi-3", "--json", results, "--svg", chart).finish(240)
    lists, transactions = json.loads(results.read_text())["rows"]
    assert {"keyway", "twemproxy", "redis"} <= set(lists["figures"])
    assert set(transactions["figures"]) == {"keyway", "redis"}
    assert lists["figures"]["keyway"]["CPU µs/request"] > 0
    assert lists["title"] in table
    assert lists["title"] in ElementTree.parse(chart).getroot().itertext()


def test_an_error_reply_fails_the_row(lab: Lab) -> None:
    server = lab.path("server")
    renames = "--rename-command LRANGE '' --rename-command EXEC ''"
    server.write_text(f'#!/bin/sh\nexec {server_binary()} "$@" {renames}\n')
    server.chmod(0o755)
    bench = _bench(lab, "lrange-100", "multi-3", "--contenders", "redis", KEYWAY_SERVER=str(server))
    assert bench.wait() == 1
    assert bench.stdout.count("unknown command") == 2 and "requests/s" not in bench.stdout
