"""Settings as people write them, and what they are told when they get them wrong."""

import os
import re
import subprocess
from pathlib import Path
from typing import Any

import pytest

from harness import ROOT, Lab, program

SHARDS = "shards: 127.0.0.1:1\n"
SECRET = "hunter2"
CLEAN = """\
shards:
  - one.example:7001
  - rediss://two.example
timeout: 1500ms
cross_slot: split
allow_unauthenticated: true
limits:
  clients: 100
  gather_bytes: 1536KB
"""


def check(folder: Path, text: str | bytes, *flags: str) -> subprocess.CompletedProcess[str]:
    (folder / "k.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
    command = [program("keyway"), "-c", "k.yaml", "--check", *flags]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=60)
    assert SECRET not in result.stdout + result.stderr
    return result


def settings(folder: Path, text: str | bytes, *flags: str) -> dict[str, str]:
    result = check(folder, text, *flags)
    assert result.returncode == 0, result.stderr
    return dict(re.findall(r"^(\S+): ?(.*)$", result.stdout, re.MULTILINE))


def test_every_key_is_documented_with_its_default(tmp_path: Path) -> None:
    page = (ROOT / "docs/configuration.md").read_text()
    documented = dict(re.findall(r"^\| `([\w.]+)` \| ?`?(.*?)`? ?\|", page, re.MULTILINE))
    assert documented["workers"] == "CPUs, at most 4"
    workers = str(min(len(os.sched_getaffinity(0)), 4))
    assert settings(tmp_path, SHARDS) == documented | {"shards": "127.0.0.1:1", "workers": workers}


def test_a_file_means_the_same_however_it_was_saved_or_typed(tmp_path: Path) -> None:
    expected = settings(tmp_path, CLEAN)
    assert expected["shards"] == "one.example:7001,rediss://two.example:6379"
    assert (expected["timeout"], expected["limits.gather_bytes"]) == ("1500ms", "1536KB")
    variants: list[str | bytes] = [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        f"# note\n{CLEAN}".replace("\n", "\r"),
        CLEAN.encode("utf-16"),
        CLEAN.upper(),
        "---\n" + CLEAN.replace("\n", "  # note\n") + "log:\n---\n",
        CLEAN.replace("1500ms", "1.5 seconds").replace("1536KB", "1.5MiB").replace("true", "Yes"),
        CLEAN.replace("\n  - one", " one").replace("\n  - ", ", "),
        CLEAN.replace("cross_slot", "cross-slot")
        .replace("limits:\n", "")
        .replace("\n  c", "\nlimits.c")
        .replace("\n  g", "\nlimits.g"),
    ]
    for variant in variants:
        assert settings(tmp_path, variant) == expected, variant


def test_a_flag_wins_over_the_file(tmp_path: Path) -> None:
    text = "cluster: 127.0.0.1:1\nworkers: 3\nlisten: [127.0.0.1:2, 127.0.0.1:3]\n"
    found = settings(tmp_path, text, "--shards", "a:1,b:2", "--workers", "2", "--listen", "[::1]:4")
    assert [found[key] for key in ("cluster", "shards", "workers", "listen")] == [
        "",
        "a:1,b:2",
        "2",
        "[::1]:4",
    ]


