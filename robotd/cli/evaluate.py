"""`robotd evaluate`."""

from pathlib import Path
from typing import Annotated

import typer

from robotd.cli.options import Seed, StateDir
from robotd.config.loader import load_config
from robotd.errors import InputError

MOST_SECONDS = 1_000_000


def command(
    config: Annotated[
        Path | None, typer.Argument(help="A YAML config; the packaged default if unset.")
    ] = None,
    demon: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A demon or family. Repeatable; the watched ones if unset."),
    ] = None,
    seconds: Annotated[
        float | None,
        typer.Option(help="First learn afresh for this much robot time, and load no weights."),
    ] = None,
    checkpoint: Annotated[
        Path | None, typer.Option(metavar="FILE.npz", help="Its weights, in place of the state folder's.")
    ] = None,
    starts: Annotated[int, typer.Option(min=2, max=100_000, help="How many states to start from.")] = 200,
    longest: Annotated[float, typer.Option(metavar="SECONDS", help="Cut a rollout short after this.")] = 30,
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON line for each demon.")] = False,
    seed: Seed = 0,
    state_dir: StateDir = None,
) -> None:
    """Follow each demon's policy in the emulator, with learning frozen: predicted against actual."""
    for flag, given in (("--seconds", seconds), ("--longest", longest)):
        if given is not None and not 0.1 <= given <= MOST_SECONDS:
            raise InputError(f"{flag} must be from 0.1 to {MOST_SECONDS:,}", "Give it in seconds.")
    if seconds and checkpoint:
        raise InputError("--seconds and --checkpoint both say what has been learned", "Leave one out.")
    document = load_config(config)  # A typo is told before numba has loaded.

    from robotd.offline.evaluate.command import Request, print_json, print_tables, run_evaluation

    request = Request(document, demon or (), seconds, checkpoint, state_dir, starts, longest, seed)
    (print_json if as_json else print_tables)(run_evaluation(request))
