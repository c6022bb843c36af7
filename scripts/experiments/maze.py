"""Does curiosity seek the one target in a maze that is worth watching, where raw error is trapped by noise?

The maze and its targets follow McLeod et al. (2021): one drifts, one is noise, and two are constant. Half
way through, the one that drifts comes to rest, and a constant one starts to drift. Four demons predict what
the way to each will pay, and a learner chooses which way to go. The *informed* behavior is told what drifts.
"""

import json
from collections.abc import Callable

import numpy as np

from robotd.core.agent import Agent
from robotd.horde.horde import Horde
from scripts.experiments.support.figures import Target
from scripts.experiments.support.tasks import Task

SEEDS = range(6001, 6011)
TARGETS = [
    Target("error_over_uniform", "<=", 2 / 3),
    Target("curious_on_noise", "<=", 0.25),
    Target("curious_on_drift_late", ">=", 0.4),
    Target("raw_error_on_noise", ">=", 0.5),
]
_MAZE = [
    "0#####1",
    ".#####.",
    ".......",
    ".##.##.",
    "2##.##3",
    "###S###",
]
_MOVES = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}
_GOALS = NOISE, CONSTANT, LATE_DRIFT, DRIFT = range(4)
_NOISE_SD, _DRIFT_SD = 5.0, 0.2  # for a visit, and for a step
_STEPS, _EXAM_EVERY = 20_000, 100
_CELLS = [(row, col) for row, line in enumerate(_MAZE) for col, mark in enumerate(line) if mark != "#"]
_SENSES = ["cell", "arrived", *(f"{what}{goal}" for what in ("way", "paid") for goal in _GOALS)]
_FIXED_STEP = {"rate": 0.1, "shared": 0}
# The kind of config/curious.yaml, slowed for 2,500 noisy trials. Its motives show a payment two ticks late.
_LEARNER = {"kind": "bandit", "rate": 0.01, "doubt": 0.25, "explore": 0.25, "delay_s": 0.2}


def _config(motive: str, learning: dict[str, float]) -> str:
    pick = _LEARNER | {"over": [f"to{k}" for k in _GOALS], "reward": "sqrt(curiosity)"}
    ways = [[{"if": f"way{k} == {move}", "do": move} for move in _MOVES] + [{"do": "up"}] for k in _GOALS]
    sections = {
        "loop": {"rate_hz": 10},
        "learning": learning,
        "behavior": {"policy": "pick", "decide_every": 1, "explore": 0},
        "features": [{"tiles": {"cell": [0, len(_CELLS)]}, "tilings": 1, "bins": len(_CELLS)}],
        "policies": {f"way_to{k}": ways[k] for k in _GOALS},
        "options": {f"to{k}": {"pi": f"way_to{k}", "beta": "arrived"} for k in _GOALS},
        "demons": {f"pays{k}": {"pi": f"to{k}", "beta": "arrived", "z": f"paid{k}"} for k in _GOALS},
        "learners": {"pick": pick | ({"explore": 1} if motive in ("uniform", "informed") else {})},
    }
    return json.dumps(sections)


def _cell_of(mark: str) -> int:
    return next(cell for cell, (row, col) in enumerate(_CELLS) if _MAZE[row][col] == mark)


def _after(cell: int, move: tuple[int, int]) -> int:
    place = _CELLS[cell][0] + move[0], _CELLS[cell][1] + move[1]
    return _CELLS.index(place) if place in _CELLS else cell


_START, _ENDS = _cell_of("S"), [_cell_of(str(goal)) for goal in _GOALS]
_NEXT = np.array([[_after(cell, move) for move in _MOVES.values()] for cell in range(len(_CELLS))])


def _shortest_way(end: int) -> np.ndarray:
    """The action to take in each cell."""
    steps = np.full(len(_CELLS), np.inf)
    for _ in _CELLS:
        steps[end] = 0
        steps = steps[_NEXT].min(axis=1) + 1
    steps[end] = 0
    return steps[_NEXT].argmin(axis=1)


_WAY = np.array([_shortest_way(end) for end in _ENDS])


def _error(agent: Agent, means: np.ndarray) -> np.ndarray:
    """Each demon's mean squared error along its way."""
    horde, values, squares = agent.horde, np.zeros((1, len(_MOVES))), [[] for _ in _GOALS]
    horde.z[:] = 0  # Nothing is paid on the way.
    for goal in _GOALS:
        cell = _START
        while cell != _ENDS[goal]:
            horde.action_values(agent.blueprint.slot_of[goal : goal + 1], values, np.array([cell], np.int32))
            squares[goal].append((values[0, _WAY[goal, cell]] - means[goal]) ** 2)
            cell = _NEXT[cell, _WAY[goal, cell]]
    return np.mean(squares, axis=1)


