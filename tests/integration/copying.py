"""Two shards to move keys between, and a way to compare all that they hold."""

import json
from typing import Any, Iterable

from harness import Client, Command, Error, Lab, Pause, Process, Reply, Server, key_slot

# The source starts with these slots. Keys that hold the tag are in one of them.
MOVING = range(8192)
TAG = "{b}"
assert key_slot(TAG) in MOVING

Contents = dict[tuple[int, bytes], dict[str, Reply]]


class Pair:
    """With `relayed`, all that goes to the target passes a relay, which can hold a move up."""

    def __init__(self, lab: Lab, source: Server, target: Server, relayed: bool = False) -> None:
        self.lab, self.source, self.target = lab, source, target
        self.relay = lab.relay(target)
        self.to = str(self.relay if relayed else target)
        self.proxy = lab.proxy(shards=[source, self.to])

    @classmethod
    def start(cls, lab: Lab, relayed: bool = False, **options: Any) -> "Pair":
        source, target = lab.servers(2, **options)
        return cls(lab, source, target, relayed)

    def start_ctl(self, *arguments: object) -> Process:
        shards = f"{self.source},{self.to}"
        return self.lab.start_ctl("--shards", shards, *arguments, "--yes", "--json")

    def start_move(self, *flags: object) -> Process:
        return self.start_ctl("move", f"{MOVING[0]}-{MOVING[-1]}", "--to", self.to, *flags)

    def move(self, *flags: object) -> Reply:
        """Returns keywayctl's report."""
        return json.loads(self.start_move(*flags).finish())

    def pause_at_first_key(self) -> Pause:
        """The source has been read by then."""
        return self.relay.pause_at(
            lambda request: request[0] == b"RESTORE" and not request[1].startswith(b"__keyway")
        )


def run(service: Any, commands: Iterable[Command], db: int = 0) -> list[Reply]:
    with service.client(db=db) as client:
        replies: list[Reply] = client.pipeline(commands)
    assert not [reply for reply in replies if isinstance(reply, Error)]
    return replies


def fill(server: Server, key: str, count: int, *command: str) -> None:
    """Runs a command on `key` for i from 1 to `count`. Its arguments are Lua expressions."""
    call = f"redis.call('{command[0]}', KEYS[1], {', '.join(command[1:])})"
    server.ok("EVAL", f"for i = 1, {count} do {call} end", 1, key)


def has_command(server: Server, name: str) -> bool:
    return server.ok("COMMAND", "INFO", name)[0] is not None


def contents(server: Server) -> Contents:
    """Every key's value and expiry. Reading them resets their idle times."""
    found = {}
    for database in server.info("keyspace"):
        number = int(database.removeprefix("db"))
        with server.client(db=number, protocol=3) as client:
            for key in client.ok("KEYS", "*"):
                found[number, key] = _describe(client, key)
    return found


def _describe(client: Client, key: bytes) -> dict[str, Reply]:
    kind, expiry, digest = client.pipeline(
        [("TYPE", key), ("PEXPIRETIME", key), ("DEBUG", "DIGEST-VALUE", key)]
    )
    facts = {"type": kind, "expiry": expiry, "digest": digest}
    if kind == "stream":
        facts["stream"] = _describe_stream(client, key)
    if kind == "hash":
        fields = sorted(client.ok("HKEYS", key))
        facts["fields"] = client("HPEXPIRETIME", key, "FIELDS", len(fields), *fields)
    return facts


def _describe_stream(client: Client, key: bytes) -> Reply:
    """Leaves out the layout in memory, and the times, which only a payload carries exactly."""
    stream = client.ok("XINFO", "STREAM", key)
    del stream[b"radix-tree-keys"], stream[b"radix-tree-nodes"]
    groups = client.ok("XINFO", "GROUPS", key)
    for group in groups:
        consumers = client.ok("XINFO", "CONSUMERS", key, group[b"name"])
        group[b"consumers"] = [(each[b"name"], each[b"pending"]) for each in consumers]
        pending = client.ok("XPENDING", key, group[b"name"], "-", "+", 10**6)
        group[b"pending"] = [(entry, consumer, count) for entry, consumer, _, count in pending]
    return stream, groups
