"""`robotd scores`: what each demon knows, from the running daemon or from a checkpoint."""

import json
import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from robotd.cli.options import StateDir
from robotd.config.loader import load_config
from robotd.console import printable
from robotd.errors import InputError, Location
from robotd.status_text import count, knowledge, share_explained

if TYPE_CHECKING:
    from robotd.web.dashboard.scores import HordeScores

_MOST_ROWS = 200
_WHY_UNTESTED = (
    "Untested: the robot has seen too few of its answers, or they never varied, or the behavior "
    "seldom keeps to its policy for that long."
)


def scores_command(
    config: Annotated[
        Path | None, typer.Argument(help="A YAML config; the one that ran last if unset.")
    ] = None,
    state_dir: StateDir = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a line for every demon.")] = False,
    checkpoint: Annotated[
        Path | None, typer.Option(metavar="FILE.npz", help="Its scores, in place of the latest.")
    ] = None,
) -> None:
    """Say how much each demon explains, beside the present reading and the running mean."""
    if config and (config.is_dir() or config.suffix == ".npz"):
        flag = "--state-dir" if config.is_dir() else "--checkpoint"
        raise InputError("this is not a config", f"Put {flag} before it.", Location(str(config)))
    if config and checkpoint:
        raise InputError("a checkpoint holds its own config", "Leave out the config, or --checkpoint.")
    document = load_config(config) if config else None  # A typo is told before numba has loaded.

    from robotd.web.dashboard.scores import read_checkpoint_scores, read_scores

    scores = read_checkpoint_scores(checkpoint) if checkpoint else read_scores(document, state_dir)
    if as_json:
        for demon in range(scores.catalog.count):
            print(json.dumps(scores.fields(demon)))
    else:
        print("\n".join(map(printable, _lines(scores))))


def _lines(scores: "HordeScores") -> list[str]:
    """Best first, and the untested last. Of a large horde, the best and the worst."""
    tested, untested = scores.ranking()
    shown = tested if len(tested) <= _MOST_ROWS else tested[: _MOST_ROWS // 2] + tested[-_MOST_ROWS // 2 :]
    rows = [["explained", "reading", "mean", "span_s", "demon", "question"]]
    for demon in [*shown, *untested[: _MOST_ROWS - len(shown)]]:
        *shares, span_s = scores.figures[:, demon].tolist()
        cells = ["untested", "", ""] if math.isnan(shares[0]) else [*map(share_explained, shares)]
        rows.append([*cells, f"{span_s:.0f}", scores.catalog.name(demon), scores.question(demon)])
    *widths, name_width, _ = (max(map(len, cells)) for cells in zip(*rows, strict=True))
    lines = [f"{count(scores.catalog.count, 'demon')} in {scores.source}; {knowledge(scores.summary())}.", ""]
    for *cells, name, question in rows:
        lines.append("  ".join([*map(str.rjust, cells, widths), name.ljust(name_width), question]))
    if left_out := scores.catalog.count - len(rows) + 1:
        lines.append(f"{left_out:,} more are middling or untested. --json lists them all.")
    return [*lines, "", _WHY_UNTESTED] if untested else lines