FAULTS = {
    "shrads: a:1": "k.yaml:2: shrads: unknown key; did you mean 'shards'?",
    "clients: 5": "k.yaml:2: clients: unknown key; did you mean 'clients' indented under 'limits:'",
    "limits:\n  workers: 2": "k.yaml:3: limits.workers: unknown key; did you mean 'workers' at the",
    "limits: 5": "k.yaml:2: limits: expected keys such as 'clients' indented under 'limits:'",
    "listen:\n  port: 1": "k.yaml:3: listen.port: 'listen' takes a value",
    "spares:\n  - a:1\n  - b": "k.yaml:4: spares: 'b' is not an address: expected host:port",
    "spares: [a:1, A:1]": "k.yaml:2: spares: a:1 is listed twice",
    "spares:\n  - [::1]:1": "put an IPv6 address in quotes",
    "timeout: 400": "k.yaml:2: timeout: expected a time with its unit (ms, s, m, h) from 1ms",
    "workers: 0": "k.yaml:2: workers: expected a whole number from 1 to 256, found '0'",
    "workers: [1, 2]": "found a list",
    "workers: 1\nworkers: 2": "k.yaml:3: workers: already set at k.yaml:2",
    "limits: {gather_bytes: 1e99GB}": "expected a size from 1KB to 1TB",
    "cross_slot: maybe": "expected refuse or split, found 'maybe'",
    "limits:\n\tclients: 1": "indent with spaces, not tabs",
    "user:\u00a0u\nworkers: 1": "no-break space",
    "limits: &a {x: *a}": "nested too deeply",
    "cluster: a:1": "k.yaml:2: cluster: set either 'shards' or 'cluster', not both",
    "listen: rediss://localhost:1": "needs listen_tls.certificate and listen_tls.key",
    "listen_tls: {certificate: c, key: k}": "no listener would use it",
    "shard_tls: {ca: missing.pem}": "k.yaml:2: shard_tls: cannot load the TLS CA missing.pem: No",
    "shard_tls: {verify: no}": "k.yaml:2: shard_tls: no server would use it",
    "admin: 127.0.0.1:6380": "k.yaml:2: admin: 127.0.0.1:6380 is already taken by 'listen'",
    "listen: 127.0.0.1:1": "k.yaml:1: shards: 127.0.0.1:1 is already taken by 'listen'",
    "admin: 0.0.0.0:1": "k.yaml:2: admin: the dashboard shows key names",
    "listen: 0.0.0.0:1": "k.yaml:2: listen: anyone who can reach 0.0.0.0:1 could read",
    "listen_readers: '[::]:1'\npassword: p\ndefault_client: {user: u}": "logs everyone in",
    "password:": "k.yaml:2: password: expected some text, found nothing",
    "password_file: missing": "k.yaml:2: password_file: cannot read missing: No such file",
    f"password_env: {SECRET}": "k.yaml:2: password_env: the environment variable named here is not",
    f"password:{SECRET}\nuser: u": "k.yaml:",
    f"password: !{SECRET} x": "k.yaml:2: password: ",
    f"password: #{SECRET}": "found nothing",
    f"password: *{SECRET}": "k.yaml:2: cannot read this YAML",
    f"pasword: {SECRET}": "did you mean 'password'?",
    f"default_client: app:{SECRET}": "expected keys such as 'user'",
    f"spares: redis://:{SECRET},x@a:0": "k.yaml:2: spares: ",
    f"spares: redis://:{SECRET}@a\npassword: b": "k.yaml:3: password: a server's URL gives a",
    f"spares: redis://:{SECRET}@a,redis://:x@b": "the URLs hold different logins",
}


def test_a_fault_is_named_with_its_place_and_no_secret(tmp_path: Path) -> None:
    results = {text: check(tmp_path, f"{SHARDS}{text}\n") for text in FAULTS}
    wrong = {
        text: result.stderr
        for text, result in results.items()
        if result.returncode != 2 or FAULTS[text] not in result.stderr
    }
    assert wrong == {}


def test_wrong_usage_exits_with_status_2(tmp_path: Path) -> None:
    for text, flag, message in [
        ("", "--workers=1", "k.yaml: no servers given"),
        (SHARDS, "--workers=many", "command line: workers: expected a whole number"),
        (SHARDS, f"--password={SECRET}", "unknown flag --password"),
        (SHARDS, f"redis://:{SECRET}@a", "stray argument"),
    ]:
        result = check(tmp_path, text, flag)
        assert result.returncode == 2 and message in result.stderr


@pytest.mark.parametrize("source", ["url", "file", "named variable", "default variable"])
def test_the_password_may_come_from(source: str, lab: Lab) -> None:
    password = f"{SECRET}:@,%"
    shard = lab.server(password=password)
    (lab.folder / "secret").write_bytes(f"\ufeff{password}\r\n".encode())
    options: dict[str, dict[str, Any]] = {
        "url": {"shards": f"redis://:{SECRET}:%40,%25@{shard}"},
        "file": {"password_file": "secret"},
        "named variable": {"password_env": "WORD", "env": {"WORD": password}},
        "default variable": {"env": {"KEYWAY_PASSWORD": password}},
    }
    options[source].setdefault("shards", shard)
    proxy = lab.proxy(login={"password": password}, **options[source])
    assert proxy("SET", "a", 1) == "OK"
    assert SECRET not in proxy.log
