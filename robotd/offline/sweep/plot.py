"""A sweep's errors against each key that it varied, as SVG."""

import math
from collections.abc import Callable, Iterator, Sequence
from html import escape

from robotd.logs import printable
from robotd.offline.sweep.grid import Axis
from robotd.offline.sweep.ranking import Row

_WIDTH, _PANEL_HEIGHT, _HEAD = 720, 280, 64
_LEFT, _RIGHT, _PLOT_TOP, _PLOT_HEIGHT = 64, 696, 16, 200
_LETTER_WIDTH = 7
_COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")


def plot(axes: Sequence[Axis], rows: Sequence[Row]) -> str:
    rows = [row for row in rows if row.error]
    groups = sorted({row.group for row in rows})
    height = _HEAD + _PANEL_HEIGHT * len(axes)
    caption = "A dot for each setting, and a line through the best at each value."
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {height}" width="{_WIDTH}"'
        ' font-family="sans-serif" font-size="12" fill="#222">',
        f'<rect width="{_WIDTH}" height="{height}" fill="white"/>',
        _text(16, 24, "Error against true returns (1 is as good as a constant)", 'font-size="16"'),
        _text(16, 44, caption),
    ]
    for at, group in enumerate(groups[: len(_COLORS)] if len(groups) > 1 else ()):
        parts.append(
            _text(500 + at % 3 * 66, 24 + at // 3 * 20, f"● group {group}", f'fill="{_color(group)}"')
        )
    for number, axis in enumerate(axes if rows else ()):
        parts += [
            f'<g transform="translate(0 {_HEAD + number * _PANEL_HEIGHT})">',
            *_panel(number, axis, rows),
            "</g>",
        ]
    return "\n".join([*parts, "</svg>\n"])


def _panel(number: int, axis: Axis, rows: Sequence[Row]) -> Iterator[str]:
    y_of, levels = _log_scale([row.error or 0 for row in rows])
    for level in levels:
        yield f'<path d="M{_LEFT} {y_of(level):.1f}H{_RIGHT}" stroke="#ddd"/>'
        yield _text(_LEFT - 8, y_of(level) + 4, f"{level:.3g}", 'text-anchor="end"')
    step, bottom = (_RIGHT - _LEFT) / len(axis.values), _PLOT_TOP + _PLOT_HEIGHT
    x_of = {value: _LEFT + step * (place + 0.5) for place, value in enumerate(axis.values)}
    every = math.ceil(6 * _LETTER_WIDTH / step)
    letters = int(every * step / _LETTER_WIDTH)
    for value in axis.values[::every]:
        label = value if len(value) <= letters else f"{value[: letters - 1]}…"
        yield _text(x_of[value], bottom + 20, label, 'text-anchor="middle"')
    yield _text((_LEFT + _RIGHT) / 2, bottom + 42, axis.key, 'text-anchor="middle" font-weight="bold"')
    for group in sorted({row.group for row in rows}):
        dots = sorted(
            (x_of[row.setting.values[number]], y_of(row.error or 0)) for row in rows if row.group == group
        )
        for x, y in dots:
            yield f'<circle cx="{x:.1f}" cy="{y:.1f}" r="3.5" fill="{_color(group)}" fill-opacity="0.55"/>'
        points = " ".join(f"{x:.1f},{y:.1f}" for x, y in dict(dots).items())  # The last at each x is lowest.
        yield f'<polyline points="{points}" fill="none" stroke="{_color(group)}" stroke-width="2"/>'


def _log_scale(errors: Sequence[float]) -> tuple[Callable[[float], float], list[float]]:
    low, high = math.log(min(errors)) - 0.05, math.log(max(errors)) + 0.05
    levels = [
        float(f"{math.exp(low + (high - low) * at / 4):.{2 if high - low > 1 else 3}g}") for at in range(5)
    ]
    return lambda error: _PLOT_TOP + _PLOT_HEIGHT * (high - math.log(error)) / (high - low), levels


def _color(group: int) -> str:
    return _COLORS[(group - 1) % len(_COLORS)]


def _text(x: float, y: float, text: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {style}>{escape(printable(text))}</text>'
