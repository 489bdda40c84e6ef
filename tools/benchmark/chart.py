"""The headline rows as one SVG bar chart."""

from html import escape

from .report import NAMES, Report, Row, is_traffic, number
from .rig import CODIS, KEYWAY, PREDIXY, TWEMPROXY
from .traffic import CPU
from .workloads import HEADLINE

_COLOURS = {KEYWAY: "#0b6bcb", PREDIXY: "#e0a030", TWEMPROXY: "#9aa4b0", CODIS: "#5a9e6f"}
_WIDTH, _LEFT, _RIGHT, _TOP = 820, 290, 70, 76
_BAR, _GAP = 13, 12


def svg(report: Report) -> str:
    """Each row has its own scale, on which the cheapest contender fills the width."""
    shapes = [
        _text(16, 28, "Requests per second of proxy CPU time", 'font-size="17" font-weight="600"'),
        _text(16, 50, "Longer is better. Each row has its own scale.", 'fill="#57606a"'),
    ]
    for position, (name, colour) in enumerate(_COLOURS.items()):
        left = _WIDTH - 96 * (len(_COLOURS) - position)
        shapes += [_bar(left, 39, _BAR, colour), _text(left + 19, 50, NAMES[name])]
    top = _TOP
    for row in report["rows"]:
        if row["group"] == HEADLINE and is_traffic(row):
            top = _draw_row(row, top, shapes) + _GAP
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {top}" width="{_WIDTH}" '
        f'height="{top}" font-family="system-ui, sans-serif" font-size="13" fill="#1f2328">\n'
        '<rect width="100%" height="100%" fill="white"/>\n' + "\n".join(shapes) + "\n</svg>\n"
    )


def _draw_row(row: Row, top: int, shapes: list[str]) -> int:
    """Returns the row's bottom."""
    rates = {name: 1e6 / row["figures"][name][CPU] for name in _COLOURS if name in row["figures"]}
    middle = top + len(rates) * (_BAR + 1) // 2
    shapes.append(_text(_LEFT - 10, middle + 4, row["title"], 'text-anchor="end"'))
    for name, rate in rates.items():
        width = round(rate / max(rates.values()) * (_WIDTH - _LEFT - _RIGHT))
        shapes.append(_bar(_LEFT, top, width, _COLOURS[name]))
        shapes.append(
            _text(_LEFT + width + 6, top + 11, f"{number(rate / 1e3)}k", 'font-size="11"')
        )
        top += _BAR + 1
    return top


def _bar(left: int, top: int, width: int, colour: str) -> str:
    return f'<rect x="{left}" y="{top}" width="{width}" height="{_BAR}" rx="2" fill="{colour}"/>'


def _text(left: int, baseline: int, text: str, style: str = "") -> str:
    return f'<text x="{left}" y="{baseline}" {style}>{escape(text)}</text>'
