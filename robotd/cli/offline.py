"""The verbs that need neither a robot nor a daemon. Each imports its work late, since numba loads slowly."""

import json
import platform
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console

from robotd.cli.options import ConfigOrDefault, Seed, StateDir
from robotd.config.loader import load_config
from robotd.errors import InputError
from robotd.store.table.cells import Decimal
from robotd.store.table.times import TimeUnit

Inputs = Annotated[
    list[Path],
    typer.Argument(metavar="INPUT...", help="Recordings, a folder of them, or one table or ROS bag."),
]
TimeColumn = Annotated[
    str | None, typer.Option(metavar="NAME", help="Resample a table to the tick rate by this column.")
]
TimeColumnUnit = Annotated[TimeUnit, typer.Option(help="The unit of the time column.")]
DecimalMark = Annotated[Decimal | None, typer.Option(help="A table's decimal mark, where that is ambiguous.")]
ColumnNames = Annotated[
    str | None, typer.Option(metavar="A,B,C", help="Name the columns of a table that has no header.")
]
MOST_SECONDS = 1_000_000
MOST_BYTES = 6 * 10**9
LEAST_MB = 400  # for the largest of the hordes that are compared, and a baseline


def _console(piped_width: int) -> Console:
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = piped_width
    return console


def check_command(
    config: Annotated[Path, typer.Argument(help="The YAML file to check.")],
    state_dir: StateDir = None,
    table: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Check it against this table, and show the ranges that it gives."),
    ] = None,
    start_from: Annotated[
        Path | None,
        typer.Option(metavar="FILE.npz", help="With --table: show the ranges that this checkpoint keeps."),
    ] = None,
    time_column: TimeColumn = None,
    time_unit: TimeColumnUnit = "s",
    decimal: DecimalMark = None,
    columns: ColumnNames = None,
) -> None:
    """Validate a config without touching a robot, and show its demons, their cost and what they keep."""
    document = load_config(config)  # A typo is told before numba has loaded.

    from robotd.offline.check.summary import build_for_check, build_with_table, print_check
    from robotd.store.table.log import TableOptions

    options = TableOptions(time_column, time_unit, decimal, columns)
    if table is None and (start_from or options != TableOptions()):
        raise InputError("these options are for a table", "Name it with --table.")
    blueprint = build_with_table(document, table, options, start_from) if table else build_for_check(document)
    print_check(blueprint, state_dir, _console(piped_width=200))


def ask_command(
    config: Annotated[Path, typer.Argument(help="The YAML config.")],
    demons: Annotated[list[str], typer.Argument(help="Demons, or whole families.")],
    brief: Annotated[bool, typer.Option("--brief", help="Leave out the rest of the config.")] = False,
    checkpoint: Annotated[
        Path | None, typer.Option(metavar="FILE.npz", help="Its weeded pool, in place of the newest one.")
    ] = None,
    state_dir: StateDir = None,
) -> None:
    """Print what demons ask, generated and weeded ones too, as a config that declares each of them."""
    document = load_config(config)  # A typo is told before numba has loaded.

    from robotd.offline.check.ask import ask

    print(ask(document, demons, checkpoint, state_dir, brief=brief), end="")


def _option(description: str, metavar: str | None = None, *names: str) -> Any:
    return typer.Option(*names, help=description, metavar=metavar, show_default=False)


def replay_command(
    inputs: Inputs,
    config: Annotated[Path | None, _option("Ask this config's questions of the old data.", "CONFIG")] = None,
    verify: Annotated[
        bool, _option("Compare with what was recorded, under --config if given.", None, "--verify")
    ] = False,
    export: Annotated[
        Path | None, _option("Write signals and predictions, as .csv or .mcap; - is CSV on stdout.", "FILE")
    ] = None,
    demon: Annotated[
        list[str] | None, _option("Export only this demon or family. Repeatable.", "NAME")
    ] = None,
    scores: Annotated[
        Path | None, _option("Write each demon's error beside the baselines'.", "FILE.csv")
    ] = None,
    curves: Annotated[Path | None, _option("Write the learning curves by time scale.", "FILE.csv")] = None,
    cut: Annotated[Path | None, _option("Write the span as a recording of its own.", "FILE.mcap")] = None,
    from_s: Annotated[
        float, _option("Where the export, the cut or the scores begin.", "SECONDS", "--from")
    ] = 0.0,
    to_s: Annotated[float | None, _option("Where the replay ends.", "SECONDS", "--to")] = None,
    start_from: Annotated[Path | None, _option("Start from this checkpoint's weights.", "FILE.npz")] = None,
    save_checkpoint: Annotated[Path | None, _option("Save the weights at the end.", "FILE.npz")] = None,
    time_column: TimeColumn = None,
    time_unit: TimeColumnUnit = "s",
    decimal: DecimalMark = None,
    columns: ColumnNames = None,
) -> None:
    """Run recordings or a table through the same pipeline, as fast as it goes."""
    from robotd.offline.replay.command import Replay, replay
    from robotd.store.table.log import TableOptions

    replay(
        Replay(
            inputs, config, verify, export, demon or (), cut, from_s, to_s, start_from, save_checkpoint,
            TableOptions(time_column, time_unit, decimal, columns), scores, curves,
        )
    )  # fmt: skip


