"""Reruns a figure from seeds. Exits with 1 if it misses a target.

It prints a JSON line for each seed as that ends, and then the verdict, with the median and the worst seed.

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

from scripts.experiments.support.figures import conclude, for_json, judge

# Settings are tuned on seeds below 100, and never on these.
HELD_OUT_SEEDS = range(1001, 1011)


def _modules() -> dict[str, Path]:
    return {file.stem.replace("_", "-"): file for file in sorted(Path(__file__).parent.glob("[a-z]*.py"))}


def _measure(job: tuple[str, int, bool, tuple[Any, ...]]) -> tuple[int, dict[str, float]]:
    module, seed, short, shared = job
    figures = importlib.import_module(module).measure(seed, short, *shared)
    return seed, {name: float(value) for name, value in figures.items()}


def main() -> None:
    modules = _modules()
    parser = argparse.ArgumentParser(prog="scripts/experiment", description=__doc__.splitlines()[0])
    parser.add_argument("name", nargs="?", choices=modules, metavar="NAME", help="omit it to list them")
    parser.add_argument("subjects", nargs="*", metavar="CONFIG", help="for `stable`: only these configs")
    parser.add_argument("--seeds", type=int, nargs="+", help="in place of the ten held-out ones")
    parser.add_argument("--first", type=int, metavar="N", help="run only the first N seeds")
    parser.add_argument("--short", action="store_true", help="a quick version, not held to the targets")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="seeds to run at once")
    parser.add_argument("--hours", type=float, help="for `stable` and `weed`: how long to learn")
    asked = parser.parse_args()
    if asked.first is not None and asked.first < 1:
        parser.error("--first must be at least 1")
    if asked.name is None:
        for name, file in modules.items():
            print(f"{name:12} {(ast.get_docstring(ast.parse(file.read_text())) or '').splitlines()[0]}")
        return

    experiment = importlib.import_module(f"scripts.experiments.{modules[asked.name].stem}")
    if asked.hours:
        experiment.HOURS = asked.hours
    seeds = list(dict.fromkeys(asked.seeds or getattr(experiment, "SEEDS", HELD_OUT_SEEDS)))[: asked.first]
    if asked.subjects:
        known, subjects = getattr(experiment, "SUBJECTS", ()), [Path(name).stem for name in asked.subjects]
        if unknown := [name for name in subjects if name not in known]:
            parser.error(f"{asked.name} cannot run '{unknown[0]}'; it takes {', '.join(known) or 'no names'}")
        shared = (subjects,)
    else:
        shared = (experiment.prepare(asked.short),) if hasattr(experiment, "prepare") else ()
    jobs = [(experiment.__name__, seed, asked.short, shared) for seed in seeds]
    runs = {}
    with multiprocessing.get_context("fork").Pool(max(1, min(asked.jobs, len(jobs)))) as pool:
        for seed, runs[seed] in pool.imap_unordered(_measure, jobs):
            print(json.dumps({"seed": seed, **for_json(runs[seed])}), flush=True)
    verdict = judge(experiment.TARGETS, {seed: runs[seed] for seed in seeds})
    verdict = {"experiment": asked.name, "seeds": seeds, "short": asked.short, **verdict}
    verdict |= {"hours": asked.hours} if asked.hours else {}
    if asked.short:
        print(json.dumps(verdict))
    else:
        conclude(verdict)


if __name__ == "__main__":
    main()
