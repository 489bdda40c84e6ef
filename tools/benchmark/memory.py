"""Memory under a bulk load that one shard holds up, and for idle clients."""

import contextlib
import functools
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Callable, Iterator

from harness import Client

from .loads import pipeline
from .model import Benchmark, Figures, Options, Result, interleave
from .rig import KEYWAY, PEERS, Rig, Setup, is_installed, start

IDLE_CLIENTS = 10000

_MB = 10**6
_BULK_BYTES = 1500 * _MB
_BLOCK_COMMANDS = 200
# twemproxy holds 16 KiB for each request, so small values would have it exhaust the machine.
_VALUE_BYTES = 10000
_FREEZE_SECONDS = 2
_SETTLE_SECONDS = 10


@contextlib.contextmanager
def idle_clients(rig: Rig) -> Iterator[None]:
    """Clients that have each had one request answered."""
    with contextlib.ExitStack() as stack:
        for _ in range(IDLE_CLIENTS // 100):
            clients = [stack.enter_context(rig.front.client()) for _ in range(100)]
            for client in clients:
                client.send("GET", "missing")
            for client in clients:
                client.expect(b"$-1\r\n")
        yield


def _idle(rig: Rig) -> Figures:
    before = rig.front.memory()
    with idle_clients(rig):
        return {"bytes/client": (rig.front.memory() - before) / IDLE_CLIENTS}


def _bulk_load(rig: Rig) -> Figures:
    block = pipeline(("SET", f"key:{n}", "v" * _VALUE_BYTES) for n in range(_BLOCK_COMMANDS))
    blocks = _BULK_BYTES // len(block)

    def write(client: Client) -> None:
        for _ in range(blocks):
            client.send_raw(block)

    started = time.monotonic()
    with ThreadPoolExecutor(1) as writer, rig.front.client() as client:
        writing = writer.submit(write, client)
        for number in range(blocks):
            if number == blocks // 100:
                with rig.shards[0].frozen():
                    time.sleep(_FREEZE_SECONDS)
            client.expect(b"+OK\r\n" * _BLOCK_COMMANDS)
        writing.result()
    seconds = time.monotonic() - started
    time.sleep(_SETTLE_SECONDS)
    return {
        "seconds": seconds,
        "peak MB": rig.front.memory("VmHWM") / _MB,
        f"MB {_SETTLE_SECONDS} s later": rig.front.memory() / _MB,
    }


def _on_fresh_proxies(measure: Callable[[Rig], Figures], options: Options) -> Result:
    def run(name: str) -> Figures:
        with start(name, Setup()) as rig:
            return measure(rig)

    names = [name for name in (KEYWAY, *PEERS) if is_installed(name) and options.wants(name)]
    return interleave({name: functools.partial(run, name) for name in names}, options.runs or 1)


BENCHMARKS = [
    Benchmark(name, "memory", title, functools.partial(_on_fresh_proxies, measure))
    for name, title, measure in (
        (
            "bulk-load",
            f"1.5 GB of 10 KB SETs, one shard frozen for {_FREEZE_SECONDS} s",
            _bulk_load,
        ),
        ("idle-memory", f"{IDLE_CLIENTS:,} idle clients", _idle),
    )
]
