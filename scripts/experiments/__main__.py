"""Reruns a figure from seeds. Prints a JSON line for each seed, and then the verdict on their median.

An experiment is a module here with `TARGETS` and `measure(seed, short)`, which gives its figures by name.
It may set `SEEDS`, and define `prepare(short)`, whose result is shared by all seeds as a third argument.
One that lists `SUBJECTS` gets as its third argument those that the command line names, if it names any.
"""

import argparse
import ast
import importlib
import json
import multiprocessing
import os
from pathlib import Path
from typing import Any

from scripts.experiments.support.figures import judge

# Settings are tuned on seeds below 100, and never on these.
HELD_OUT_SEEDS = range(1001, 1011)


def _modules() -> dict[str, Path]:
    return {file.stem.replace("_", "-"): file for file in sorted(Path(__file__).parent.glob("[a-z]*.py"))}


def _measure(job: tuple[str, int, bool, tuple[Any, ...]]) -> dict[str, float]:
    module, seed, short, shared = job
    figures = importlib.import_module(module).measure(seed, short, *shared)
    return {name: float(value) for name, value in figures.items()}


def main() -> None:
    modules = _modules()
    parser = argparse.ArgumentParser(prog="scripts/experiment", description=__doc__.splitlines()[0])
    parser.add_argument("name", nargs="?", choices=modules, metavar="NAME", help="omit it to list them")
    parser.add_argument("subjects", nargs="*", metavar="CONFIG", help="for `stable`: only these configs")
    parser.add_argument("--seeds", type=int, nargs="+", help="in place of the ten held-out ones")
    parser.add_argument("--short", action="store_true", help="a quick version, not held to the targets")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="seeds to run at once")
    asked = parser.parse_args()
    if asked.name is None:
        for name, file in modules.items():
            print(f"{name:12} {(ast.get_docstring(ast.parse(file.read_text())) or '').splitlines()[0]}")
        return

    experiment = importlib.import_module(f"scripts.experiments.{modules[asked.name].stem}")
    seeds = list(asked.seeds or getattr(experiment, "SEEDS", HELD_OUT_SEEDS))
    shared = (experiment.prepare(asked.short),) if hasattr(experiment, "prepare") else ()
    if asked.subjects:
        known, subjects = getattr(experiment, "SUBJECTS", ()), [Path(name).stem for name in asked.subjects]
        if unknown := [name for name in subjects if name not in known]:
            parser.error(f"{asked.name} cannot run '{unknown[0]}'; it takes {', '.join(known) or 'no names'}")
        shared = (subjects,)
    jobs = [(experiment.__name__, seed, asked.short, shared) for seed in seeds]
    runs = []
    with multiprocessing.get_context("fork").Pool(max(1, min(asked.jobs, len(jobs)))) as pool:
        for seed, run in zip(seeds, pool.imap(_measure, jobs), strict=True):
            runs.append(run)
            print(json.dumps({"seed": seed, **run}), flush=True)
    verdict = judge(experiment.TARGETS, runs)
    print(json.dumps({"experiment": asked.name, "seeds": seeds, "short": asked.short, **verdict}))


if __name__ == "__main__":
    main()
