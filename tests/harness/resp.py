"""RESP2 and RESP3 as Python values.

Simple strings are `str`, bulk and verbatim strings `bytes`, errors `Error`, nulls `None`, arrays
`list`, maps `dict`, sets `set` and pushes `Push`.
"""

from typing import IO, Any, Sequence

# Anything but bytes is sent as its str().
Argument = object
Command = Sequence[Argument]
Reply = Any


class Error(str):
    """An error reply."""

    @property
    def code(self) -> str:
        return self.partition(" ")[0]

    def __repr__(self) -> str:
        return f"Error({super().__repr__()})"


class Push(list[Reply]):
    """A RESP3 push."""


def encode(*arguments: Argument) -> bytes:
    words = [word if isinstance(word, bytes) else str(word).encode() for word in arguments]
    return b"*%d\r\n" % len(words) + b"".join(b"$%d\r\n%b\r\n" % (len(w), w) for w in words)


def decode(stream: IO[bytes], raw: bytearray | None = None) -> Reply:
    """Reads one value, and appends its bytes to `raw`."""
    line = stream.readline()
    if not line.endswith(b"\r\n"):
        raise ConnectionError(f"connection closed, after {line!r}")
    if raw is not None:
        raw += line
    kind, text = line[:1], line[1:-2]
    if kind == b"_" or (kind in b"$*" and text == b"-1"):
        return None
    if kind in b"$=!":
        body = _read_bulk(stream, int(text), raw)
        return Error(_text(body)) if kind == b"!" else body[4:] if kind == b"=" else body
    if kind in b"*~>":
        items = [decode(stream, raw) for _ in range(int(text))]
        if kind == b"~" and not any(isinstance(item, (list, dict, set)) for item in items):
            return set(items)
        return Push(items) if kind == b">" else items
    if kind in b"%|":
        pairs = {decode(stream, raw): decode(stream, raw) for _ in range(int(text))}
        return pairs if kind == b"%" else decode(stream, raw)
    return _scalar(kind, text)


def _read_bulk(stream: IO[bytes], length: int, raw: bytearray | None) -> bytes:
    body, end = stream.read(length), stream.read(2)
    if len(end) < 2:
        raise ConnectionError("connection closed inside a bulk string")
    assert end == b"\r\n", f"a bulk string ends with {end!r}"
    if raw is not None:
        raw += body + end
    return body


def _scalar(kind: bytes, text: bytes) -> Reply:
    match kind:
        case b"+":
            return _text(text)
        case b"-":
            return Error(_text(text))
        case b":" | b"(":
            return int(text)
        case b",":
            return float(text)
        case b"#":
            return text == b"t"
    raise AssertionError(f"not RESP: {kind + text!r}")


def _text(data: bytes) -> str:
    return data.decode(errors="backslashreplace")
