"""The entry point. It imports only the verb that was typed, so that `robotd stop` starts fast."""

import importlib
import sys

import typer

from robotd import __version__
from robotd.errors import RobotdError
from robotd.logs import printable

VERBS = (
    "run", "check", "ask", "replay", "evaluate", "sweep", "sim", "stop", "status",
    "pause", "resume", "reload", "drive", "doctor", "dashboard", "report", "bench",
)  # fmt: skip


def _overview(version: bool = typer.Option(False, "--version", help="Print the version.")) -> None:
    """A robot that learns many predictions about its world as it drives."""
    if version:
        print(f"robotd {__version__}")


def main() -> None:
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback(invoke_without_command=True)(_overview)
    for verb in [verb for verb in sys.argv[1:2] if verb in VERBS] or VERBS:
        app.command(verb)(importlib.import_module(f"robotd.cli.{verb}").command)
    try:
        app(prog_name="robotd")
    except RobotdError as error:
        print(f"robotd: {printable(str(error))}", file=sys.stderr)
        sys.exit(error.exit_status)
