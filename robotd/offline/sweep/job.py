"""One setting on one source of data. A job carries all that it needs, since its worker may share no disk."""

import hashlib
import json
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from robotd.arrays import Slots
from robotd.compiler.blueprint import Blueprint
from robotd.compiler.build import build_for_hardware
from robotd.compiler.catalog import spread
from robotd.config.loader import ConfigFile
from robotd.errors import RobotdError
from robotd.offline.evaluate.rollouts import STARTS, evaluate, resume_if_paused
from robotd.offline.replay.playback import open_playback, play
from robotd.offline.replay.scores import Scores
from robotd.offline.simulate import Simulation
from robotd.persistence.build_id import build_id, code_id
from robotd.robot.driver import Hardware
from robotd.scoring.record import moments_of
from robotd.scoring.returns import WINDOW_S, Score
from robotd.scoring.scorers import Scorer
from robotd.scoring.tap import demons_named, is_on_policy
from robotd.scoring.trials import score_of
from robotd.store.table.log import TableOptions

# Following policies costs several times what learning does, so the effort keeps pace with the run's length.
SECONDS_PER_START, FEWEST_STARTS, MOST_OFF_POLICY = 5, 10, 16
MOST_FROM_A_RECORDING = 256

# By demon, the mean squared error and the variance of the return.
ErrorsByDemon = dict[str, tuple[float, float]]
# The contents of a source's files, in order.
Files = Sequence[bytes]


class Recorded(NamedTuple):
    paths: tuple[str, ...]  # on the sweep's own machine, for messages
    digest: str
    table: TableOptions


class Emulated(NamedTuple):
    seed: int
    seconds: float
    hardware: Hardware
    world: str


class JobResult(NamedTuple):
    scores: ErrorsByDemon
    failure: str = ""
    exit_status: int = 0


@dataclass(frozen=True)
class Job:
    config: ConfigFile
    source: Recorded | Emulated
    demons: tuple[str, ...]
    code: str

    def key(self) -> str:
        """Changes with all that can change the result, but not with a comment or a file's name."""
        source = self.source
        data = (
            source[1:]
            if isinstance(source, Recorded)
            else (*source[:2], source.hardware.to_json(), source.world)
        )
        config = self.config.value.model_dump(mode="json", exclude_unset=True, warnings=False)
        libraries = build_id().split()[1:]
        described = json.dumps([config, data, self.demons, self.code, libraries])
        return hashlib.sha256(described.encode()).hexdigest()[:32]


def run_job(job: Job, files: Files) -> JobResult:
    if job.code != code_id():
        return JobResult({}, "The worker has another version of robotd. Install the same one there.", 1)
    loop = job.config.value.loop.model_copy(update={"threads": 1})  # The jobs are what runs in parallel.
    config = replace(job.config, value=job.config.value.model_copy(update={"loop": loop}))
    with tempfile.TemporaryDirectory(prefix="robotd-sweep-") as name:
        originals = job.source.paths if isinstance(job.source, Recorded) else ()
        paths = [
            Path(name, Path(original).name) for original in originals
        ]  # A bag's files go by their names.
        try:
            for path, contents in zip(paths, files, strict=True):
                path.write_bytes(contents)
            if isinstance(job.source, Recorded):
                return JobResult(_score_recorded(config, job.source, paths, job.demons))
            return JobResult(_score_emulated(config, job.source, Path(name) / "world.yaml", job.demons))
        except RobotdError as error:
            message, status = str(error), error.exit_status
        except Exception as error:  # noqa: BLE001 (whatever goes wrong here, the other jobs go on)
            message, status = f"{type(error).__name__}: {error}", 1
    for original in originals[:1]:
        message = message.replace(f"{name}/", original.removesuffix(Path(original).name))
        message = message.replace(name, str(Path(original).parent))
    return JobResult({}, message, status)


def _score_recorded(
    config: ConfigFile, source: Recorded, paths: Sequence[Path], names: Sequence[str]
) -> ErrorsByDemon:
    scores, playback = Scores(names), open_playback(paths, config, source.table)
    elapsed_ns = play(playback, [scores])
    errors = _late_errors(scores.finish(), elapsed_ns / 1e9)
    blueprint, scoreboard = playback.agent.blueprint, playback.agent.scoreboard
    demons = _off_policy(blueprint, names)
    # The first ones, since an even sample of those tested would differ between settings.
    demons = demons[np.isfinite(scoreboard.figures(blueprint.slot_of[demons])[0])][:MOST_FROM_A_RECORDING]
    moments = moments_of(scoreboard.sums[blueprint.slot_of[demons]]).tolist()
    for demon, mse, variance in zip(demons.tolist(), *moments, strict=True):
        errors[blueprint.catalog.name(demon)] = mse, variance
    return errors


def _score_emulated(config: ConfigFile, source: Emulated, world: Path, names: Sequence[str]) -> ErrorsByDemon:
    world.write_text(source.world, encoding="utf-8")
    sim = config.value.sim.model_copy(update={"world": str(world)})
    config = replace(config, value=config.value.model_copy(update={"sim": sim}))
    simulation = Simulation(build_for_hardware(config, source.hardware), source.seed)

    scorer, ticks = Scorer(names), round(source.seconds * config.value.loop.rate_hz)
    for _ in range(ticks):
        simulation.step(resume_if_paused(simulation))
        simulation.core.events.clear()
        scorer.add(simulation.core.agent)
    on_policy = _late_errors(scorer.finish(), ticks * simulation.core.blueprint.period_ns / 1e9)
    return on_policy | _score_off_policy(simulation, names, source.seconds)


def _late_errors(scores: dict[str, Score], seconds: float) -> ErrorsByDemon:
    # The second half says what a setting has learned, rather than how it began.
    half_s = round(seconds, 3) / 2 // WINDOW_S * WINDOW_S
    late = {name: score.after(half_s) for name, score in scores.items()}
    return {name: (score.mse, score.variance) for name, score in late.items() if score.ticks}


def _off_policy(blueprint: Blueprint, names: Sequence[str]) -> Slots:
    wanted = [demon for name in names for demon in demons_named(blueprint, name)] or range(blueprint.n_demons)
    return np.intersect1d(wanted, np.flatnonzero(~is_on_policy(blueprint))).astype(np.intp)


def _score_off_policy(simulation: Simulation, names: Sequence[str], learned_s: float) -> ErrorsByDemon:
    """By following each policy from sampled states."""
    candidates = _off_policy(simulation.core.blueprint, names)
    demons, starts = spread(candidates, MOST_OFF_POLICY), min(int(learned_s / SECONDS_PER_START), STARTS)
    if not demons or starts < FEWEST_STARTS:
        return {}
    scores = {}
    for name, tested in evaluate(simulation, demons, starts=starts, against_random=False).items():
        if (score := score_of(tested.own)).ticks >= FEWEST_STARTS:
            scores[name] = score.mse, score.variance
    return scores
