"""Background publishing in which every message is checked."""

import threading
from typing import Self, Sequence

from .client import Client
from .resp import Command, Error
from .service import Service
from .wait import wait_until

_BATCH = 10


class Chatter:
    """Publishes rising numbers on each channel while its `with` block runs, through each proxy in
    turn. At the end, a subscriber on every proxy must have got each number once, and in order."""

    def __init__(
        self,
        proxies: Sequence[Service],
        channels: Sequence[str],
        sharded: bool = False,
        publishers: int | None = None,
    ) -> None:
        """`publishers` is the number of the proxies to publish through, if not all."""
        self.count = 0
        self._channels = channels
        self._prefix = "S" if sharded else ""
        self._publishers = [proxy.client() for proxy in proxies[:publishers]]
        self._subscribers = [proxy.client() for proxy in proxies]
        self._failure: Exception | None = None
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._publish, daemon=True)

    def __enter__(self) -> Self:
        for subscriber in self._subscribers:
            replies = subscriber.pipeline((f"{self._prefix}SUBSCRIBE", c) for c in self._channels)
            assert [reply[2] for reply in replies] == list(range(1, len(replies) + 1)), replies
        self._thread.start()
        self.advance()
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        try:
            if not failure:
                self.advance()
        finally:
            self._stopping.set()
            self._thread.join()
        for subscriber in [] if failure else self._subscribers:
            self._verify(subscriber)

    def advance(self) -> None:
        goal = self.count + 2 * _BATCH
        wait_until(lambda: self._failure or self.count >= goal, "more messages")
        assert not self._failure, self._failure

    def _publish(self) -> None:
        try:
            while not self._stopping.wait(0.002):
                publisher = self._publishers[self.count // _BATCH % len(self._publishers)]
                numbers = range(self.count, self.count + _BATCH)
                verb = f"{self._prefix}PUBLISH"
                batch: list[Command] = [(verb, c, n) for c in self._channels for n in numbers]
                errors = [reply for reply in publisher.pipeline(batch) if isinstance(reply, Error)]
                assert not errors, errors[0]
                self.count += _BATCH
        except Exception as failure:
            self._failure = failure

    def _verify(self, subscriber: Client) -> None:
        assert not self._failure, self._failure
        due = {channel.encode(): 0 for channel in self._channels}
        for _ in range(self.count * len(due)):
            _, channel, number = message = subscriber.read()
            assert int(number) == due[channel], f"got {message}, not {due[channel]}"
            due[channel] += 1
        assert subscriber(f"{self._prefix}UNSUBSCRIBE")[0].endswith(b"unsubscribe")
