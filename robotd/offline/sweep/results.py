"""A sweep's results: the ranking, its table and plot, and the folder that holds them."""

import json
import math
import os
import re
import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from html import escape
from pathlib import Path

from robotd.config.loader import ConfigFile
from robotd.config.yaml_reader import KeyPath
from robotd.console import printable
from robotd.errors import InputError, Location
from robotd.offline.replay.export import as_text
from robotd.offline.sweep.grid import GridAxis, Setting, edited
from robotd.offline.sweep.job import JobResult
from robotd.protocol.profile import packaged_name
from robotd.sim.mechanics.world import packaged_worlds
from robotd.store.files import has_receipt, receipt_of, write_receipt, written_aside

# Beyond these, a demon is simply right or simply wrong, and does not outvote the others.
LEAST_ERROR, MOST_ERROR = 1e-4, 1e4


@dataclass
class RankedSetting:
    """An error is a mean squared error over the return's variance: 1 is as good as the best constant."""

    setting: Setting
    group: int  # from 1; the settings of a group ask the same questions
    results: Sequence[JobResult]  # by source
    rank: int | None = None  # within the group
    error: float | None = None
    by_source: dict[int, float] = field(default_factory=dict)
    by_demon: dict[str, float] = field(default_factory=dict)

    @property
    def failure(self) -> str:
        return next((result.failure for result in self.results if result.failure), "")


def ranked(rows: Sequence[RankedSetting]) -> list[RankedSetting]:
    """Fills in the errors and ranks, and sorts by group and rank. Ties keep the order of the grid."""
    for group in {row.group for row in rows}:
        _rank([row for row in rows if row.group == group])
    return sorted(rows, key=lambda row: (row.group, row.rank or math.inf))


def has_no_effect(axis: int, rows: Sequence[RankedSetting]) -> bool:
    """True if ranked settings differ in this axis alone, and all that do have the same error."""
    errors: dict[tuple[str, ...], list[float]] = {}
    for row in rows:
        if row.error:
            values = row.setting.values
            errors.setdefault(values[:axis] + values[axis + 1 :], []).append(row.error)
    compared = [each for each in errors.values() if len(each) > 1]
    return bool(compared) and all(len(set(each)) == 1 for each in compared)


def _rank(rows: Sequence[RankedSetting]) -> None:
    # Every setting is judged on the same sources and demons, or failing a hard one would pay.
    sources = [s for s in range(len(rows[0].results)) if not all(row.results[s].failure for row in rows)]
    rows = [row for row in rows if not any(row.results[source].failure for source in sources)]
    if not rows:
        return
    judged = [
        (source, demon)
        for source in sources
        for demon in rows[0].results[source].scores
        if all(row.results[source].scores.get(demon, (0, 0))[1] > 0 for row in rows)
    ]
    if not judged:
        return
    for row in rows:
        by_source: dict[int, list[float]] = {}
        by_demon: dict[str, list[float]] = {}
        for source, demon in judged:
            mse, variance = row.results[source].scores[demon]
            error = min(max(mse / variance, LEAST_ERROR), MOST_ERROR) if math.isfinite(mse) else MOST_ERROR
            by_source.setdefault(source, []).append(error)
            by_demon.setdefault(demon, []).append(error)
        # In a geometric mean, halving any demon's error counts the same, whatever its units and difficulty.
        row.by_source = {source: statistics.geometric_mean(errors) for source, errors in by_source.items()}
        row.by_demon = {demon: statistics.geometric_mean(errors) for demon, errors in by_demon.items()}
        row.error = statistics.geometric_mean(row.by_demon.values())
    for rank, row in enumerate(sorted(rows, key=lambda row: row.error or 0), 1):
        row.rank = rank


_WIDTH, _PANEL_HEIGHT, _HEAD = 720, 280, 64
_LEFT, _RIGHT, _PLOT_TOP, _PLOT_HEIGHT = 64, 696, 16, 200
_LETTER_WIDTH = 7
_COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")


def plot(axes: Sequence[GridAxis], rows: Sequence[RankedSetting]) -> str:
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


def _panel(number: int, axis: GridAxis, rows: Sequence[RankedSetting]) -> Iterator[str]:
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


