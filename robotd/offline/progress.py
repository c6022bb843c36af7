"""A progress bar for long work. It shows only on a terminal, and log lines scroll above it."""

import contextlib
import sys
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.progress import Progress

PROGRESS_EVERY_NS = 100_000_000


@contextlib.contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float], None]]:
    """Gives a function that takes the share done."""
    bar = Progress(
        console=Console(stderr=True, soft_wrap=True),
        transient=True,
        auto_refresh=False,
        redirect_stdout=sys.stdout.isatty(),
        disable=not sys.stderr.isatty(),
    )
    task = bar.add_task(label, total=1)
    if bar.disable:
        yield lambda _share: None
        return
    with bar:
        yield lambda share: bar.update(task, completed=share, refresh=True)
