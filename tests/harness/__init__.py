"""Real servers, proxies and clients for tests. Start at `Lab` and `Deployment`."""

from .certificates import Certificates
from .chatter import Chatter
from .client import Client, connect
from .cluster import Cluster
from .deployment import Deployment
from .lab import Lab
from .process import ROOT, Process, program
from .proxy import Proxy
from .relay import Pause, Relay
from .resp import Argument, Command, Error, Push, Reply, encode
from .server import Server, server_binary, server_version
from .service import Service
from .slots import SLOT_COUNT, even_ranges, key_in, key_slot, keys_in
from .traffic import Traffic
from .twins import Twins
from .wait import wait_until

__all__ = [
    "Argument",
    "Certificates",
    "Chatter",
    "Client",
    "Cluster",
    "Command",
    "Deployment",
    "Error",
    "Lab",
    "Pause",
    "Process",
    "Proxy",
    "Push",
    "ROOT",
    "Relay",
    "Reply",
    "SLOT_COUNT",
    "Server",
    "Service",
    "Traffic",
    "Twins",
    "connect",
    "encode",
    "even_ranges",
    "key_in",
    "key_slot",
    "keys_in",
    "program",
    "server_binary",
    "server_version",
    "wait_until",
]
