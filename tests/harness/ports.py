"""Loopback ports that no other test run on the machine can be given."""

import random
import socket
from contextlib import ExitStack

# Below the range from which Linux takes the source ports of outgoing connections.
_PORTS = range(10000, 32768)


def reserve_port(cleanup: ExitStack) -> int:
    """A free port, reserved until `cleanup` runs, also while nothing listens on it.

    The reservation is an abstract Unix socket named for the port, so it ends with the process.
    """
    while True:
        port = random.SystemRandom().choice(_PORTS)
        with ExitStack() as attempt, socket.socket() as probe:
            lock = attempt.enter_context(socket.socket(socket.AF_UNIX))
            try:
                lock.bind(f"\0keyway-test-port-{port}")
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
            cleanup.push(attempt.pop_all())
            return port