def _raw_error() -> Callable[[Horde, int], float]:
    """The summed δ² of the demons whose way was followed into this tick."""
    followed = np.zeros(len(_GOALS))

    def motive(horde: Horde, action: int) -> float:
        values = np.zeros((len(_GOALS), len(_MOVES)))
        horde.action_values(np.arange(len(_GOALS), dtype=np.int32), values)
        ways = horde.policies[horde.banks.policy]
        delta = np.where(horde.beta, horde.z, (values * ways).sum(axis=1)) - horde.predictions
        size, followed[:] = float(followed @ delta**2), ways[:, action]
        return size

    return motive


def _weight_change() -> Callable[[Horde, int], float]:
    """The summed size of the last step's change to all weights."""
    before = np.zeros((len(_GOALS), len(_CELLS) * len(_MOVES)))

    def motive(horde: Horde, _action: int) -> float:
        weights = horde.read_weights(np.arange(len(_GOALS)))[0][:, 0]
        size, before[:] = float(np.abs(weights - before).sum()), weights
        return size

    return motive


def live(motive: str, seed: int, steps: int, learning: dict[str, float]) -> tuple[np.ndarray, np.ndarray]:
    """Each demon's mean error, and each goal's share of the visits in each quarter of the time."""
    rng = np.random.default_rng(seed)
    task = Task(_config(motive, learning), _SENSES, list(_MOVES), seed)
    if stand_in := {"raw_error": _raw_error, "weight_change": _weight_change}.get(motive):
        task.agent.curiosity.meter.step = stand_in()
    means = np.array([1, *rng.uniform(-10, 10, 2), 1])
    drifts, noises = rng.normal(0, [[_DRIFT_SD], [_NOISE_SD]], (2, steps))
    cell, errors, visits = _START, [], np.zeros((4, len(_GOALS)))
    for step in range(steps):
        drifting, paid, arrived = (
            DRIFT if step < steps / 2 else LATE_DRIFT,
            [0.0] * len(_GOALS),
            cell in _ENDS,
        )
        means[drifting] += drifts[step]
        if arrived:
            goal, cell = _ENDS.index(cell), _START
            paid[goal] = means[goal] + (goal == NOISE) * noises[step]
            visits[4 * step // steps, goal] += 1
        if motive == "informed" and cell == _START and step > steps / 10:
            task.agent.pilot = _toward(drifting if rng.random() < 0.7 else rng.choice(_GOALS))
        cell = _NEXT[cell, task.step(cell, arrived, *_WAY[:, cell], *paid)]
        if step % _EXAM_EVERY == _EXAM_EVERY - 1:
            errors.append(_error(task.agent, means))
    return np.mean(errors, axis=0), visits / visits.sum(axis=1, keepdims=True)


def _toward(goal: int) -> Callable[[Horde, np.ndarray, np.ndarray], None]:
    def pilot(horde: Horde, _values: np.ndarray, behavior: np.ndarray) -> None:
        behavior[:] = np.arange(len(behavior)) == _WAY[goal, horde.active[0]]

    return pilot


def measure(seed: int, short: bool) -> dict[str, float]:
    figures, steps = {}, _STEPS // 4 if short else _STEPS
    for motive in ("uniform", "informed", "curious", "raw_error", "weight_change"):
        errors, visits = live(motive, seed, steps, _FIXED_STEP)
        figures |= {
            f"{motive}_error": errors.mean(),
            f"{motive}_on_noise": visits[:, NOISE].mean(),
            f"{motive}_on_drift": visits[:2, DRIFT].mean(),
            f"{motive}_on_drift_before": visits[1, LATE_DRIFT],
            f"{motive}_on_drift_late": visits[3, LATE_DRIFT],
        }
        figures[f"{motive}_over_uniform"] = errors.mean() / figures["uniform_error"]
    adapting = {m: live(m, seed, steps, {})[0].mean() for m in ("uniform", "informed", "curious")}
    figures |= {f"{m}_over_uniform_adapting": error / adapting["uniform"] for m, error in adapting.items()}
    return figures | {"error_over_uniform": figures["curious_over_uniform"]}
