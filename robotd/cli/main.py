"""The entry point. It imports only the module of the verb that was typed, so that `stop` starts fast."""

import contextlib
import importlib
import os
import signal
import sys
import threading
from collections.abc import Iterator
from typing import Any

from robotd import __version__

# The module of each verb, in the order of --help.
VERBS = {
    "run": "live", "check": "offline", "ask": "offline", "replay": "offline", "evaluate": "offline",
    "sweep": "offline", "sim": "live", "stop": "control", "status": "control", "pause": "control",
    "resume": "control", "reload": "control", "drive": "control", "set": "programs", "watch": "programs",
    "doctor": "live", "dashboard": "dashboard", "scores": "scores", "report": "offline", "map": "offline",
    "bench": "offline",
}  # fmt: skip
_INTERRUPTED = 130
_REPEAT_AFTER_S = 0.05


def main() -> None:
    try:
        with _lost_ctrl_c_repeated():
            _run()
    except KeyboardInterrupt:  # typer does the same, but only once it and the verb have loaded.
        sys.exit(_INTERRUPTED)


def command_of(verb: str) -> Any:
    return getattr(importlib.import_module(f"robotd.cli.{VERBS[verb]}"), f"{verb}_command")


@contextlib.contextmanager
def _lost_ctrl_c_repeated() -> Iterator[None]:
    """Python drops an exception that is raised in a callback from C, and numba's compiler makes many."""
    usual_hook, repeats = sys.unraisablehook, []

    def hook(lost: "sys.UnraisableHookArgs") -> None:
        if lost.exc_type is KeyboardInterrupt:  # Repeated at once, it would be lost in this hook.
            repeats.append(threading.Timer(_REPEAT_AFTER_S, os.kill, (os.getpid(), signal.SIGINT)))
            repeats[-1].start()
        else:
            usual_hook(lost)

    sys.unraisablehook = hook
    try:
        yield
    finally:
        sys.unraisablehook = usual_hook
        for repeat in repeats:
            repeat.cancel()
        if repeats:  # The compiler may have failed first, for want of its callback.
            raise KeyboardInterrupt


def _run() -> None:
    import typer

    from robotd.console import guard_streams, printable, require_stdout
    from robotd.errors import RobotdError

    guard_streams()

    def overview(version: bool = typer.Option(False, "--version", help="Print the version.")) -> None:
        """A robot that learns many predictions about its world as it drives."""
        if version:
            print(f"robotd {__version__}")

    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback(invoke_without_command=True)(overview)
    for verb in [verb for verb in sys.argv[1:2] if verb in VERBS] or VERBS:
        app.command(verb)(command_of(verb))
    try:
        try:
            app(prog_name="robotd")
        except SystemExit:  # typer ends every command so.
            require_stdout(reader_may_leave=True)
            raise
    except RobotdError as error:
        print(f"robotd: {printable(str(error))}", file=sys.stderr)
        sys.exit(error.exit_status)
