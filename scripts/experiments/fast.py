"""Six robot-minutes under today's defaults, against sixty under those of 0.1.0.

Both learn from one robot that wanders by default. An error is the frozen squared error on another run, over
the variance of the behavior's returns at that time scale, as a mean over eight sensors. A fixed action is
judged on rollouts from states that the behavior met. The ridge fit has today's features and the same sixty
minutes, and the exam picks its penalty.
"""

import contextlib
from itertools import islice

import numpy as np

from robotd.compiler.blueprint import Blueprint
from robotd.offline.evaluate.rollouts import sample_starts
from robotd.offline.simulate import Simulation
from robotd.scoring import ridge
from scripts.experiments.support.detectors import always
from scripts.experiments.support.figures import Target
from scripts.experiments.support.streams import Exam, Notebook, Question, Stream, asking, drive, teach

WORLDS, ACTIONS = ("room", "playroom"), ("forward", "left")
ON_POLICY = [Question("behavior", horizon_s) for horizon_s in (0.1, 0.5, 2, 5)]
QUESTIONS = ON_POLICY + [Question(pi, horizon_s) for pi in ACTIONS for horizon_s in (0.1, 0.5, 2)]
TARGETS = [Target(f"{world}_{question.name}", "<=", 1) for world in WORLDS for question in QUESTIONS]
TARGETS += [Target(f"{world}_{question.name}_ridge", "<=", 1.1) for world in WORLDS for question in ON_POLICY]
OLD_DEFAULTS = {"features": ["basic"], "learning": {"rate": 0.03, "bounds": False}}
EXAM_SEED, EXAM_MINUTES, ROLLOUTS, ROLLOUT_S = 2001, 40, 200, 9.3
PENALTIES = (3, 10, 30, 100, 300, 1000)


def _exams(world: str, short: bool) -> list[Exam]:
    simulation = Simulation(blueprint := asking(world, QUESTIONS), EXAM_SEED)
    stream, count = drive(simulation, 3 if short else EXAM_MINUTES, frozen=True), 8 if short else ROLLOUTS
    exams = [Exam.of_behavior(stream, question.horizon_s) for question in ON_POLICY]
    rollouts: dict[str, list[Stream]] = {action: [] for action in ACTIONS}
    with contextlib.closing(sample_starts(simulation, gap_s=3)) as starts:
        for start in islice(starts, count):
            for action in ACTIONS:
                notebook = Notebook(blueprint, 1000)
                for branch in start.follow(always(blueprint, action), ROLLOUT_S):
                    notebook.note(branch.core.agent)
                rollouts[action].append(notebook.stream())
    variances = {question.horizon_s: exam.variance for question, exam in zip(ON_POLICY, exams, strict=True)}
    for pi, horizon_s in QUESTIONS[len(ON_POLICY) :]:
        returns = np.array([rollout.returns(horizon_s)[0] for rollout in rollouts[pi]])
        firsts = Stream(*map(np.array, zip(*(rollout[0] for rollout in rollouts[pi]), strict=True)))
        known = np.isfinite(returns).all(axis=1)  # A rollout ends early where the robot pauses itself.
        exams.append(Exam(firsts[known], returns[known], variances[horizon_s]))
    return exams


def prepare(short: bool) -> dict[str, list[Exam]]:
    return {world: _exams(world, short) for world in WORLDS}


def _narrowed(stream: Stream, new: Blueprint, old: Blueprint) -> Stream:
    """The old default groups are among today's."""
    spans = {span.key: span for span in new.features.spans}
    parts = [
        stream.active[:, spans[key].active] - spans[key].rows.start + rows.start
        for key, rows, _ in old.features.spans
    ]
    return stream._replace(active=np.ascontiguousarray(np.hstack(parts)))


def _old_errors(world: str, new: Blueprint, stream: Stream, exams: list[Exam]) -> list[float]:
    old = asking(world, QUESTIONS, **OLD_DEFAULTS)
    agent = Simulation(old, 0).core.agent
    agent.act()
    agent.pose_questions()
    teach(agent.horde, _narrowed(stream, new, old))
    narrowed = [exam._replace(states=_narrowed(exam.states, new, old)) for exam in exams]
    return [exam.errors_of(agent.horde, bank).mean() for bank, exam in enumerate(narrowed)]


def _ridge_errors(blueprint: Blueprint, stream: Stream, exams: list[Exam]) -> list[float]:
    returns = np.hstack([stream.returns(question.horizon_s) for question in ON_POLICY])
    rows = np.flatnonzero(np.isfinite(returns).all(axis=1))[::7]
    mean = returns[rows].mean(axis=0)
    examples = ridge.Examples(stream.active[rows], stream.action[rows], returns[rows] - mean)
    fits, errors = ridge.fit([examples], blueprint.shape, PENALTIES), []
    for exam, columns in zip(exams, np.split(np.arange(len(mean)), len(ON_POLICY)), strict=False):
        states = exam.states
        sums = (tables[..., columns][states.action[:, None], states.active].sum(axis=1) for tables in fits)
        errors.append(min(exam.errors(total + mean[columns]).mean() for total in sums))
    return errors


def measure(seed: int, short: bool, exams: dict[str, list[Exam]]) -> dict[str, float]:
    figures = {}
    for world in WORLDS:
        simulation = Simulation(blueprint := asking(world, QUESTIONS), seed)
        streams, errors = [], []
        for minutes in (1, 1) if short else (6, 54):
            streams.append(drive(simulation, minutes))
            horde = simulation.core.agent.horde
            errors.append([exam.errors_of(horde, bank).mean() for bank, exam in enumerate(exams[world])])
        stream = Stream(*map(np.concatenate, zip(*streams, strict=True)))
        old, fitted = (
            _old_errors(world, blueprint, stream, exams[world]),
            _ridge_errors(blueprint, stream, exams[world]),
        )
        for k, question in enumerate(QUESTIONS):
            name = f"{world}_{question.name}"
            figures |= {
                name: errors[0][k] / old[k],
                f"{name}_hour": errors[1][k] / old[k],
                f"{name}_old": old[k],
            }
            figures |= {f"{name}_ridge": errors[1][k] / fitted[k]} if question in ON_POLICY else {}
    return figures
