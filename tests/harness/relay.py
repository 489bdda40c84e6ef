"""A loopback TCP relay that fails on demand."""

import collections
import contextlib
import socket
import threading
from typing import Callable, Iterator

from .client import connect
from .resp import decode
from .wait import PATIENCE_SECONDS

Request = list[bytes]

_CHUNK_BYTES = 65536
_REMEMBERED_REQUESTS = 10000


class Pause:
    """Holds one request, and all behind it on the same connection, back from the server."""

    def __init__(self, matches: Callable[[Request], bool], skip: int) -> None:
        self.request: Request = []
        self.reached = threading.Event()
        self._matches = matches
        self._skip = skip
        self._released = threading.Event()
        self._dropped = False
        self._answer = b""

    def wait(self, timeout: float = PATIENCE_SECONDS) -> Request:
        assert self.reached.wait(timeout), "the request to pause at never came"
        return self.request

    def release(self) -> None:
        """Lets the request through, also if its sender has died since."""
        self._released.set()

    def drop(self) -> None:
        """Cuts the connection without letting the request through."""
        self._dropped = True
        self._released.set()

    def answer(self, data: bytes) -> None:
        """Sends `data` to the request's sender, and then lets the request through."""
        self._answer = data
        self._released.set()

    def _claims(self, request: Request) -> bool:
        if self.reached.is_set() or self._released.is_set() or not self._matches(request):
            return False
        self._skip -= 1
        if self._skip < 0:
            self.request = request
            self.reached.set()
        return self.reached.is_set()

    def _hold(self, sender: socket.socket) -> None:
        self._released.wait()
        if self._answer:
            sender.sendall(self._answer)
        if self._dropped:
            raise ConnectionAbortedError


class Relay:
    """Forwards to `target`, which may be changed to repoint new connections."""

    def __init__(self, port: int, target: object) -> None:
        self.port = port
        self.address = f"127.0.0.1:{port}"
        self.target = target
        # The latest requests, over all connections. TLS is forwarded unread.
        self.requests: collections.deque[Request] = collections.deque(maxlen=_REMEMBERED_REQUESTS)
        self._lock = threading.Lock()
        self._sockets: set[socket.socket] = set()
        self._pauses: list[Pause] = []
        self._subscribers: dict[bytes, socket.socket] = {}
        self._held: tuple[socket.socket, threading.Event] | None = None
        self._refusing = False
        self._reply_budget: int | None = None
        self._requests_flow, self._replies_flow = threading.Event(), threading.Event()
        self.restore()
        self._listener = socket.create_server(("127.0.0.1", port))
        threading.Thread(target=self._accept, daemon=True).start()

    def __str__(self) -> str:
        return self.address

    def cut(self, refuse: bool = False) -> None:
        """Closes every connection and, with `refuse`, each new one until `restore`."""
        with self._lock:
            self._refusing = refuse
            _shut(*self._sockets)

    def cut_after(self, reply_bytes: int) -> None:
        """Closes the connection that would carry more than `reply_bytes` further reply bytes."""
        self._reply_budget = reply_bytes

    def stall(self, requests: bool = True, replies: bool = True) -> None:
        """Stops forwarding until `restore`. Nothing is lost."""
        if requests:
            self._requests_flow.clear()
        if replies:
            self._replies_flow.clear()

    @contextlib.contextmanager
    def messages_held(self, channel: bytes) -> Iterator[None]:
        """Stalls the replies on only that connection which last subscribed to `channel`."""
        released = threading.Event()
        self._held = self._subscribers[channel], released
        try:
            yield
        finally:
            released.set()

    def restore(self) -> None:
        self._refusing = False
        self._requests_flow.set()
        self._replies_flow.set()

    def pause_at(self, start: str | Callable[[Request], bool] = "", skip: int = 0) -> Pause:
        """Pauses at the first matching request after `skip` of them.

        A string matches requests that begin with its words, in any case: "client kill".
        """
        if isinstance(start, str):
            words = start.upper().encode().split()
            pause = Pause(lambda request: [w.upper() for w in request[: len(words)]] == words, skip)
        else:
            pause = Pause(start, skip)
        self._pauses.append(pause)
        return pause

    def close(self) -> None:
        _shut(self._listener)
        self._listener.close()
        self.cut()
        for pause in self._pauses:
            pause.drop()
        self.restore()

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        with contextlib.suppress(OSError), client, connect(str(self.target), None) as server:
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            with self._lock:
                if self._refusing:
                    return
                self._sockets |= {client, server}
            replies = threading.Thread(
                target=self._pass_replies, args=(server, client), daemon=True
            )
            replies.start()
            with contextlib.suppress(OSError):
                self._pass_requests(client, server)
            _shut(client, server)
            replies.join()
            with self._lock:
                self._sockets -= {client, server}

    def _pass_requests(self, client: socket.socket, server: socket.socket) -> None:
        with client.makefile("rb") as stream:
            while stream.peek(1).startswith(b"*"):
                raw = bytearray()
                request = decode(stream, raw)
                with self._lock:
                    self.requests.append(request)
                    if len(request) == 2 and request[0].lower() == b"subscribe":
                        self._subscribers[request[1]] = client
                    pauses = [pause for pause in self._pauses if pause._claims(request)]
                for pause in pauses:
                    pause._hold(client)
                self._requests_flow.wait()
                server.sendall(raw)
            while data := stream.read1(_CHUNK_BYTES):
                self._requests_flow.wait()
                server.sendall(data)

    def _pass_replies(self, server: socket.socket, client: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while data := server.recv(_CHUNK_BYTES):
                self._replies_flow.wait()
                if self._held and self._held[0] is client:
                    self._held[1].wait()
                allowed = self._spend(len(data))
                client.sendall(data[:allowed])
                if allowed < len(data):
                    break
        _shut(client)

    def _spend(self, size: int) -> int:
        with self._lock:
            budget = self._reply_budget
            if budget is None:
                return size
            self._reply_budget = budget - size if size <= budget else None
            return min(size, budget)


def _shut(*sockets: socket.socket) -> None:
    for each in sockets:
        with contextlib.suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)
