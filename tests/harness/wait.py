"""Waiting on conditions."""

import time
from typing import Any, Callable

# Generous, since it only runs out when a test fails, and machines may be slow or loaded.
PATIENCE_SECONDS = 60.0


def wait_until(
    condition: Callable[[], object],
    what: str = "",
    timeout: float = PATIENCE_SECONDS,
    ignore: tuple[type[Exception], ...] = (),
) -> Any:
    """Returns the first true value of `condition`. An exception in `ignore` counts as false."""
    deadline = time.monotonic() + timeout
    pause = 0.002
    while True:
        last: object
        try:
            last = value = condition()
            if value:
                return value
        except ignore as error:
            last = error
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout} s for {what or condition}; last saw {last!r}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)
