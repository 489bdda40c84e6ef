"""A client of the proxy and a client of one real server, which must get the same replies."""

import shlex

from .deployment import Deployment
from .resp import Argument, Reply


class Twins:
    def __init__(self, deployment: Deployment, protocol: int = 2) -> None:
        self.server = deployment.lab.server()
        self.real = self.server.client(protocol=protocol)
        self.proxied = deployment.client(protocol=protocol)

    def __call__(self, *command: Argument, ordered: bool = True) -> Reply:
        """Sends both the command, and returns the reply that they agree on."""
        expected, found = self.real(*command), self.proxied(*command)
        if not ordered and isinstance(expected, list) and isinstance(found, list):
            expected, found = sorted(expected, key=repr), sorted(found, key=repr)
        assert (type(found), found) == (type(expected), expected), command
        return found

    def run(self, script: str, ordered: bool = True) -> None:
        """Takes one command a line."""
        for line in script.strip().splitlines():
            self(*shlex.split(line), ordered=ordered)
