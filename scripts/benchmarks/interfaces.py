"""Every offline command and API call, on a small input and a large one, against another checkout."""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from scripts.benchmarks import _interface_cases
from scripts.benchmarks._interface_cases import CASES

HERE = Path(__file__).resolve().parents[2]


@contextlib.contextmanager
def timer_in(checkout: Path) -> Iterator[Callable[[str, int], float]]:
    """A process that runs that checkout's robotd, with this environment's libraries, in an empty folder."""
    path = os.pathsep.join(filter(None, (str(checkout), os.environ.get("PYTHONPATH"))))
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(
            [sys.executable, _interface_cases.__file__],
            cwd=folder,
            env=os.environ | {"PYTHONPATH": path},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as process,
    ):

        def cpu_seconds(name: str, size: int) -> float:
            assert process.stdin and process.stdout
            print(json.dumps([name, size]), file=process.stdin, flush=True)
            return float(process.stdout.readline() or sys.exit(f"'{name}' failed in {checkout}"))

        yield cpu_seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", type=Path, metavar="PATH", help="another checkout of robotd")
    parser.add_argument("--only", nargs="+", default=[""], metavar="WORD", help="the cases with one of these")
    options = parser.parse_args()
    if options.against and not (options.against / "robotd").is_dir():
        parser.error(f"{options.against} is no checkout of robotd")
    figures: dict[str, dict[int, list[float]]] = {}
    with contextlib.ExitStack() as stack:
        checkouts = [HERE, *([options.against.resolve()] if options.against else [])]
        timers = [stack.enter_context(timer_in(checkout)) for checkout in checkouts]
        for name, (sizes, unit, _) in CASES.items():
            if not any(word in name for word in options.only):
                continue
            for timer in timers:  # Imports and kernels are loaded before the clock runs.
                timer(name, sizes[0])
            figures[name] = {size: [round(timer(name, size), 4) for timer in timers] for size in sizes}
            cells = [
                f"{size:,} {unit}: {ours:.3g} s" + "".join(f" ({other / ours:.1f}x)" for other in others)
                for size, (ours, *others) in figures[name].items()
            ]
            print(f"{name:<32}{''.join(cell.ljust(40) for cell in cells)}".rstrip(), flush=True)
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
