"""What every benchmark takes and gives."""

import statistics
import subprocess
import sys
from dataclasses import dataclass, field
from typing import Callable, Mapping

# By column heading, such as {"keys/s": 80000}.
Figures = dict[str, float]

# What a contender's wrong reply, lost connection or hang raises.
FAILURES = (AssertionError, OSError, subprocess.TimeoutExpired)


@dataclass(frozen=True)
class Options:
    # None leaves the choice to each row.
    contenders: list[str] | None
    runs: int | None
    seconds: float
    # Multiplies the keys and elements that the reshard rows move.
    scale: float = 1

    def wants(self, contender: str) -> bool:
        return self.contenders is None or contender in self.contenders


@dataclass
class Result:
    """Both by contender. One that failed has no figures."""

    figures: dict[str, Figures] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Benchmark:
    name: str
    # Rows of one group share a table.
    group: str
    title: str
    run: Callable[[Options], Result]
    # The row of which this one does ten times as much in each request.
    tenfold_of: str | None = None


def interleave(measures: Mapping[str, Callable[[], Figures]], runs: int) -> Result:
    """Medians of runs taken in turns, so that a change in the machine's speed hits all alike."""
    result = Result()
    samples: dict[str, list[Figures]] = {name: [] for name in measures}
    for _ in range(runs):
        for name in list(samples):
            try:
                samples[name].append(measures[name]())
            except FAILURES as failure:
                print(f"{name} failed: {failure}", file=sys.stderr)
                result.failures[name] = str(failure)
                del samples[name]
    for name, taken in samples.items():
        result.figures[name] = {key: statistics.median(s[key] for s in taken) for key in taken[0]}
    return result
