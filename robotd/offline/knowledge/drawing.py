"""A map as a picture, or as a table."""

import csv
import io
import textwrap
from collections.abc import Iterator
from html import escape

import numpy as np

from robotd.arrays import Floats
from robotd.console import printable
from robotd.offline.knowledge.maps import Map

MARK = "<!-- a robotd map -->\n"
_WIDTH, _LEFT, _PLOT_WIDTH, _PLOT_HEIGHT, _LINE = 720, 80, 520, 380, 17
_LETTERS = 100  # to a line
# From pale to dark. None is near white, which stands for no visit.
_COLOURS = np.array([(250, 220, 110), (60, 170, 150), (35, 45, 120)])
_TICKS, _BAR_STEPS = 5, 38


def as_csv(drawn: Map) -> str:
    """A row for each cell."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow([*("x_from", "x_to", "y_from", "y_to")[: 2 * len(drawn.signals)], "states", "prediction"])
    for (row, column), count in np.ndenumerate(drawn.counts):
        bounds = [
            end for edges, at in zip(drawn.edges, (column, row), strict=False) for end in edges[at : at + 2]
        ]
        writer.writerow([*bounds, count, drawn.values[row, column] if count else ""])
    return text.getvalue()


def as_html(drawn: Map) -> str:
    head = f'<!doctype html><meta charset="utf-8"><title>{_safe(drawn.demon)}</title>\n'
    return head + as_svg(drawn)


def as_svg(drawn: Map) -> str:
    title, question, method = (
        textwrap.wrap(text, _LETTERS) for text in (drawn.demon, drawn.question, drawn.method)
    )
    top = _LINE * (len(title) + len(question) + 1) + 8
    below = top + _PLOT_HEIGHT + 4 * _LINE
    height = below + _LINE * len(method)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {height}" width="{_WIDTH}" '
        'font-family="sans-serif" font-size="12"><rect width="100%" height="100%" fill="white"/>',
        *(_text(12, _LINE * (1 + n), line, 'font-weight="bold"') for n, line in enumerate(title)),
        *(_text(12, _LINE * (1 + n), line) for n, line in enumerate(question, len(title))),
        f'<g transform="translate({_LEFT} {top})">',
        *_plot(drawn),
        "</g>",
        *(_text(12, below + _LINE * n, line, 'fill="#555"') for n, line in enumerate(method)),
        "</svg>\n",
    ]
    return MARK + "\n".join(parts)


def _plot(drawn: Map) -> Iterator[str]:
    low, high = float(np.nanmin(drawn.values)), float(np.nanmax(drawn.values))
    if low == high:
        low, high = low - 0.5, high + 0.5
    is_flat = len(drawn.signals) == 1
    width, height = _PLOT_WIDTH / drawn.values.shape[1], _PLOT_HEIGHT / drawn.values.shape[0]
    for row, column in np.argwhere(drawn.counts).tolist():
        share = ((value := drawn.values[row, column]) - low) / (high - low)
        y = _PLOT_HEIGHT * (1 - share) - 2 if is_flat else _PLOT_HEIGHT - height * (row + 1)
        tip = f"<title>{value:.4g}, over {drawn.counts[row, column]:,} states</title>"
        yield _box(width * column, y, width, 4 if is_flat else height, 1 if is_flat else share, tip)
    yield f'<rect width="{_PLOT_WIDTH}" height="{_PLOT_HEIGHT}" fill="none" stroke="#888"/>'
    middle, answers = 'text-anchor="middle"', np.linspace(low, high, _BAR_STEPS + 1)
    for share, label in _ticks(drawn.edges[0]):
        yield _text(share * _PLOT_WIDTH, _PLOT_HEIGHT + _LINE, label, middle)
    yield _text(_PLOT_WIDTH / 2, _PLOT_HEIGHT + 2 * _LINE + 4, drawn.signals[0], middle)
    for share, label in _ticks(answers if is_flat else drawn.edges[1]):
        yield _text(-6, (1 - share) * _PLOT_HEIGHT + 4, label, 'text-anchor="end"')
    upright = f'{middle} transform="rotate(-90)"'
    yield _text(-_PLOT_HEIGHT / 2, 18 - _LEFT, "prediction" if is_flat else drawn.signals[1], upright)
    if not is_flat:
        step = _PLOT_HEIGHT / _BAR_STEPS
        for at in range(_BAR_STEPS):
            yield _box(_PLOT_WIDTH + 20, _PLOT_HEIGHT - step * (at + 1), 16, step, at / (_BAR_STEPS - 1))
        for share, label in _ticks(answers):
            yield _text(_PLOT_WIDTH + 42, (1 - share) * _PLOT_HEIGHT + 4, label)
        yield _text(-_PLOT_HEIGHT / 2, _PLOT_WIDTH + 110, "prediction", upright)


def _ticks(edges: Floats) -> list[tuple[float, str]]:
    """Each with its share of the axis, and with enough digits to tell them apart."""
    low, high = float(edges[0]), float(edges[-1])
    values = (edges[1:] + edges[:-1]) / 2 if len(edges) <= 2 * _TICKS else np.linspace(low, high, _TICKS)
    largest = max(abs(low), abs(high))
    digits = 3 + max(0, int(np.log10(largest / (high - low)))) if high > low else 3
    return [((value - low) / (high - low or 1), f"{float(f'{value:.{digits}g}'):.10g}") for value in values]


def _box(x: float, y: float, width: float, height: float, share: float, inside: str = "") -> str:
    stops = np.linspace(0, 1, len(_COLOURS))
    colour = "".join(f"{round(np.interp(share, stops, channel)):02x}" for channel in _COLOURS.T)
    place = f'x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}"'
    return f'<rect {place} fill="#{colour}" shape-rendering="crispEdges">{inside}</rect>'


def _text(x: float, y: float, text: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {style}>{_safe(text)}</text>'


def _safe(text: str) -> str:
    return escape(printable(text))
