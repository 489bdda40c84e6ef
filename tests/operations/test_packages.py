"""Keyway as it is installed, away from the checkout. Reuses the build that the other tests run."""

import re
import shlex
from pathlib import Path

from harness import Client, Lab, program

BUILD = Path(program("keyway")).parents[1]


def serve_and_reshard(lab: Lab, root: Path, prefix: Path) -> None:
    """Runs the unit's own command on the default config, with `root` standing for /."""
    unit = (prefix / "lib/systemd/system/keyway.service").read_text()
    command = shlex.split(re.findall(r"^ExecStart=(.*)", unit, re.MULTILINE)[0])
    keyway, _, config = (root / word.lstrip("/") for word in command)
    unedited = lab.spawn(keyway, "-c", config, "--check")
    assert unedited.wait() == 2 and "no servers given" in unedited.log

    *shards, spare = lab.servers(3)
    listen, text = lab.address(), config.read_text()
    text = re.sub(r"# shards: .*", f"shards: [{shards[0]}, {shards[1]}]", text)
    text = re.sub(r"\nlisten: .*", f"\nlisten: {listen}", text)
    config.write_text(re.sub(r"\nadmin: .*", f"\nadmin: {lab.address()}", text))
    proxy = lab.spawn(keyway, "-c", config)
    proxy.wait_for_log("ready:")
    keys = [f"key{number}" for number in range(300)]
    with Client(listen) as client:
        client.pipeline(("SET", key, key) for key in keys)
        lab.spawn(prefix / "bin/keywayctl", "-c", config, "add", spare, "--yes").finish()
        assert client("MGET", *keys) == [key.encode() for key in keys]
    assert len(spare.keys()) > 50
    assert proxy.stop() == 0
    for document in "examples/sidecar.yaml", "examples/web_backend.py", "performance.svg":
        assert (prefix / "share/doc/keyway" / document).exists()


def test_the_debian_package(lab: Lab) -> None:
    lab.spawn("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", lab.folder).finish(300)
    (package,) = lab.folder.glob("keyway_*.deb")
    assert "libuv1" in lab.spawn("dpkg-deb", "--field", package, "Depends").finish()
    root = lab.path("root")
    lab.spawn("dpkg-deb", "--raw-extract", package, root).finish()
    assert (root / "DEBIAN/conffiles").read_text() == "/etc/keyway/keyway.yaml\n"
    serve_and_reshard(lab, root, root / "usr")


def test_cmake_install(lab: Lab) -> None:
    prefix = lab.path("a prefix")
    install = ("cmake", "--install", BUILD, "--prefix", prefix)
    lab.spawn(*install).finish()
    serve_and_reshard(lab, Path("/"), prefix)
    unit = lab.spawn("systemd-analyze", "verify", prefix / "lib/systemd/system/keyway.service")
    unit.finish()
    assert "keyway.service" not in unit.log

    edited = (prefix / "etc/keyway/keyway.yaml").read_text()
    lab.spawn(*install).finish()
    assert (prefix / "etc/keyway/keyway.yaml").read_text() == edited
