"""What servers and proxies have in common: a process that speaks RESP."""

from pathlib import Path
from typing import Any, Callable, Mapping, Sequence

from .client import Client, connect, host_and_port
from .process import Process
from .resp import Argument, Reply
from .wait import wait_until


class Service(Process):
    def __init__(
        self,
        command: Sequence[object],
        stem: Path,
        address: str,
        login: Mapping[str, Any],
        env: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(command, stem, env)
        self.address = address
        # The `Client` options that get in: user, password, tls.
        self.login = dict(login)

    def __str__(self) -> str:
        return self.address

    @property
    def port(self) -> int:
        return host_and_port(self.address)[1]

    def client(self, **options: Any) -> Client:
        """A new connection, logged in unless `options` say otherwise."""
        return Client(self.address, **(self.login | options))

    def __call__(self, *command: Argument) -> Reply:
        """Runs one command on a connection of its own."""
        with self.client() as client:
            return client(*command)

    def ok(self, *command: Argument) -> Reply:
        with self.client() as client:
            return client.ok(*command)

    def info(self, *sections: str) -> dict[str, str]:
        try:
            with self.client() as client:
                return client.info(*sections)
        except ConnectionError:  # Sentinel closes a server's clients as it changes its role
            with self.client() as client:
                return client.info(*sections)

    def is_ready(self) -> bool:
        return bool(self("PING") == "PONG")

    def wait_ready(self) -> None:
        self._wait_for(self.is_ready, "ready")

    def wait_listening(self) -> None:
        self._wait_for(self._accepts, "listening")

    def _accepts(self) -> bool:
        with connect(self.address):
            return True

    def _wait_for(self, condition: Callable[[], bool], state: str) -> None:
        wait_until(
            lambda: not self.running or condition(), f"{self.name} to be {state}", ignore=(OSError,)
        )
        assert self.running, f"{self.name} exited with {self.wait()}:\n{self.log}"

    def start(self, wait: bool = True) -> None:
        """Starts the process again, on the same address and files."""
        assert not self.running
        self._spawn()
        if wait:
            self.wait_ready()

    def restart(self) -> None:
        """Kills the process, and starts it again."""
        self.kill()
        self.start()
