"""A sweep's folder: the outcome of each finished job, the table, the plot and the best configs."""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path

from robotd.config.loader import ConfigFile
from robotd.config.yaml_values import KeyPath
from robotd.errors import InputError, Location
from robotd.offline.export import as_text
from robotd.offline.sweep.edit import edited
from robotd.offline.sweep.grid import Axis
from robotd.offline.sweep.job import Outcome
from robotd.offline.sweep.plot import plot
from robotd.offline.sweep.ranking import Row
from robotd.protocol.profile import MODELS
from robotd.sim.world import packaged_worlds
from robotd.store.files import written_aside
from robotd.store.receipts import has_receipt, receipt_of, write_receipt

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

    def recall(self, key: str) -> Outcome | None:
        try:
            scores = json.loads((self._jobs / f"{key}.json").read_bytes())
            return Outcome({name: (float(mse), float(variance)) for name, mse, variance in scores})
        except (OSError, ValueError, TypeError):
            return None

    def remember(self, key: str, outcome: Outcome) -> None:
        scores = [(name, *score) for name, score in outcome.scores.items()]
        _write(self._jobs / f"{key}.json", json.dumps(scores))

    def best(self, group: int) -> Path:
        return self.path / ("best.yaml" if group == 1 else f"best-{group}.yaml")

    def write_results(self, axes: Sequence[Axis], sources: Sequence[str], rows: Sequence[Row]) -> None:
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


def _table(axes: Sequence[Axis], sources: Sequence[str], rows: Sequence[Row]) -> str:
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
    if config.value.robot.model.lower() not in MODELS:
        named["robot", "model"] = config.value.robot.model
    files = {
        key: (Path(config.file).parent / Path(name).expanduser()).resolve() for key, name in named.items()
    }
    return edited(config, {key: os.path.relpath(file, folder.resolve()) for key, file in files.items()})
