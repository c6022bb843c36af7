"""Recovery in two robot-minutes from a change in the world, and what ten minutes against a wall cost.

After twenty minutes in the room, either left and right swap, or one infrared sensor reads 200 too high, for
the features too, or the robot presses forward into a wall. A figure is an error, as in `fast`, over the
one before.
"""

import copy

import numpy as np

from robotd.behavior.choice import Choice
from robotd.core.agent import Agent
from robotd.horde.horde import Horde
from robotd.offline.simulate import Simulation
from scripts.experiments.support.detectors import always
from scripts.experiments.support.figures import Target
from scripts.experiments.support.streams import Exam, Notebook, Question, Stream, asking, drive, teach

QUESTIONS = [Question("behavior", horizon_s) for horizon_s in (0.1, 0.5, 2)]
CHANGES = ("swap", "offset", "pinned")
TARGETS = [
    Target(f"{change}_{question.horizon_s:g}s", "<=", 1.1) for change in CHANGES for question in QUESTIONS
]
BLUEPRINT = asking("room", QUESTIONS)
SHIFTED, OFFSET = "ir_center_left", 200
EXAM_SEED = 2002


def _swapped(stream: Stream) -> Stream:
    """The behavior treats both turns alike, so this is the same drive with the wheels swapped."""
    order = np.arange(len(BLUEPRINT.actions))
    turns = [BLUEPRINT.actions.index(name) for name in ("left", "right")]
    order[turns] = turns[::-1]
    return stream._replace(action=order[stream.action], behavior=stream.behavior[:, order])


def _with_offset(stream: Stream) -> Stream:
    names = list(BLUEPRINT.readings)
    readings, notebook = np.zeros(len(names)), Notebook(BLUEPRINT, len(stream.action))
    agent, offsets = Agent(BLUEPRINT, names, readings, 0), OFFSET * (np.array(names) == SHIFTED)
    for row, action, behavior, follows in zip(stream.readings, *list(stream)[3:], strict=True):
        readings[:] = row + offsets
        if not follows:
            agent.interrupt()
        agent.act(Choice(int(action), behavior if behavior.any() else None))
        agent.pose_questions()
        notebook.note(agent)
    return notebook.stream()


def prepare(short: bool) -> dict[str, list[Exam]]:
    stream = drive(Simulation(BLUEPRINT, EXAM_SEED), 3 if short else 30, frozen=True)
    streams = {"usual": stream, "swap": _swapped(stream), "offset": _with_offset(stream)}
    return {
        name: [Exam.of_behavior(each, question.horizon_s) for question in QUESTIONS]
        for name, each in streams.items()
    }


def _errors(horde: Horde, exams: list[Exam]) -> np.ndarray:
    return np.array([exam.errors_of(horde, bank).mean() for bank, exam in enumerate(exams)])


def measure(seed: int, short: bool, exams: dict[str, list[Exam]]) -> dict[str, float]:
    simulation = Simulation(BLUEPRINT, seed)
    agent = simulation.core.agent
    drive(simulation, 3 if short else 20)
    before, later = _errors(agent.horde, exams["usual"]), drive(simulation, 2, frozen=True)
    after = {}
    for change, changed in (("swap", _swapped), ("offset", _with_offset)):
        teach(horde := copy.deepcopy(agent.horde), changed(later))
        after[change] = _errors(horde, exams[change])
    agent.interrupt()
    agent.pilot = always(BLUEPRINT, "forward")
    pressed = drive(simulation, 3 if short else 10).z[:, -2].mean()
    after["pinned"] = _errors(agent.horde, exams["usual"])
    return {"share_pressed": pressed} | {
        f"{change}_{question.horizon_s:g}s": after[change][k] / before[k]
        for change in CHANGES
        for k, question in enumerate(QUESTIONS)
    }
