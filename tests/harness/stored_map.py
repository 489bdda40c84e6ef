"""The map that plain shards store, and a way to stop a mover at an exact step."""

import json
from typing import Any, Callable

from .deployment import Deployment
from .lab import Lab
from .process import Process
from .relay import Pause, Request
from .resp import Error
from .server import Server
from .slots import key_slot

Map = dict[str, Any]


def read_map(server: Server) -> Map:
    """Empty if the server has none."""
    reply = server("FCALL_RO", "__keyway_map", 0)
    return {} if isinstance(reply, Error) else dict(json.loads(reply))


def slots_of(stored: Map, address: object) -> set[int]:
    ranges = "".join(s["slots"] for s in stored["shards"] if s["address"] == str(address))
    ends = [part.split("-") for part in ranges.split(",") if part]
    return {slot for end in ends for slot in range(int(end[0]), int(end[-1]) + 1)}


def assert_keys_on_owners(servers: dict[str, Server]) -> None:
    """`servers` are by their address in the map. No plan may be open."""
    stored = max(map(read_map, servers.values()), key=lambda found: int(found.get("epoch", 0)))
    assert "plan" not in stored
    for address, server in servers.items():
        owned = slots_of(stored, address)
        assert not [key for key in server.keys() if key_slot(key) not in owned], address


def _stores(test: Callable[[Map], object]) -> Callable[[Request], bool]:
    def matches(request: Request) -> bool:
        text = request[-1].partition(b"local text = '")[2].partition(b"'\n")[0]
        return request[0] == b"FUNCTION" and bool(text) and bool(test(json.loads(text)))

    return matches


def _holds(stored: Map) -> object:
    return stored.get("move", {}).get("held")


def _flips(stored: Map) -> object:
    return stored.get("move", {}).get("flipped")


# For each step: whether its request goes to the source (0) or the target (1), and how it looks.
STEPS: dict[str, tuple[int, Callable[[Request], bool]]] = {
    "open": (0, _stores(lambda stored: "move" in stored)),
    "copy": (1, lambda request: request[0] == b"RESTORE" and b"__keyway" not in request[1]),
    "hold": (0, _stores(_holds)),
    "hold on target": (1, _stores(_holds)),
    "flip": (0, _stores(_flips)),
    "flip on target": (1, _stores(_flips)),
    "clean up": (0, lambda request: request[0] == b"UNLINK" and b"traffic" in request[-1]),
    "close": (0, _stores(lambda stored: stored["history"][-1]["what"].startswith("moved"))),
}


class Relayed(Deployment):
    """Two shards that are known by the addresses of relays, and two proxies."""

    def __init__(self, lab: Lab, **server: Any) -> None:
        self.lab = lab
        self.is_cluster = False
        self.shards = self.servers = lab.servers(2, **server)
        self.source, self.target = self.shards
        self.relays = [lab.relay(shard) for shard in self.shards]
        self.config = {"shards": self.relays}
        self.config_path = lab.config_file(**self.config)
        self.proxies = []
        self.proxy = self.add_proxy()
        self.add_proxy()

    def pause_at(self, step: str) -> Pause:
        end, matches = STEPS[step]
        return self.relays[end].pause_at(matches)

    def move_until(self, step: str, slots: str, *flags: object) -> tuple[Process, Pause]:
        """Starts a move to the second shard, and holds back the request of `step`."""
        pause = self.pause_at(step)
        mover = self.start_ctl("move", slots, "--to", self.relays[1], "--yes", *flags)
        while not pause.reached.wait(0.05):
            assert mover.running, mover.log
        return mover, pause

    def assert_settled(self) -> None:
        assert_keys_on_owners(
            {str(r): r.target for r in self.relays if isinstance(r.target, Server)}
        )
