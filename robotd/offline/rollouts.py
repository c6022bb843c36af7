"""Branches off a simulation to see what would happen under another policy. Nothing is learned meanwhile."""

import copy
import pickle
from collections.abc import Generator, Iterator

from robotd.arrays import Floats
from robotd.core.agent import Pilot
from robotd.errors import RobotdError
from robotd.offline.simulate import Simulation
from robotd.robot.controls import SECOND, Control
from robotd.scoring.trials import Trial

GAP_S = 2.0
_PATIENCE_NS = 120 * SECOND
_RESUME = (Control("resume"),)


class Start:
    """The world, the robot and the agent, just before a decision."""

    def __init__(self, simulation: Simulation) -> None:
        self.simulation = copy.copy(simulation)
        self.simulation.emulator = copy.deepcopy(simulation.emulator)
        core = simulation.core
        self._saved = pickle.dumps((core.snapshot(), core.agent.keepsakes.arrays(passing=True)))

    def rewind(self) -> None:
        """All branches share one core, since its horde may be too large to copy."""
        core = self.simulation.core
        snapshot, kept = pickle.loads(self._saved)
        core.restore(snapshot)
        core.agent.keepsakes.fill(kept)
        core.robot.line_requests.clear()

    def follow(self, pilot: Pilot | None, seconds: float) -> Iterator[Simulation]:
        """Yields the branch after its first tick, and after each in the next `seconds`.

        None follows the behavior. It ends early where learning would have been cut: at a pause, say.
        """
        self.rewind()
        branch = copy.copy(self.simulation)
        branch.emulator = copy.deepcopy(branch.emulator)
        core, agent = branch.core, branch.core.agent
        agent.pilot, cuts = pilot, agent.watch.cuts
        for _ in range(round(seconds * SECOND / branch.period_ns) + 1):
            branch.act()
            if not core.learning or agent.watch.cuts != cuts:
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


def attend(simulation: Simulation) -> tuple[Control, ...]:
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
                simulation.act(attend(simulation))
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
