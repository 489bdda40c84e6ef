"""A real Redis or Valkey Cluster."""

import itertools
from typing import Sequence

from .server import Server
from .slots import even_ranges, key_slot
from .wait import wait_until


class Cluster:
    def __init__(self, primaries: Sequence[Server], replicas: Sequence[Server]) -> None:
        """Splits the slots evenly over `primaries`, and deals `replicas` out among them."""
        self.primaries = list(primaries)
        self.replicas = list(replicas)
        self.nodes = self.primaries + self.replicas
        # Distinct epochs and a full mesh leave nothing to be settled by gossip, which is slow.
        for epoch, node in enumerate(self.nodes, 1):
            node.ok("CLUSTER", "SET-CONFIG-EPOCH", epoch)
        for node, slots in zip(primaries, even_ranges(len(primaries))):
            node.ok("CLUSTER", "ADDSLOTSRANGE", slots[0], slots[-1])
        for node, other in itertools.combinations(self.nodes, 2):
            _meet(node, other)
        self.wait_settled()
        for replica, primary in zip(replicas, itertools.cycle(primaries)):
            replica.ok("CLUSTER", "REPLICATE", primary.node_id)
        for replica, primary in zip(replicas, itertools.cycle(primaries)):
            replica.wait_synced(primary)
        wait_until(
            lambda: all(_view(node).count("slave") == len(replicas) for node in self.nodes),
            "every node to know the replicas",
        )

    def meet(self, node: Server) -> None:
        """Takes in an empty node."""
        for other in self.nodes:
            _meet(node, other)
        self.nodes.append(node)
        self.wait_settled()

    def wait_settled(self) -> None:
        """Waits until every running node is up, knows the others and agrees on the owners."""

        def settled() -> bool:
            nodes = [node for node in self.nodes if node.running]
            for node in nodes:
                view = _view(node)
                if "handshake" in view or len(view.splitlines()) < len(nodes):
                    return False
                if b"cluster_state:ok" not in node.ok("CLUSTER", "INFO"):
                    return False
            return all(_owners(node) == _owners(nodes[0]) for node in nodes)

        wait_until(settled, "the cluster to settle")

    def owner(self, key_or_slot: str | bytes | int) -> Server:
        """The owner, in the view of the first running node."""
        slot = key_or_slot if isinstance(key_or_slot, int) else key_slot(key_or_slot)
        owners = _owners(next(node for node in self.nodes if node.running))
        port = next(port for first, last, port in owners if first <= slot <= last)
        return next(node for node in self.nodes if node.port == port)


def _meet(node: Server, other: Server) -> None:
    node.ok("CLUSTER", "MEET", "127.0.0.1", other.port, str(other.settings["cluster_port"]))


def _view(node: Server) -> str:
    return str(node.ok("CLUSTER", "NODES").decode())


def _owners(node: Server) -> list[tuple[int, int, int]]:
    return sorted((row[0], row[1], row[2][1]) for row in node.ok("CLUSTER", "SLOTS"))