def report_command(
    inputs: Inputs,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE.html", help="The page to write; - is stdout.")
    ] = Path("report.html"),
    config: Annotated[Path | None, typer.Option(help="Ask this config's questions of the old data.")] = None,
    demon: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Plot this demon or family. Repeatable.")
    ] = None,
    event: Annotated[
        list[str] | None,
        typer.Option(metavar="SIGNAL", help="Average around where this leaves zero. Repeatable."),
    ] = None,
    from_s: Annotated[
        float, typer.Option("--from", metavar="SECONDS", help="Where the report begins.")
    ] = 0.0,
    to_s: Annotated[float | None, typer.Option("--to", metavar="SECONDS", help="Where it ends.")] = None,
    time_column: TimeColumn = None,
    time_unit: TimeColumnUnit = "s",
    decimal: DecimalMark = None,
    columns: ColumnNames = None,
) -> None:
    """Draw what a recording taught as one self-contained HTML file."""
    from robotd.store.table.log import TableOptions
    from robotd.web.report.command import Report, report

    table = TableOptions(time_column, time_unit, decimal, columns)
    report(Report(inputs, output, config, demon or (), event or (), from_s, to_s, table))


def map_command(
    demon: Annotated[str, typer.Argument(help="The demon's name.")],
    x: Annotated[str, _option("The signal along the bottom.", "SIGNAL", "--x")],
    inputs: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[INPUT]...", help="Where the states come from; the latest recordings if none."
        ),
    ] = None,
    y: Annotated[str | None, _option("A second signal, up the side.", "SIGNAL", "--y")] = None,
    output: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="FILE", help="As .svg, .html or .csv; - is SVG on stdout."),
    ] = Path("map.svg"),
    checkpoint: Annotated[Path | None, _option("Its weights, in place of the newest.", "FILE.npz")] = None,
    state_dir: StateDir = None,
    time_column: TimeColumn = None,
    time_unit: TimeColumnUnit = "s",
    decimal: DecimalMark = None,
    columns: ColumnNames = None,
) -> None:
    """Draw a demon's prediction over one or two signals, averaged over the states that the robot met."""
    from robotd.offline.knowledge.command import MapRequest, draw_map
    from robotd.store.table.log import TableOptions

    table = TableOptions(time_column, time_unit, decimal, columns)
    draw_map(MapRequest(demon, x, y, output, inputs or (), checkpoint, state_dir, table))


def evaluate_command(
    config: ConfigOrDefault = None,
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

    from robotd.offline.evaluate.command import EvaluateOptions, print_json, print_tables, run_evaluation

    request = EvaluateOptions(document, demon or (), seconds, checkpoint, state_dir, starts, longest, seed)
    (print_json if as_json else print_tables)(run_evaluation(request))


def sweep_command(
    config: Annotated[Path, typer.Argument(help="The config to vary.")],
    inputs: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[INPUT]...", help="Recordings, folders, tables or bags; the emulator if none."
        ),
    ] = None,
    grid: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=A,B", help="Values to try. Repeatable.")
    ] = None,
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder for results.")] = Path("sweep"),
    seeds: Annotated[
        int | None, typer.Option(min=1, help="Emulator runs of each setting; 3 if unset.")
    ] = None,
    seconds: Annotated[float | None, typer.Option(help="Robot time of each; 300 if unset.")] = None,
    demon: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Score only this demon or family. Repeatable.")
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler, in place of a local cluster.")
    ] = None,
    workers: Annotated[int | None, typer.Option(min=1, help="Local workers; one a core if unset.")] = None,
    serial: Annotated[bool, typer.Option("--serial", help="Run the jobs one by one, without Dask.")] = False,
    time_column: TimeColumn = None,
    time_unit: TimeColumnUnit = "s",
    decimal: DecimalMark = None,
    columns: ColumnNames = None,
) -> None:
    """Try a grid of config values, and rank them by error against true returns."""
    from robotd.offline.sweep.run import Sweep, sweep
    from robotd.store.table.log import TableOptions

    table = TableOptions(time_column, time_unit, decimal, columns)
    grid, inputs, demon = grid or [], inputs or [], demon or []
    sweep(Sweep(config, grid, output, inputs, seeds, seconds, demon, table, scheduler, workers, serial))


def bench_command(
    as_json: Annotated[bool, typer.Option("--json", help="Print one line of JSON.")] = False,
    budget_ms: Annotated[float, typer.Option(help="The time for learning per tick.")] = 6,
    memory_mb: Annotated[
        int | None,
        typer.Option(min=LEAST_MB, help="The most to use; if unset half of what is free, up to 6 GB."),
    ] = None,
) -> None:
    """Measure how fast demons learn on this computer, and how many fit in a tick."""
    if not 0.1 <= budget_ms <= 100:
        raise InputError(
            "--budget-ms must be from 0.1 to 100", "At 100 Hz the default is 6, and the most 8.5."
        )

    from robotd.footprint import available_bytes, format_bytes
    from robotd.offline.bench import figures as bench

    free_bytes = available_bytes()
    most_bytes = memory_mb * 10**6 if memory_mb else max(LEAST_MB * 10**6, min(MOST_BYTES, free_bytes // 2))
    if most_bytes > free_bytes:
        cause = f"this needs {format_bytes(most_bytes)} of memory, and {format_bytes(free_bytes)} is free"
        raise InputError(cause, "Close other programs, or give a smaller --memory-mb.")
    with Console(stderr=True).status("Measuring. This takes under a minute on a desktop computer."):
        compared = [bench.compare(workload) for workload in bench.COMPARED]
        filled = [bench.fill(bank, budget_ms, most_bytes) for bank in bench.FILLED]
    if as_json:
        figures = {"machine": platform.machine(), "budget_ms": budget_ms, "steps": compared, "fit": filled}
        print(json.dumps(figures))
        return
    console = _console(piped_width=120)
    console.print(bench.comparison_table(compared), "", bench.capacity_table(filled, budget_ms))
