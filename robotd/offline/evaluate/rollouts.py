"""Branches off a simulation at sampled states, to follow demons' policies. Nothing is learned meanwhile."""

import contextlib
import copy
import pickle
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from robotd.arrays import Floats
from robotd.compiler.blueprint import Blueprint
from robotd.errors import RobotdError
from robotd.horde.banks import GREEDY
from robotd.offline.simulate import Simulation
from robotd.parts import Pilot
from robotd.robot.devices import SECOND, Control
from robotd.scoring.trials import ACTUAL, PREDICTED, Trial, summarize, valid

GAP_S = 2.0
_PATIENCE_NS = 120 * SECOND
_RESUME = (Control("resume"),)


class Start:
    """The world, the robot and the agent, just before a decision."""

    def __init__(self, simulation: Simulation) -> None:
        self.simulation = copy.copy(simulation)
        self.simulation.emulator = copy.deepcopy(simulation.emulator)
        core = simulation.core
        self._saved = pickle.dumps((core.snapshot(), core.agent.states.arrays(transient=True)))

    def rewind(self) -> None:
        """All branches share one core, since its horde may be too large to copy."""
        core = self.simulation.core
        snapshot, kept = pickle.loads(self._saved)
        core.restore(snapshot)
        core.agent.states.fill(kept)
        core.robot.line_requests.clear()

    def follow(self, pilot: Pilot | None, seconds: float) -> Iterator[Simulation]:
        """Yields the branch after its first tick, and after each in the next `seconds`.

        None follows the behavior. It ends early where learning would have broken off: at a pause, say.
        """
        self.rewind()
        branch = copy.copy(self.simulation)
        branch.emulator = copy.deepcopy(branch.emulator)
        core, agent = branch.core, branch.core.agent
        agent.pilot = pilot
        for tick in range(round(seconds * SECOND / branch.period_ns) + 1):
            branch.act()
            if not core.learning or (tick and not agent.follows_on):
                return
            agent.pose_questions()
            yield branch

    def outcomes(self, trial: Trial, longest_s: float) -> Floats:
        """Runs the trial from here. A question still open after `longest_s` keeps what it has gathered."""
        agent, ticks = self.simulation.core.agent, 0
        trial.outcomes[:] = float("nan")
        for ticks, _ in enumerate(self.follow(trial.steer, longest_s)):
            if not (trial.advance(agent.horde) if ticks else trial.begin(agent.horde, agent.choice.action)):
                break
        if ticks < round(longest_s * SECOND / self.simulation.period_ns):
            trial.abandon()
        return trial.outcomes.copy()


def resume_if_paused(simulation: Simulation) -> tuple[Control, ...]:
    """What a person in the room would do on the coming tick: restart a robot that has paused itself."""
    return (
        _RESUME if simulation.core.robot.hold and simulation.time_ns % SECOND < simulation.period_ns else ()
    )


def sample_starts(simulation: Simulation, gap_s: float = GAP_S) -> Generator[Start, None, None]:
    """States that the behavior passes through, `gap_s` apart, without end. Close it to go on learning."""
    core, agent = simulation.core, simulation.core.agent
    pilot = agent.pilot
    try:
        while True:
            agent.pilot, due_ns = None, simulation.time_ns + gap_s * SECOND
            while simulation.time_ns < due_ns or agent.ticks_to_decision or not _driving(simulation):
                simulation.act(resume_if_paused(simulation))
                if core.learning:
                    agent.pose_questions()
                if simulation.time_ns > due_ns + _PATIENCE_NS:
                    cause = f"the emulated robot has stopped for good. {core.status()['why'] or ''}".strip()
                    raise RobotdError(cause, "Check sim.world and sim.faults.")
            start = Start(simulation)
            try:
                yield start
            finally:
                start.rewind()
                core.robot.events.clear()
                agent.events.clear()
    finally:
        agent.pilot = pilot
        agent.interrupt()


def _driving(simulation: Simulation) -> bool:
    return simulation.core.learning and simulation.core.robot.autonomous


STARTS = 200
LONGEST_S = 30.0


class Outcomes(NamedTuple):
    """A demon's outcomes, a row for each start; trials.py names the columns."""

    own: Floats
    random: Floats

    def figures(self) -> dict[str, float]:
        return summarize(self.own, self.random)

    def calibration(self, groups: int) -> list[tuple[float, float]]:
        """Mean prediction and mean return of equal groups of trials, from the lowest predictions up."""
        outcomes = valid(self.own)
        parts = np.array_split(outcomes[np.argsort(outcomes[:, PREDICTED], kind="stable")], groups)
        return [(float(p[:, PREDICTED].mean()), float(p[:, ACTUAL].mean())) for p in parts if len(p)]


def _by_policy(blueprint: Blueprint, demons: Sequence[int]) -> list[list[int]]:
    """Demons with one policy share their rollouts."""
    groups = defaultdict(list)
    for demon in demons:
        policy = int(blueprint.sources.policy[blueprint.bank_of(demon)])
        groups[policy, demon if policy == GREEDY else 0].append(demon)
    return list(groups.values())


def evaluate(
    simulation: Simulation,
    demons: Sequence[int],
    *,
    starts: int = STARTS,
    longest_s: float = LONGEST_S,
    against_random: bool = True,
    show_progress: Callable[[float], None] = lambda _share: None,
) -> dict[str, Outcomes]:
    """The simulation moves on, and its weights stay as they are."""
    blueprint = simulation.core.blueprint
    groups = _by_policy(blueprint, demons)
    ordered = [demon for group in groups for demon in group]
    trials = [Trial(blueprint, group) for group in groups]
    trials += [Trial(blueprint, ordered, random=True)] * against_random
    rows = []
    with contextlib.closing(sample_starts(simulation)) as sampled:
        for start in islice(sampled, starts):
            rows.append(np.concatenate([start.outcomes(trial, longest_s) for trial in trials]))
            show_progress(len(rows) / starts)
    by_demon = np.stack(rows, axis=1)
    own = dict(zip(ordered, by_demon, strict=False))
    random = dict(zip(ordered, by_demon[len(ordered) :], strict=False))
    return {blueprint.catalog.name(d): Outcomes(own[d], random.get(d, own[d][:0])) for d in demons}
