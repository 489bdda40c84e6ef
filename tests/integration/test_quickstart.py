"""tools/quickstart, used as its output suggests."""

import re
import signal
from pathlib import Path

import pytest

from harness import ROOT, Client, Lab, program


@pytest.mark.parametrize("flags", [[], ["--cluster"]], ids=["plain", "cluster"])
def test_quickstart_scales_by_pasted_lines_and_leaves_nothing(lab: Lab, flags: list[str]) -> None:
    bystander = lab.server()
    watcher = bystander.client()
    connections = watcher.info()["total_connections_received"]
    quickstart = lab.spawn(
        *("env", "--default-signal=INT", ROOT / "tools/quickstart", "--port", bystander.port),
        *flags,
        env={"KEYWAY_BIN": str(Path(program("keyway")).parent)},
    )
    quickstart.wait_for_log("Ctrl-C")
    placement = re.findall(r"^  127\.0\.0\.1:\d+  (\w.*)$", quickstart.stdout, re.MULTILINE)
    assert len(placement) == 3 and len(" ".join(placement).split()) == 6

    read, status, scale_out, scale_in = re.findall(r"^  ([^#\d].*)$", quickstart.stdout, re.M)
    config = Path(status.split()[-2])
    addresses = re.findall(r"127\.0\.0\.1:\d+", config.read_text())
    lab.spawn("bash", "-c", status).finish()
    for line, spares_hold_keys in ((scale_out, True), (scale_in, False)):
        assert Client(addresses[0])("MSET", *(n // 2 for n in range(200))) == "OK"
        lab.spawn("bash", "-c", line).finish()
        assert lab.spawn("bash", "-c", read).finish().split() == ["ripe"] * 3
        assert [Client(spare)("DBSIZE") > 0 for spare in addresses[-2:]] == [spares_hold_keys] * 2

    quickstart.signal(signal.SIGINT)
    quickstart.finish()
    assert not config.parent.exists()
    for address in addresses:
        with pytest.raises(ConnectionRefusedError):
            Client(address)
    assert watcher.info()["total_connections_received"] == connections