_BEST = re.compile(r"best(-\d+)?\.yaml")
_RESULT = re.compile(rf"results\.csv|plot\.svg|{_BEST.pattern}")


class SweepFolder:
    def __init__(self, path: Path, config: Path) -> None:
        self.path, self._jobs = path, path / "jobs"
        self.table = path / "results.csv"
        cause = None
        try:
            if path == Path("-"):
                cause = "a sweep writes a folder, which cannot go to standard output"
            elif path.is_dir() and not self._jobs.is_dir() and any(path.iterdir()):
                cause = "this folder holds other files than a sweep's"
            elif config.resolve().parent == path.resolve() and _BEST.fullmatch(config.resolve().name):
                cause = f"the results would replace {config.name}, which is this sweep's config"
            elif foreign := self._foreign():
                cause = f"the results would replace {foreign.name}, which is not as a sweep wrote it"
            else:
                self._jobs.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            cause = f"cannot make this folder: {error.strerror}"
        if cause:
            raise InputError(cause, "Name another with -o.", Location(str(path)))

    def recall(self, key: str) -> JobResult | None:
        try:
            scores = json.loads((self._jobs / f"{key}.json").read_bytes())
            return JobResult({name: (float(mse), float(variance)) for name, mse, variance in scores})
        except (OSError, ValueError, TypeError):
            return None

    def remember(self, key: str, result: JobResult) -> None:
        scores = [(name, *score) for name, score in result.scores.items()]
        _write(self._jobs / f"{key}.json", json.dumps(scores))

    def best(self, group: int) -> Path:
        return self.path / ("best.yaml" if group == 1 else f"best-{group}.yaml")

    def write_results(
        self, axes: Sequence[GridAxis], sources: Sequence[str], rows: Sequence[RankedSetting]
    ) -> None:
        if foreign := self._foreign():
            cause = "this was changed during the sweep, and the results would replace it"
            raise InputError(cause, "Move it away, and run the same command again.", Location(str(foreign)))
        texts = {self.table: _table(axes, sources, rows), self.path / "plot.svg": plot(axes, rows)}
        for row in rows:
            if row.rank == 1:
                texts[self.best(row.group)] = _moved(row.setting.config, self.path).text
        for path, text in texts.items():
            _write(path, text)
            write_receipt(path)
        for path in self._results():
            if path not in texts:  # It won an earlier grid.
                path.unlink()
                receipt_of(path).unlink()

    def _results(self) -> list[Path]:
        return sorted(path for path in self.path.glob("*") if _RESULT.fullmatch(path.name))

    def _foreign(self) -> Path | None:
        return next((path for path in self._results() if not has_receipt(path)), None)


def _write(path: Path, text: str) -> None:
    with written_aside(path) as file:
        file.write(text.encode(errors="replace"))


def _table(axes: Sequence[GridAxis], sources: Sequence[str], rows: Sequence[RankedSetting]) -> str:
    demons = list(dict.fromkeys(demon for row in rows for demon in row.by_demon))
    header = ["group", "rank", *(axis.key for axis in axes), "error"]
    header += [*(f"on {source}" for source in sources), *(f"of {demon}" for demon in demons), "failure"]
    lines = [header]
    for row in rows:
        errors = [row.error, *map(row.by_source.get, range(len(sources))), *map(row.by_demon.get, demons)]
        figures = ["" if error is None else f"{error:.6g}" for error in errors]
        lines.append([str(row.group), str(row.rank or ""), *row.setting.values, *figures, row.failure])
    return "".join(",".join(map(_cell, line)) + "\n" for line in lines)


def _cell(text: str) -> str:
    return text if re.fullmatch(r"-[\d.]+", text) else as_text(text)


def _moved(config: ConfigFile, folder: Path) -> ConfigFile:
    """With the files that it names as seen from `folder`."""
    named: dict[KeyPath, str] = {}
    if config.value.sim.world.lower() not in packaged_worlds():
        named["sim", "world"] = config.value.sim.world
    if not packaged_name(config.value.robot.model):
        named["robot", "model"] = config.value.robot.model
    files = {
        key: (Path(config.file).parent / Path(name).expanduser()).resolve() for key, name in named.items()
    }
    return edited(config, {key: os.path.relpath(file, folder.resolve()) for key, file in files.items()})
