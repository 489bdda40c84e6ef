"""A blocking client that sends only what it is told to, and returns errors as values."""

import select
import socket
import ssl
from typing import Iterable, Self

from .resp import Argument, Command, Error, Reply, decode, encode
from .wait import PATIENCE_SECONDS


def connect(address: str, timeout: float | None = PATIENCE_SECONDS) -> socket.socket:
    """Opens a plain socket to host:port, [v6]:port, redis[s]://host:port or unix:/path."""
    if address.startswith("unix:"):
        connection = socket.socket(socket.AF_UNIX)
        connection.settimeout(timeout)
        try:
            connection.connect(address.removeprefix("unix:"))
        except OSError:
            connection.close()
            raise
        return connection
    connection = socket.create_connection(host_and_port(address), timeout)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection


def host_and_port(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition("//")[2].rpartition(":")
    return host.strip("[]"), int(port)


class Client:
    """`client("GET", "a")` returns the reply. A closed connection raises `ConnectionError`."""

    def __init__(
        self,
        address: str,
        protocol: int = 2,
        user: str = "default",
        password: str | None = None,
        db: int = 0,
        tls: ssl.SSLContext | None = None,
        timeout: float = PATIENCE_SECONDS,
    ) -> None:
        self.socket = connect(address, timeout)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_hostname=host_and_port(address)[0])
        self._stream = self.socket.makefile("rb")
        if password is not None:
            self.ok("AUTH", user, password)
        if protocol != 2:
            self.ok("HELLO", protocol)
        if db:
            self.ok("SELECT", db)

    def __call__(self, *command: Argument) -> Reply:
        self.send(*command)
        return self.read()

    def ok(self, *command: Argument) -> Reply:
        """Like a call, but an error reply fails the test."""
        reply = self(*command)
        assert not isinstance(reply, Error), f"{command[:2]}: {reply}"
        return reply

    def pipeline(self, commands: Iterable[Command]) -> list[Reply]:
        """Writes every command, and then reads every reply."""
        requests = [encode(*command) for command in commands]
        self.send_raw(b"".join(requests))
        return [self.read() for _ in requests]

    def send(self, *command: Argument) -> None:
        self.send_raw(encode(*command))

    def send_raw(self, data: bytes) -> None:
        self.socket.sendall(data)

    def read(self) -> Reply:
        return decode(self._stream)

    def read_raw(self) -> bytes:
        """The exact bytes of the next reply."""
        raw = bytearray()
        decode(self._stream, raw)
        return bytes(raw)

    def expect(self, data: bytes) -> None:
        """Reads exactly `data`, and fails as soon as anything else comes."""
        position = 0
        while position < len(data):
            chunk = self._stream.read1(len(data) - position)
            assert chunk, "the connection was closed"
            assert data.startswith(chunk, position), f"unexpected reply {chunk[:200]!r}"
            position += len(chunk)

    def read_until_closed(self) -> bytes:
        data = bytearray()
        try:
            while chunk := self._stream.read1():
                data += chunk
        except ConnectionResetError:
            pass
        return bytes(data)

    def has_input(self, within: float = 0) -> bool:
        """Whether a reply or a close has arrived, or does so in `within` seconds."""
        timeout = self.socket.gettimeout()
        self.socket.setblocking(False)
        try:
            if self._stream.peek(1):
                return True
        except ssl.SSLWantReadError:
            pass
        finally:
            self.socket.settimeout(timeout)
        poller = select.poll()
        poller.register(self.socket, select.POLLIN)
        return bool(poller.poll(within * 1000))

    def info(self, *sections: str) -> dict[str, str]:
        return self.fields("INFO", *sections)

    def fields(self, *command: Argument) -> dict[str, str]:
        """A reply made of name:value lines."""
        lines = self.ok(*command).decode().splitlines()
        return dict(line.split(":", 1) for line in lines if ":" in line)

    def client_list(self) -> list[dict[str, str]]:
        lines = self.ok("CLIENT", "LIST").decode().splitlines()
        return [dict(field.split("=", 1) for field in line.split()) for line in lines]

    def close(self) -> None:
        self._stream.close()
        self.socket.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
