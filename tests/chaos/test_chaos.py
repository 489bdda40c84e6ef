"""Checked traffic while slots move and everything fails in turn.

KEYWAY_CHAOS_SECONDS sets the length of each backend's run, and KEYWAY_CHAOS_SEED its faults.
With pytest's -s it tells what it does.
"""

import os
import statistics
import time

import pytest
from havoc import ClusterHavoc, Havoc, PlainHavoc

from harness import Lab, wait_until

SECONDS = float(os.environ.get("KEYWAY_CHAOS_SECONDS", 20))
SEED = int(os.environ.get("KEYWAY_CHAOS_SEED", 1))
MB = 1 << 20


def run_faults(havoc: Havoc) -> list[int]:
    """Does each at least once. Returns the first proxy's memory after each."""
    memory = []
    started = time.monotonic()
    while time.monotonic() - started < SECONDS:
        faults = havoc.faults()
        havoc.chance.shuffle(faults)
        for fault in faults:
            print(f"{time.monotonic() - started:6.1f} s  {fault.__name__}", flush=True)
            havoc.keep_slots_moving()
            time.sleep(havoc.chance.uniform(0, 0.3))
            fault()
            havoc.traffic.advance(20)
            memory.append(havoc.proxies[0].memory())
    return memory


@pytest.mark.timeout(SECONDS + 600)
@pytest.mark.parametrize("kind", [PlainHavoc, ClusterHavoc], ids=["plain", "cluster"])
def test_nothing_is_lost_doubled_or_stuck(lab: Lab, kind: type[Havoc]) -> None:
    print(f"\nseed {SEED}")
    havoc = kind(lab, SEED)
    listener = havoc.proxies[0].client()
    listener.ok("SUBSCRIBE", "news")
    with havoc.traffic as traffic:
        memory = run_faults(havoc)
        havoc.finish_moving()
    wait_until(lambda: lab.ctl(*havoc.ctl, "check", status=None).returncode == 0, "a clean check")

    def hears() -> bool:
        """A subscriber is closed if it may have missed messages, and then subscribes again."""
        nonlocal listener
        try:
            havoc.proxies[1]("PUBLISH", "news", "x")
            return listener.has_input(within=1) and listener.read() == [b"message", b"news", b"x"]
        except ConnectionError:
            listener = havoc.proxies[0].client()
            listener.ok("SUBSCRIBE", "news")
            return False

    wait_until(hears, "a message")

    third = len(memory) // 3
    early, late = statistics.median(memory[:third]), statistics.median(memory[-third:])
    print(
        f"{len(memory)} faults, {havoc.failovers_done} failovers, {havoc.moves_done} moves, "
        f"{traffic.steps} checked steps, {traffic.errors.total()} errors; "
        f"memory from {early / MB:.1f} to {late / MB:.1f} MB"
    )
    assert late < early * 1.25 + 2 * MB
