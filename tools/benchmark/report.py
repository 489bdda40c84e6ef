"""Results as Markdown."""

import itertools
from typing import Iterable, Iterator, TypedDict

from .model import Figures
from .rig import CODIS, KEYWAY, PEERS, PREDIXY, REDIS, TWEMPROXY
from .traffic import CPU, P50, P99, THROUGHPUT

NAMES = {
    KEYWAY: "Keyway",
    TWEMPROXY: "twemproxy",
    PREDIXY: "Predixy",
    CODIS: "Codis",
    REDIS: "One Redis",
}


class Row(TypedDict):
    name: str
    group: str
    title: str
    tenfold_of: str | None
    figures: dict[str, Figures]
    failures: dict[str, str]


class Report(TypedDict):
    command: str
    machine: str
    rows: list[Row]


def markdown(report: Report) -> str:
    rows = report["rows"]
    sections = [
        f"`{report['command']}` on {report['machine']}.\n",
        _table("Summary", map(_summary, filter(is_traffic, rows))),
        _table("CPU time at ten times the size", _linearity(rows)),
    ]
    for group, members in itertools.groupby(rows, lambda row: row["group"]):
        sections.append(_table(group.capitalize(), (line for r in members for line in _details(r))))
    return "\n".join(filter(None, sections))


def is_traffic(row: Row) -> bool:
    return any(CPU in figures for figures in row["figures"].values())


def number(value: float) -> str:
    """At least three significant digits."""
    return f"{value:,.0f}" if abs(value) >= 99.95 or value == 0 else f"{value:#.3g}"


def _summary(row: Row) -> dict[str, str]:
    """Sets each of Keyway's figures against the best that any peer reached, or else Redis's."""
    figures = row["figures"]
    line = {"Work": row["title"]}
    for name, label in NAMES.items():
        cell = number(figures[name][CPU]) if name in figures else "–"
        line[f"{label} CPU µs"] = "failed" if name in row["failures"] else cell
    rivals = [figures[name] for name in PEERS if name in figures]
    stand_in = "" if rivals else " (Redis)"
    rivals = rivals or ([figures[REDIS]] if REDIS in figures else [])
    if rivals and KEYWAY in figures:
        ours = figures[KEYWAY]
        ratio = min(rival[CPU] for rival in rivals) / ours[CPU]
        line["Requests per CPU second, to the best rival's"] = f"{ratio:.2f}x{stand_in}"
        for key in (THROUGHPUT, P50, P99):
            values = [rival[key] for rival in rivals]
            best = max(values) if key == THROUGHPUT else min(values)
            line[f"{key}, Keyway / best rival"] = f"{number(ours[key])} / {number(best)}"
    return line


def _linearity(rows: list[Row]) -> Iterator[dict[str, str]]:
    by_name = {row["name"]: row for row in rows}
    for row in rows:
        if small := by_name.get(row["tenfold_of"] or ""):
            yield {"From": small["title"], "To": row["title"]} | {
                NAMES[name]: f"{figures[CPU] / small['figures'][name][CPU]:.1f}x"
                for name, figures in row["figures"].items()
                if name in small["figures"]
            }


def _details(row: Row) -> Iterator[dict[str, str]]:
    for name, figures in row["figures"].items():
        cells = {key: number(value) for key, value in figures.items()}
        yield {"Work": row["title"], "Contender": NAMES.get(name, name)} | cells
    for name, failure in row["failures"].items():
        reason = " ".join(failure.replace("|", "/").split())[:100]
        yield {"Work": row["title"], "Contender": NAMES.get(name, name), "Failed": reason}


def _table(heading: str, lines: Iterable[dict[str, str]]) -> str:
    body = list(lines)
    columns = list(dict.fromkeys(column for line in body for column in line))
    cells = [columns, ["---"] * len(columns), *([b.get(c, "–") for c in columns] for b in body)]
    text = "".join(f"| {' | '.join(line)} |\n" for line in cells)
    return f"## {heading}\n\n{text}" if body else ""
