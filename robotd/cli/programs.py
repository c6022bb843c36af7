"""`robotd set` and `robotd watch`. They load no numerical code, so that they start fast."""

import json
import math
import sys
from collections.abc import Iterator
from typing import Annotated

import typer

from robotd.cli.options import StateDir
from robotd.config.numbers import COMMA_NUMBER, PLAIN_NUMBER
from robotd.console import plain, printable, stdout_failure
from robotd.daemon.control.client import connect
from robotd.daemon.control.connection import Connection, Stream, Tick
from robotd.errors import InputError
from robotd.status_text import count

_WORDS = {"true": 1.0, "false": 0.0, "nan": None, "null": None, "unknown": None}
_NARROWEST = 11


def set_command(
    settings: Annotated[list[str], typer.Argument(metavar="NAME=VALUE...", help="A number, or `unknown`.")],
    state_dir: StateDir = None,
) -> None:
    """Set inputs of the running daemon, all on one tick."""
    values: dict[str, float | None] = {}
    for name, value in map(_setting, settings):
        if name in values:
            raise InputError(f"'{name}' is given twice", "An input has one value on a tick.")
        values[name] = value
    with connect(state_dir) as daemon:
        waiting = daemon.ask("set", values=values)["waiting"]
    for name in waiting:
        print(printable(f"The robot is not learning just now, so the pulse '{name}' waits until it is."))


def _setting(text: str) -> tuple[str, float | None]:
    name, equals, value = (part.strip() for part in text.rpartition("="))
    if not (name and equals and value):
        raise InputError(f"'{text}' is not NAME=VALUE", "Write it as in treat=1, without spaces.")
    if value.lower() in _WORDS:
        return name, _WORDS[value.lower()]
    if not PLAIN_NUMBER.fullmatch(value):
        next_step = "Decimals take a point." if COMMA_NUMBER.fullmatch(value) else "Give one, or `unknown`."
        raise InputError(f"'{value}' is no number", next_step)
    return name, float(value)


def watch_command(
    names: Annotated[
        list[str], typer.Argument(metavar="NAME...", help="Signals, demons, families, or patterns with a *.")
    ],
    state_dir: StateDir = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON object a line.")] = False,
    seconds: Annotated[float | None, typer.Option(help="End after this long; at Ctrl-C if unset.")] = None,
) -> None:
    """Print signals and predictions of the running daemon, a line a tick."""
    if seconds is not None and not seconds > 0:
        raise InputError("--seconds must be above 0")
    with Connection(connect(state_dir)) as robot:
        stream = robot.stream(*names)
        columns = {name: max(_NARROWEST, len(printable(name))) for name in ("tick", *stream.names)}
        if not as_json:
            print("  ".join(printable(name).rjust(width) for name, width in columns.items()))
        for tick in _ticks(stream, seconds or math.inf):
            if as_json:
                print(json.dumps(plain(tick)), flush=True)
            else:
                print(
                    "  ".join(_cell(tick[name]).rjust(width) for name, width in columns.items()), flush=True
                )
            if stdout_failure():
                return
    if stream.missed:
        print(f"robotd: {count(stream.missed, 'tick')} went unread in all.", file=sys.stderr)


def _ticks(stream: Stream, seconds: float) -> Iterator[Tick]:
    end_s = None
    for tick in stream:
        end_s = tick.time_s + seconds - 0.5 / stream.rate_hz if end_s is None else end_s
        if tick.missed:
            print(f"robotd: missed {count(tick.missed, 'tick')} before tick {tick['tick']}.", file=sys.stderr)
        yield tick
        if tick.time_s + 1 / stream.rate_hz >= end_s:
            return


def _cell(value: float) -> str:
    return str(value) if isinstance(value, int) else "-" if math.isnan(value) else f"{value:.5g}"
