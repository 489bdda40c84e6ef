"""Starts a contender with shards of its own.

The contender has the first core to itself. Its shards and the load share the others.
"""

import contextlib
import json
import os
import shutil
import threading
from dataclasses import dataclass
from typing import Callable, Iterator

from harness import Lab, Proxy, Server, Service

KEYWAY, TWEMPROXY, PREDIXY, CODIS, REDIS = "keyway", "twemproxy", "predixy", "codis", "redis"
_PROGRAMS = {TWEMPROXY: "nutcracker", PREDIXY: "predixy", CODIS: "codis-proxy"}
PEERS = tuple(_PROGRAMS)

CORES = sorted(os.sched_getaffinity(0))
_SERVER = {"maxclients": 15000, "tcp_backlog": 8192}
_SCRAPE_SECONDS = 1
_CODIS_SLOTS = 1024


@dataclass(frozen=True)
class Setup:
    shards: int = 3
    cluster: bool = False
    workers: int = 1
    # TLS is toward clients. Unix sockets are on both sides.
    tls: bool = False
    unix: bool = False


@dataclass
class Rig:
    lab: Lab
    setup: Setup
    # What the load connects to, and whose CPU time counts.
    front: Service
    shards: list[Server]


def pin_load() -> None:
    """Keeps this process, and all that it starts, off the contender's core."""
    os.sched_setaffinity(0, CORES[1:] or CORES)


def find_peer(name: str) -> str | None:
    path = f"{os.environ['PATH']}:/usr/sbin"
    return shutil.which(_PROGRAMS[name], path=path)


def is_installed(contender: str) -> bool:
    return contender not in PEERS or find_peer(contender) is not None


@contextlib.contextmanager
def start(contender: str, setup: Setup) -> Iterator[Rig]:
    with Lab() as lab, contextlib.ExitStack() as stack:
        front: Service
        if contender == REDIS:
            shards = lab.servers(1, tls=setup.tls, unix=setup.unix, **_SERVER)
            front = shards[0]
        else:
            shards = (
                lab.cluster(setup.shards, **_SERVER).primaries
                if setup.cluster
                else lab.servers(setup.shards, unix=setup.unix, **_SERVER)
            )
            address = f"unix:{lab.path('socket')}" if setup.unix else lab.address()
            front = _PROXIES[contender](lab, setup, address, shards)
        for thread in os.listdir(f"/proc/{front.pid}/task"):
            os.sched_setaffinity(int(thread), CORES[: setup.workers])
        if isinstance(front, Proxy):
            stack.enter_context(repeating(lambda: _scrape(front), _SCRAPE_SECONDS))
        yield Rig(lab, setup, front, shards)


@contextlib.contextmanager
def repeating(action: Callable[[], object], pause: float) -> Iterator[None]:
    """Runs `action` again and again in the background, and passes its failure on."""
    done = threading.Event()
    failures: list[Exception] = []

    def repeat() -> None:
        try:
            while not done.wait(pause):
                action()
        except Exception as failure:
            failures.append(failure)

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
    if failures:
        raise failures[0]


def _scrape(proxy: Service) -> None:
    assert isinstance(proxy, Proxy) and proxy.http("/metrics")[0] == 200, "the scrape failed"


def _keyway(lab: Lab, setup: Setup, address: str, shards: list[Server]) -> Service:
    backend = ["--cluster" if setup.cluster else "--shards", ",".join(map(str, shards))]
    if not setup.tls:
        return lab.proxy(*backend, listen=address, admin=True, workers=setup.workers)
    files = lab.certificates
    return lab.proxy(
        *backend,
        listen=f"rediss://{address}",
        listen_tls={"certificate": files.cert, "key": files.key},
        login={"tls": files.context()},
        admin=True,
        workers=setup.workers,
    )


def _twemproxy(lab: Lab, setup: Setup, address: str, shards: list[Server]) -> Service:
    pool = {
        "listen": _bare(address),
        "redis": "true",
        "hash": "fnv1a_64",
        "hash_tag": "{}",
        "distribution": "ketama",
        "preconnect": "true",
        "backlog": 8192,
    }
    lines = ["pool:", *(f"  {key}: {json.dumps(value)}" for key, value in pool.items())]
    lines += ["  servers:", *(f"    - {_bare(s)}:1 shard{n}" for n, s in enumerate(shards))]
    flags = ["--stats-addr", "127.0.0.1", "--stats-port", str(lab.port())]
    flags += ["--output", "/dev/stderr", "--conf-file"]
    return _start_peer(lab, TWEMPROXY, flags, lines, address)


def _predixy(lab: Lab, setup: Setup, address: str, shards: list[Server]) -> Service:
    lines = [f"Bind {_bare(address)}", f"WorkerThreads {setup.workers}", "LogInfoSample 0"]
    if setup.cluster:
        lines += ["ClusterServerPool {", "Servers {", *(f"+ {shard}" for shard in shards), "}"]
    else:
        lines += ["StandaloneServerPool {", "RefreshMethod fixed", "Hash crc16", 'HashTag "{}"']
        lines += ["Distribution modula"]
        for number, shard in enumerate(shards):
            lines += [f"Group shard{number} {{", f"+ {_bare(shard)}", "}"]
    return _start_peer(lab, PREDIXY, [], [*lines, "}"], address)


def _codis(lab: Lab, setup: Setup, address: str, shards: list[Server]) -> Service:
    """A fixed table of slots needs neither Codis's dashboard nor its patched server."""
    slots = lab.path("slots")
    owners = (shards[slot * len(shards) // _CODIS_SLOTS] for slot in range(_CODIS_SLOTS))
    table = [{"id": slot, "backend_addr": str(owner)} for slot, owner in enumerate(owners)]
    slots.write_text(json.dumps(table))
    settings = {
        "proxy_addr": address,
        "admin_addr": lab.address(),
        "proxy_max_clients": _SERVER["maxclients"],
    }
    lines = [f"{key} = {json.dumps(value)}" for key, value in settings.items()]
    flags = [f"--ncpu={setup.workers}", f"--max-ncpu={setup.workers}", "--log-level=WARN"]
    return _start_peer(lab, CODIS, [*flags, f"--fillslots={slots}", "--config"], lines, address)


def _start_peer(lab: Lab, name: str, flags: list[str], config: list[str], address: str) -> Service:
    path = lab.path("config")
    path.write_text("\n".join(config) + "\n")
    peer = lab.adopt(_Peer([find_peer(name), *flags, path], lab.path(name), address, {}))
    peer.wait_ready()
    return peer


class _Peer(Service):
    def is_ready(self) -> bool:
        # Predixy answers PING before it has learnt a cluster's slots.
        return all(self("GET", key) is None for key in ("a", "b", "q1"))


def _bare(address: object) -> str:
    return str(address).removeprefix("unix:")


_PROXIES = {KEYWAY: _keyway, TWEMPROXY: _twemproxy, PREDIXY: _predixy, CODIS: _codis}
