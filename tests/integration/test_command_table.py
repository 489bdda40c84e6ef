"""The command table against what the server says of its own commands."""

from typing import Iterator

import pytest

from harness import ROOT, Client, Command, Deployment, Error, Lab, Reply, program

pytestmark = pytest.mark.deploy(spares=0)

# Their keys follow a keyword.
FORMS = {
    "georadius": ["? 0 0 1 km STORE ?", "? 0 0 1 km COUNT 1 STOREDIST ?"],
    "georadiusbymember": ["? m 1 km STORE ?"],
    "sort": ["? LIMIT 0 1 STORE ?"],
    "xread": ["COUNT 1 STREAMS ? ? 0 0"],
    "xreadgroup": ["GROUP g c NOACK STREAMS ? ? 0 0"],
}
NOT_QUEUED = {"multi", "exec", "discard", "watch", "quit", "reset"}


def commands(entries: Reply) -> Iterator[tuple[str, int, bool]]:
    """The name and arity of each command and subcommand, and whether it has keys."""
    for entry in entries:
        if entry[9]:
            yield from commands(entry[9])
        elif entry[0].decode() not in NOT_QUEUED:
            has_keys = any("not_key" not in spec[b"flags"] for spec in entry[8])
            yield entry[0].decode().lower(), entry[1], has_keys


def forms(name: str, arity: int) -> Iterator[list[str]]:
    """Arguments to try, with a ? for each that might be a key."""
    head = name.split("|")
    if name in FORMS:
        yield from (head + form.split() for form in FORMS[name])
        return
    for size in [arity] if arity > 0 else range(-arity, -arity + 4):
        tail = ["?"] * (size - len(head))
        yield head + tail
        for count_at in range(min(2, len(tail))):
            yield head + tail[:count_at] + ["2"] + tail[count_at + 1 :]


def crosses_slots(client: Client, command: Command) -> bool:
    replies = client.pipeline([("MULTI",), ("EXISTS", "{a}"), command, ("EXEC",)])
    return isinstance(replies[-1], Error) and replies[-1].code == "CROSSSLOT"


def test_every_command_has_a_deliberate_rule(plain: Deployment) -> None:
    client = plain.client(protocol=3)
    unclassified = []
    for name, arity, _ in commands(client("COMMAND")):
        queued = client.pipeline([("MULTI",), next(forms(name, arity)), ("DISCARD",)])[1]
        if any(text in queued for text in ("cannot tell which", "does not know", "unknown")):
            unclassified.append(name)
    assert unclassified == []


def test_keys_are_found_where_the_server_finds_them(plain: Deployment) -> None:
    client, server = plain.client(), plain.shards[0].client(protocol=3)
    for name, arity, has_keys in commands(server("COMMAND")):
        if not has_keys or name in ("migrate", "pfdebug", "restore-asking"):
            continue
        checked = 0
        for form in forms(name, arity):
            words = [f"{{a}}{index}" if word == "?" else word for index, word in enumerate(form)]
            keys = server("COMMAND", "GETKEYS", *words)
            if isinstance(keys, Error) or not keys or b"2" in keys:
                continue
            for index in (index for index, word in enumerate(form) if word == "?"):
                moved = words[:index] + ["{b}"] + words[index + 1 :]
                is_key = words[index].encode() in keys
                assert crosses_slots(client, moved) == is_key, moved
                checked += is_key
        assert checked, f"no form of {name} has keys"


def test_the_page_of_commands_is_current(lab: Lab) -> None:
    tables = lab.spawn(program("keyway"), "--list-commands").finish()
    page = (ROOT / "docs/commands.md").read_text()
    assert page.endswith(tables), "end docs/commands.md with the output of keyway --list-commands"
