"""Starts everything that a test needs, and ends it afterwards."""

import functools
import itertools
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Mapping, Self, Sequence, TypeVar

from .certificates import Certificates
from .cluster import Cluster
from .ports import reserve_port
from .process import Process, program
from .proxy import Proxy, write_config
from .relay import Relay
from .server import Server, server_binary
from .wait import wait_until

P = TypeVar("P", bound=Process)

_SERVER_DEFAULTS = {
    "save": "",
    "enable_debug_command": "yes",
    "repl_diskless_sync_delay": 0,
    "repl_diskless_load": "swapdb",
}
_LOG_TAIL_CHARACTERS = 12000


class Lab:
    """Leaving its `with` block fails if a proxy crashed, or did not stop cleanly on SIGTERM."""

    def __init__(self) -> None:
        self._cleanup = ExitStack()
        # Not pytest's folder, whose name can be too long for a Unix socket.
        self.folder = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory("", "keyway-")))
        self.processes: list[Process] = []
        self._numbers = itertools.count(1)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._cleanup:
            # Proxies go first, so that they stop while their shards still answer.
            order = sorted(self.processes, key=lambda process: not isinstance(process, Proxy))
            faults = [fault for process in order for fault in process.close()]
            assert not faults, "\n".join([*faults, self.logs()])

    def logs(self) -> str:
        """The end of what each process printed, except the servers that are well."""
        return "\n".join(
            f"----- {process.name}: {' '.join(process.command)}\n"
            + process.log[-_LOG_TAIL_CHARACTERS:]
            for process in self.processes
            if not isinstance(process, Server) or process.faults()
        )

    def path(self, kind: str) -> Path:
        """An unused path."""
        return self.folder / f"{kind}{next(self._numbers)}"

    def port(self) -> int:
        return reserve_port(self._cleanup)

    def address(self) -> str:
        """A loopback address on which nothing listens yet."""
        return f"127.0.0.1:{self.port()}"

    def config_file(self, **config: object) -> Path:
        return write_config(self.path("config").with_suffix(".yaml"), config)

    @functools.cached_property
    def certificates(self) -> Certificates:
        return Certificates(self.path("certificates"))

    def spawn(self, *command: object, **options: Any) -> Process:
        """Starts any program in the background. Options: `env`, `stdin`."""
        return self.adopt(Process(command, self.path(Path(str(command[0])).stem), **options))

    def adopt(self, process: P) -> P:
        self.processes.append(process)
        return process

    def server(self, **options: Any) -> Server:
        return self.servers(1, **options)[0]

    def servers(self, count: int, **options: Any) -> list[Server]:
        """Options: `tls`, `unix`, `password`, `cluster`, `binary`, `port`, and any setting of
        the server, with underscores for its dashes."""
        servers = [self._start_server(**options) for _ in range(count)]
        for server in servers:
            server.wait_ready()
        return servers

    def _start_server(
        self,
        tls: bool = False,
        unix: bool = False,
        password: str | None = None,
        cluster: bool = False,
        binary: str | None = None,
        port: int | None = None,
        **overrides: object,
    ) -> Server:
        sentinel = "sentinel" in overrides
        folder, port = self.path("sentinel" if sentinel else "server"), port or self.port()
        address = f"127.0.0.1:{port}"
        settings: dict[str, object] = {"bind": "127.0.0.1", "port": port}
        settings |= {} if sentinel else _SERVER_DEFAULTS
        login: dict[str, object] = {"password": password}
        if unix:
            address = f"unix:{folder}/socket"
            settings["unixsocket"] = folder / "socket"
        if tls:
            address, files = f"rediss://{address}", self.certificates
            login["tls"] = files.context()
            settings |= {"port": 0, "tls_port": port, "tls_auth_clients": "optional"}
            settings |= {"tls_cert_file": files.cert, "tls_key_file": files.key}
            settings |= {"tls_ca_cert_file": files.ca, "tls_replication": "yes"}
            settings |= {"tls_cluster": "yes"} if cluster else {}
        if password:
            settings |= {"requirepass": password} | ({} if sentinel else {"masterauth": password})
        if cluster:
            settings |= {"cluster_enabled": "yes", "cluster_port": self.port()}
            settings |= {"cluster_node_timeout": 5000}
        binary = binary or server_binary()
        return self.adopt(Server(folder, address, settings | overrides, login, binary, sentinel))

    def replica(self, primary: Server, **options: Any) -> Server:
        inherited = {"password": primary.login["password"], "tls": "tls" in primary.login}
        replica = self.server(replicaof=f"127.0.0.1 {primary.port}", **(inherited | options))
        replica.wait_synced(primary)
        return replica

    def sentinel(
        self, primaries: Mapping[str, Server], quorum: int = 1, down_ms: int = 2000, **options: Any
    ) -> Server:
        """Monitors `primaries` by name. Start their replicas first."""
        lines = []
        for name, primary in primaries.items():
            lines.append(f"monitor {name} 127.0.0.1 {primary.port} {quorum}")
            lines.append(f"down-after-milliseconds {name} {down_ms}")
            lines.append(f"failover-timeout {name} 10000")
            if password := primary.login["password"]:
                lines.append(f"auth-pass {name} {password}")
        sentinel = self.server(sentinel=lines, **options)
        for name, primary in primaries.items():
            count = int(primary.info("replication")["connected_slaves"])
            wait_until(lambda: _usable_replicas(sentinel, name) == count, f"replicas of {name}")
        return sentinel

    def cluster(self, primaries: int = 3, replicas: int = 0, **options: Any) -> Cluster:
        """`replicas` is the number for each primary."""
        nodes = self.servers(primaries * (1 + replicas), cluster=True, **options)
        return Cluster(nodes[:primaries], nodes[primaries:])

    def relay(self, target: object) -> Relay:
        relay = Relay(self.port(), target)
        self._cleanup.callback(relay.close)
        return relay

    def proxy(
        self,
        *flags: object,
        wait: bool = True,
        login: Mapping[str, Any] | None = None,
        env: Mapping[str, str] | None = None,
        wrapper: Sequence[object] = (),
        **config: Any,
    ) -> Proxy:
        """Starts `keyway` with `flags` and a file that holds `config`.

        It gets one worker and a free `listen` address unless told otherwise, and a free admin
        port for `admin=True`. `login` holds `Client` options. `wrapper` is a command that execs
        it, such as prlimit. With `wait=False`, it need not be listening yet.
        """
        config = {"listen": self.address(), "workers": 1} | config
        if config.get("admin") is True:
            config["admin"] = self.address()
        listen = flags[flags.index("--listen") + 1] if "--listen" in flags else config["listen"]
        address = str(listen[0] if isinstance(listen, list) else listen)
        proxy = Proxy(self.path("keyway"), flags, config, address, login or {}, env, wrapper)
        self.adopt(proxy)
        if wait:
            proxy.wait_ready()
        return proxy

    def start_ctl(self, *arguments: object, **options: Any) -> Process:
        """Starts `keywayctl` in the background."""
        return self.spawn(program("keywayctl"), *arguments, **options)

    def ctl(self, *arguments: object, status: int | None = 0, **options: Any) -> Process:
        """Runs `keywayctl` to its end. It must exit with `status`, unless that is None."""
        process = self.start_ctl(*arguments, **options)
        found = process.wait(timeout=180)
        assert status in (None, found), f"keywayctl exited with {found}:\n{process.log}"
        return process


def _usable_replicas(sentinel: Server, name: str) -> int:
    with sentinel.client(protocol=3) as client:
        replicas = client.ok("SENTINEL", "REPLICAS", name)
    return sum(r[b"flags"] == b"slave" and r[b"master-link-status"] == b"ok" for r in replicas)
