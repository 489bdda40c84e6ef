"""A running `keyway`."""

import json
import signal
import subprocess
import urllib.error
import urllib.request
from pathlib import Path
from typing import Any, Mapping, Sequence

from .process import program
from .resp import Error
from .service import Service
from .wait import PATIENCE_SECONDS


def write_config(path: Path, config: Mapping[str, object]) -> Path:
    """Writes JSON, which is YAML. Servers and relays stand for their addresses."""
    path.write_text(json.dumps(config, indent=2, default=str) + "\n")
    return path


class Proxy(Service):
    def __init__(
        self,
        stem: Path,
        flags: Sequence[object],
        config: Mapping[str, Any],
        address: str,
        login: Mapping[str, Any],
        env: Mapping[str, str] | None,
        wrapper: Sequence[object],
    ) -> None:
        self.config = dict(config)
        self.config_path = write_config(stem.with_suffix(".yaml"), config)
        command = [*wrapper, program("keyway"), "-c", self.config_path, *flags]
        super().__init__(command, stem, address, login, env)

    def is_ready(self) -> bool:
        reply = self("EXISTS", "b")
        return not isinstance(reply, Error) or reply.code in ("NOAUTH", "NOPERM")

    def reload(self, **changes: object) -> None:
        """Changes the config file and sends SIGHUP, without waiting for the effect."""
        self.config |= changes
        write_config(self.config_path, self.config)
        self.signal(signal.SIGHUP)

    def http(self, path: str, headers: Mapping[str, str] | None = None) -> tuple[int, str]:
        """The status and body of a GET on the admin port."""
        url = f"http://{self.config['admin']}{path}"
        request = urllib.request.Request(url, headers=dict(headers or {}))
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with direct.open(request, timeout=PATIENCE_SECONDS) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def metrics(self) -> dict[str, float]:
        """Each sample of /metrics, by its name and labels as they are written there."""
        lines = self.http("/metrics")[1].splitlines()
        samples = (line.rpartition(" ") for line in lines if not line.startswith("#"))
        return {name: float(value) for name, _, value in samples}

    def close(self) -> list[str]:
        faults = []
        if self.should_run and not self.running:
            faults.append(f"{self.name} exited by itself with {self.returncode}")
        elif self.should_run:
            try:
                if status := self.stop():
                    faults.append(f"{self.name} exited with {status} on SIGTERM")
            except subprocess.TimeoutExpired:
                faults.append(f"{self.name} did not exit on SIGTERM")
        return faults + super().close()
