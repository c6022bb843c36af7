"""`robotd bench`."""

import json
import platform
from typing import Annotated

import typer

from robotd.errors import InputError

MOST_BYTES = 6 * 10**9
LEAST_MB = 400  # for the largest of the hordes that are compared, and a baseline


def command(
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

    from rich.console import Console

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
        print(
            json.dumps(
                {"machine": platform.machine(), "budget_ms": budget_ms, "steps": compared, "fit": filled}
            )
        )
        return
    console = Console(markup=False, highlight=False)
    if not console.is_terminal:
        console.width = 120
    console.print(bench.comparison_table(compared), "", bench.capacity_table(filled, budget_ms))
