"""Servers that are too old, played by a mock that knows only their answer to HELLO."""

import contextlib
import socketserver
import threading
from typing import Any, Iterator

import pytest

from harness import Lab
from harness.resp import decode, encode

GREETINGS = {
    "6.2": encode("server", "redis", "version", "6.2.14", "mode", "standalone", "role", "master"),
    "5.0": b"-ERR unknown command `HELLO`, with args beginning with: `2`, `AUTH`, `default`, "
    b"`hunter2`, \r\n",
}


@contextlib.contextmanager
def old_server(greeting: bytes) -> Iterator[str]:
    class Handler(socketserver.StreamRequestHandler):
        def handle(self) -> None:
            with contextlib.suppress(OSError):
                while request := decode(self.rfile):
                    self.wfile.write(greeting if request[0] == b"HELLO" else b"-ERR mock\r\n")

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()


@pytest.mark.parametrize("version", GREETINGS)
@pytest.mark.parametrize("kind", ["shards", "cluster"])
def test_an_old_server_is_told_apart(lab: Lab, kind: str, version: str) -> None:
    with old_server(GREETINGS[version]) as address:
        config: dict[str, Any] = {kind: [address], "password": "hunter2"}
        proxy = lab.proxy(wait=False, **config)
        ctl = lab.ctl("-c", lab.config_file(**config), "status", status=None)
        assert ctl.returncode != 0 and address in ctl.stderr
        assert "needs Redis 7.0 or later" in ctl.stderr
        if version == "6.2":
            assert proxy.wait() == 2 and "runs version 6.2.14" in proxy.log
        else:
            proxy.wait_for_log("needs Redis 7.0 or later")
    assert "hunter2" not in proxy.log + ctl.log
