"""`robotd evaluate`: finds the demons and their weights, tests them, and prints how they did."""

import contextlib
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from rich.console import Console
from rich.table import Table

from robotd.compiler.blueprint import Blueprint
from robotd.compiler.build import build_for_robot
from robotd.compiler.catalog import spread
from robotd.config.loader import ConfigFile
from robotd.console import plain, printable
from robotd.errors import InputError, Location, suggest
from robotd.offline.evaluate.rollouts import Outcomes, evaluate, resume_if_paused
from robotd.offline.progress import progress_bar
from robotd.offline.simulate import Simulation
from robotd.persistence.checkpoints import start_from
from robotd.persistence.description import wanted_by
from robotd.scoring.tap import demons_named
from robotd.scoring.trials import ACTUAL, PREDICTED, valid
from robotd.status_text import brief_number, count
from robotd.store.checkpoint.file import CheckpointFile
from robotd.store.checkpoint.folder import CheckpointStore, match_files
from robotd.store.checkpoint.matching import FRESH
from robotd.store.state_dir import own_state_dir

MOST_OF_A_FAMILY = 32
_PROGRESS_EVERY_TICKS = 5000


class EvaluateOptions(NamedTuple):
    config: ConfigFile
    names: Sequence[str]
    learn_s: float | None
    checkpoint: Path | None
    state_dir: Path | None
    starts: int
    longest_s: float
    seed: int


class Evaluation(NamedTuple):
    by_demon: dict[str, Outcomes]
    learned: str  # where the weights came from, in words
    resets: int


def run_evaluation(request: EvaluateOptions) -> Evaluation:
    blueprint = build_for_robot(request.config)
    demons = _chosen(blueprint, request.names)
    files = [] if request.learn_s else _saved(request, blueprint, demons)
    simulation = Simulation(blueprint, request.seed)
    agent = simulation.core.agent
    with contextlib.closing(agent.horde):
        if request.learn_s:
            _learn(simulation, request.learn_s)
            learned = f"{request.learn_s:g} s of learning"
        else:
            start_from(agent, files)
            learned = str(request.checkpoint or files[0].path.parent)
        with progress_bar("Evaluating") as show_progress:
            by_demon = evaluate(
                simulation,
                demons,
                starts=request.starts,
                longest_s=request.longest_s,
                show_progress=show_progress,
            )
    return Evaluation(by_demon, learned, agent.health.resets)


def _chosen(blueprint: Blueprint, names: Sequence[str]) -> list[int]:
    demons: list[int] = [] if names else blueprint.watched.tolist()
    for name in names:
        if not (named := demons_named(blueprint, name)):
            raise InputError(f"no demon is named '{name}'", suggest(name, blueprint.catalog.some_names()))
        demons += spread(named, MOST_OF_A_FAMILY)
    if not demons:
        next_step = "Name one with --demon." if blueprint.n_demons else "Declare one."
        raise blueprint.config.error(("demons",), "there is no demon to evaluate", next_step)
    return list(dict.fromkeys(demons))


def _saved(request: EvaluateOptions, blueprint: Blueprint, demons: Sequence[int]) -> list[CheckpointFile]:
    """A demon that has learned nothing would be judged wrong, when it was only not found."""
    if request.checkpoint:
        source, files = request.checkpoint, [CheckpointFile(request.checkpoint)]
    else:
        source, config = own_state_dir(request.state_dir), blueprint.config.value.checkpoints
        files = CheckpointStore(source, "emulator", config, read_only=True).sources()
    found = match_files(files, wanted_by(blueprint))
    for demon in demons:
        if found.source[blueprint.slot_of[demon]] == FRESH:
            cause = f"no saved weights answer the question of '{blueprint.catalog.name(demon)}'"
            next_step = "Add --seconds 1800, or first run this config with `robotd run --sim --fast`."
            raise InputError(cause, next_step, Location(str(source)))
    return files


def _learn(simulation: Simulation, seconds: float) -> None:
    ticks = round(seconds * 1e9 / simulation.period_ns)
    with progress_bar("Learning") as show_progress:
        for tick in range(ticks):
            simulation.step(resume_if_paused(simulation))
            if tick % _PROGRESS_EVERY_TICKS == 0:
                simulation.core.events.clear()
                show_progress(tick / ticks)


GROUPS = ("Lowest", "Low", "High", "Highest")
# The share of a question that rollouts left open, above which its actual value is marked as too small.
UNFINISHED_SHARE = 0.02
_SHARES = ("explained", "success", "random_success")
_ACCURACY = {
    "trials": "Trials",
    "predicted": "Predicted",
    "actual": "Actual",
    "error": "Error",
    "explained": "Explained",
}
_SKILL = {
    "actual": "Actual",
    "random_actual": "At random",
    "success": "Success",
    "random_success": "At random",
}


def print_json(evaluation: Evaluation) -> None:
    for name, tested in evaluation.by_demon.items():
        outcomes = valid(tested.own)
        pairs = {"predictions": outcomes[:, PREDICTED], "returns": outcomes[:, ACTUAL]}
        print(json.dumps(plain({"demon": name, **tested.figures(), **pairs})))


def print_tables(evaluation: Evaluation) -> None:
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 200
    figures = {name: tested.figures() for name, tested in evaluation.by_demon.items()}
    console.print(printable(f"Weights: {evaluation.learned}"), soft_wrap=True)
    for title, columns in (
        ("Predicted against actual", _ACCURACY),
        ("Its policy against a random one", _SKILL),
    ):
        rows = ([name, *(_cell(key, known.get(key)) for key in columns)] for name, known in figures.items())
        console.print("", _table([title, *columns.values()], rows))
    rows = (
        [name, *(" → ".join(map(brief_number, pair)) for pair in tested.calibration(len(GROUPS)))]
        for name, tested in evaluation.by_demon.items()
    )
    console.print("", _table(["By quarter: predicted → actual", *GROUPS], rows))
    for name, known in figures.items():
        if (share := known.get("unfinished", 0)) > UNFINISHED_SHARE:
            note = f"{share:.0%} of the question of '{name}' was still open when its rollouts were cut short"
            console.print(printable(f"Warning: {note}. Raise --longest, or its beta."), soft_wrap=True)
        if not known["trials"]:
            note = f"'{name}' was never tested: in every state it had ended, had no interest or had no value"
            console.print(printable(f"Warning: {note}."), soft_wrap=True)
    if evaluation.resets:
        console.print(f"Warning: learning diverged, and took {count(evaluation.resets, 'reset')}.")


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    table = Table(box=None, pad_edge=False)
    for number, heading in enumerate(headings):
        table.add_column(heading, overflow="fold", justify="right" if number else "left")
    for row in rows:
        table.add_row(*map(printable, row))
    return table


def _cell(key: str, value: float | None) -> str:
    if value is None:
        return "-"
    if key == "explained" and value <= 0:
        return "none"
    return f"{value:.0%}" if key in _SHARES else brief_number(value)
