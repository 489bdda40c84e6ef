"""Key placement, computed independently of the code under test."""

import binascii
import itertools

SLOT_COUNT = 16384


def key_slot(key: str | bytes) -> int:
    data = key.encode() if isinstance(key, str) else key
    tag, closed, _ = data.partition(b"{")[2].partition(b"}")
    return binascii.crc_hqx(tag if tag and closed else data, 0) % SLOT_COUNT


def even_ranges(shards: int) -> list[range]:
    """The slots of each shard in an even split."""
    edges = [int(index * SLOT_COUNT / shards + 0.5) for index in range(shards + 1)]
    return [range(first, end) for first, end in itertools.pairwise(edges)]


def keys_in(slots: int | range, count: int, prefix: str = "key") -> list[str]:
    """The first `count` keys named PREFIX:N that fall in `slots`."""
    wanted = range(slots, slots + 1) if isinstance(slots, int) else slots
    names = (f"{prefix}:{number}" for number in itertools.count())
    return list(itertools.islice((name for name in names if key_slot(name) in wanted), count))


def key_in(slots: int | range, prefix: str = "key") -> str:
    return keys_in(slots, 1, prefix)[0]
