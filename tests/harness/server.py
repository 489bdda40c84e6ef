"""Real Redis, Valkey and Sentinel processes."""

import functools
import os
import re
import subprocess
from pathlib import Path
from typing import Any, Mapping

from .service import Service
from .wait import wait_until


def server_binary() -> str:
    return os.environ.get("KEYWAY_SERVER", "redis-server")


@functools.cache
def server_version() -> tuple[str, tuple[int, ...]]:
    """The kind and version of the server under test, such as ("valkey", (9, 1, 0))."""
    banner = subprocess.check_output([server_binary(), "--version"], text=True)
    version = re.findall(r"v=([\d.]+)", banner)[0]
    kind = "redis" if banner.startswith("Redis") else "valkey"  # Valkey 7.2 gives no name
    return kind, tuple(int(part) for part in version.split("."))


class Server(Service):
    def __init__(
        self,
        folder: Path,
        address: str,
        settings: Mapping[str, object],
        login: Mapping[str, Any],
        binary: str,
        sentinel: bool,
    ) -> None:
        """A list in `settings` gives one line for each of its items."""
        self.folder = folder
        self.settings = settings
        folder.mkdir()
        config = folder / "server.conf"
        with config.open("w") as file:
            for name, value in settings.items():
                for item in value if isinstance(value, list) else [value]:
                    print(name.replace("_", "-"), '""' if item == "" else item, file=file)
        command = [binary, config, *(["--sentinel"] if sentinel else [])]
        super().__init__(command, folder / folder.name, address, login)

    def keys(self, db: int = 0) -> set[bytes]:
        with self.client(db=db) as client:
            return set(client.ok("KEYS", "*"))

    def add_user(self, name: str, password: str, *rules: str) -> None:
        self.ok("ACL", "SETUSER", name, "reset", "on", f">{password}", *rules)

    def calls(self, command: str) -> int:
        """How often the server has run `command`, such as "get" or "client|kill"."""
        stats = self.info("commandstats").get(f"cmdstat_{command.lower()}", "calls=0")
        return int(stats.split(",")[0].removeprefix("calls="))

    @property
    def is_primary(self) -> bool:
        return self.info("replication")["role"] == "master"

    def wait_synced(self, primary: "Server") -> None:
        """Waits until this replica has everything that `primary` has now."""
        offset = int(primary.info("replication")["master_repl_offset"])

        def synced() -> bool:
            state = self.info("replication")
            up = state.get("master_link_status") == "up"
            return up and int(state["slave_repl_offset"]) >= offset

        wait_until(synced, f"{self.name} to catch up with {primary.name}")

    @property
    def node_id(self) -> str:
        return str(self.ok("CLUSTER", "MYID").decode())
