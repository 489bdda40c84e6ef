"""Each file in conf/examples, run with only its addresses and secrets' paths replaced."""

import re
from typing import Any, Mapping

from harness import ROOT, Client, Lab, Process, program, wait_until


def start(lab: Lab, name: str, places: Mapping[str, object], **options: Any) -> Process:
    text = (ROOT / "conf/examples" / name).read_text()
    for written, real in [("/run/secrets", lab.folder), *places.items()]:
        assert written in text
        text = text.replace(written, str(real))
    assert not re.search(r"\.example|0\.0\.0\.0|/run/", text)
    (lab.folder / name).write_text(text)
    proxy = lab.spawn(program("keyway"), "-c", lab.folder / name, **options)
    proxy.wait_for_log("ready:")
    return proxy


def test_sidecar(lab: Lab) -> None:
    shards = lab.servers(3, password="unused")
    for shard in shards:
        shard.add_user("keyway", "own", "+@all", "~*", "&*")
        shard.add_user("app", "word", "+@all", "~app:*")
    (lab.folder / "app-password").write_text("word\n")
    places = {f"redis-{n}.example:6379": shard for n, shard in enumerate(shards, 1)}
    proxy = start(
        lab, "sidecar.yaml", {**places, "/run/keyway": lab.folder}, env={"KEYWAY_PASSWORD": "own"}
    )
    with Client(f"unix:{lab.folder}/keyway.sock") as client:
        assert client("INCR", "app:a") == 1
        assert client("INCR", "other").code == "NOPERM"
    assert proxy.stop() == 0


def test_sentinel(lab: Lab) -> None:
    east, west = lab.servers(2, password="word")
    replica = lab.replica(west)
    sentinel = lab.sentinel({"east": east, "west": west}, password="watch")
    (lab.folder / "redis-password").write_text("word\n")
    (lab.folder / "sentinel-password").write_text("watch\n")
    writers, readers = lab.address(), lab.address()
    places: dict[str, object] = {"0.0.0.0:6380": writers, "0.0.0.0:6381": readers}
    for number, address in enumerate([lab.address(), sentinel, lab.address()], 1):
        places[f"sentinel-{number}.example:26379"] = address
    proxy = start(lab, "sentinel.yaml", places)
    with Client(writers, password="word") as writer, Client(readers, password="word") as reader:
        assert writer("MSET", "a", 1, "b", 2) == "OK"
        assert (east.keys(), west.keys()) == ({b"b"}, {b"a"})
        wait_until(lambda: reader("GET", "a") == b"1" and replica.calls("get"), "a replica's read")
    assert proxy.stop() == 0


def test_managed_cluster(lab: Lab) -> None:
    cluster, files = lab.cluster(3, tls=True, password="unused"), lab.certificates
    for node in cluster.primaries:
        node.add_user("keyway", "own", "+@all", "~*", "&*")
        node.add_user("app", "word", "+@all", "~*")
    (lab.folder / "redis-password").write_text("own\n")
    (lab.folder / "admin-token").write_text("token\n")
    for name, file in {
        "provider-ca.pem": files.ca,
        "keyway.crt": files.cert,
        "keyway.key": files.key,
    }.items():
        (lab.folder / name).symlink_to(file)
    listen = lab.address()
    places = {
        "rediss://cluster.example:6379": cluster.primaries[0],
        "0.0.0.0:6380": listen,
        "0.0.0.0:9380": lab.address(),
    }
    proxy = start(lab, "managed-cluster.yaml", places)
    with Client(listen, user="app", password="word", tls=files.context()) as client:
        assert client("MSET", "a", 1, "b", 2) == "OK"
        assert client("MGET", "a", "b") == [b"1", b"2"]
    assert proxy.stop() == 0
