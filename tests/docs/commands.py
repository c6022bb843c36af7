"""Which of the manual's commands are shortened, and which cannot be run as they stand."""

import importlib
import re

import typer

from robotd.cli.main import command_of
from tests.conftest import ROOT

# They need root, another machine, the network or an interactive shell. Only their syntax is checked.
SYNTAX_ONLY = ("sudo", "systemctl", "journalctl", "ssh", "scp", "pip", "git", "source")
# Run by the shell, in the page's folder.
HARMLESS = ("mkdir", "cp", "mv", "touch", "cat", "head", "ls", "echo", "grep", "sed")

VIRTUAL_S, REAL_S = 30, 1
# The most that these options may be.
CAPS = {"sweep": {"--seconds": 5, "--seeds": 1}, "evaluate": {"--starts": 3, "--longest": 2}}


def parser_of(verb):
    app = typer.Typer()
    app.command()(command_of(verb))
    return typer.main.get_command(app)


def option(arguments, name, default=None):
    return arguments[arguments.index(name) + 1] if name in arguments else default


def _without(arguments, name):
    at = arguments.index(name) if name in arguments else len(arguments)
    return arguments[:at] + arguments[at + 2 :]


def _with(arguments, name, value):
    return [*_without(arguments, name), name, f"{value:g}"]


def is_endless(arguments):
    verb = arguments[0]
    return verb in ("drive", "dashboard") or (verb in ("run", "sim") and "--seconds" not in arguments)


def shortened(arguments):
    """The arguments of `robotd`."""
    verb, caps = arguments[0], CAPS.get(arguments[0], {})
    if "--fast" in arguments:
        caps = {"--seconds": VIRTUAL_S}
    elif verb in ("run", "sim") and "--seconds" in arguments:
        # A run that is told to end fails unless it has connected by then, which a loaded machine may not.
        arguments = (
            _without(arguments, "--seconds") if verb == "run" else _with(arguments, "--seconds", REAL_S)
        )
    elif verb == "evaluate" and "--seconds" in arguments:
        caps = caps | {"--seconds": VIRTUAL_S}
    elif verb == "dashboard":
        arguments = _with(_without(arguments, "--host"), "--port", 0)
    elif verb == "sweep":  # tests/sweep holds that a cluster gives the same.
        arguments = [*_without(_without(arguments, "--scheduler"), "--workers"), "--serial"]
        if not arguments[2].startswith("-"):
            caps = {}
    for name, most in caps.items():
        arguments = _with(arguments, name, min(most, float(option(arguments, name, most))))
    return arguments


def is_checked_without_running(words):
    """For commands that take minutes, or that other tests run, it asserts that they exist as written."""
    if words[0] == "sudo" and words[1].startswith("scripts/"):
        words = words[1:]
    command, *arguments = words
    if command == "scripts/experiment" and arguments:  # tests/experiments runs each one's short form.
        name = arguments[0].replace("-", "_")
        assert callable(importlib.import_module(f"scripts.experiments.{name}").measure)
        _require_options(arguments, "scripts/experiments/__main__.py")
    elif command == "scripts/benchmark" and arguments:
        importlib.import_module(f"scripts.benchmarks.{arguments[0]}")
        _require_options(arguments, f"scripts/benchmarks/{arguments[0]}.py")
    elif command in ("scripts/install", "scripts/test", "scripts/experiment", "scripts/benchmark"):
        _require_options(arguments, command)
    elif words[:2] == ["robotd", "bench"]:  # It takes a minute, and gigabytes.
        parser_of("bench").make_context("bench", arguments[1:])
    elif command == "dask":  # tests/sweep starts both.
        module = importlib.import_module(f"distributed.cli.dask_{arguments[0]}")
        module.main.make_context(command, arguments[1:])
    else:
        return command in SYNTAX_ONLY
    return True


def _require_options(arguments, script):
    known = re.findall(r"--[\w-]+", (ROOT / script).read_text())
    for name in (word.partition("=")[0] for word in arguments if word.startswith("--")):
        assert name in known, f"{script} has no option {name}"
