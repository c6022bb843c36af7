"""What `robotd evaluate` prints."""

import json
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Table

from robotd.headlines import brief_number, count
from robotd.logs import plain, printable
from robotd.offline.evaluation_run import Evaluation
from robotd.scoring.trials import ACTUAL, PREDICTED, valid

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
    for name, verdict in evaluation.verdicts.items():
        outcomes = valid(verdict.own)
        pairs = {"predictions": outcomes[:, PREDICTED], "returns": outcomes[:, ACTUAL]}
        print(json.dumps(plain({"demon": name, **verdict.figures(), **pairs})))


def print_tables(evaluation: Evaluation) -> None:
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 200
    figures = {name: verdict.figures() for name, verdict in evaluation.verdicts.items()}
    console.print(printable(f"Weights: {evaluation.learned}"), soft_wrap=True)
    for title, columns in (
        ("Predicted against actual", _ACCURACY),
        ("Its policy against a random one", _SKILL),
    ):
        rows = ([name, *(_cell(key, known.get(key)) for key in columns)] for name, known in figures.items())
        console.print("", _table([title, *columns.values()], rows))
    rows = (
        [name, *(" → ".join(map(brief_number, pair)) for pair in verdict.calibration(len(GROUPS)))]
        for name, verdict in evaluation.verdicts.items()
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
