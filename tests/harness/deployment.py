"""Shards, spares and proxies that belong together."""

from typing import Any, Mapping

from .client import Client
from .lab import Lab
from .process import Process
from .proxy import Proxy
from .traffic import CLUSTER_KINDS, Traffic


class Deployment:
    """With three even shards, `b` is on the first, `q1` on the second and `a` on the third."""

    def __init__(
        self,
        lab: Lab,
        kind: str = "plain",
        shards: int = 3,
        spares: int = 2,
        server: Mapping[str, Any] | None = None,
        **config: Any,
    ) -> None:
        """`kind` is "plain" or "cluster". `server` holds options of `Lab.servers`, and `config`
        the settings for every proxy and for keywayctl."""
        self.lab = lab
        self.is_cluster = kind == "cluster"
        options = dict(server or {})
        self.spares = lab.servers(spares, cluster=self.is_cluster, **options)
        if self.is_cluster:
            self.cluster = lab.cluster(shards, **options)
        # `shards` and `spares` keep naming the same servers after a reshard.
        self.shards = self.cluster.primaries if self.is_cluster else lab.servers(shards, **options)
        self.servers = self.shards + self.spares
        self.config: dict[str, Any] = {
            "cluster" if self.is_cluster else "shards": self.shards
        } | config
        self.config_path = lab.config_file(
            **self.config, **({"spares": self.spares} if spares else {})
        )
        self.proxies: list[Proxy] = []
        self.proxy = self.add_proxy()

    def add_proxy(self, **options: Any) -> Proxy:
        """Takes the options of `Lab.proxy`."""
        login = {"password": self.shards[0].login["password"]}
        options = {"login": login, **self.config, **options}
        self.proxies.append(self.lab.proxy(**options))
        return self.proxies[-1]

    def client(self, **options: Any) -> Client:
        return self.proxy.client(**options)

    def traffic(self, **options: Any) -> Traffic:
        """Checked traffic through every proxy started so far."""
        if self.is_cluster:
            options.setdefault("kinds", CLUSTER_KINDS)
        return Traffic(self.proxies, **options)

    def ctl(self, *arguments: object, **options: Any) -> Process:
        return self.lab.ctl("-c", self.config_path, *arguments, **options)

    def start_ctl(self, *arguments: object, **options: Any) -> Process:
        return self.lab.start_ctl("-c", self.config_path, *arguments, **options)

    def scale_out(self) -> None:
        """Adds the spares."""
        self.ctl("add", *self.spares, "--yes")

    def scale_in(self) -> None:
        """Removes the spares."""
        self.ctl("remove", *self.spares, "--yes")

    def move(self, first: int, last: int, to: object) -> None:
        self.ctl("move", f"{first}-{last}", "--to", to, "--yes")
