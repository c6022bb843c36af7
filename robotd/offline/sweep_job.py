"""One setting on one source of data. A job carries all that it needs, since its worker may share no disk."""

import hashlib
import json
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from robotd.config.loader import ConfigFile
from robotd.core.agent import Agent
from robotd.core.build import build_for_hardware
from robotd.core.recording_build import build_id
from robotd.errors import RobotdError
from robotd.offline.opening import TableOptions, open_playback
from robotd.offline.scoring import WINDOW_S, Scorer
from robotd.offline.simulate import Simulation
from robotd.robot.hardware import Hardware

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


class Outcome(NamedTuple):
    """By demon, the mean squared error and the variance of the return; or else why the job failed."""

    scores: dict[str, tuple[float, float]]
    failure: str = ""
    exit_status: int = 0


@dataclass(frozen=True)
class Job:
    config: ConfigFile
    source: Recorded | Emulated
    demons: tuple[str, ...]
    code: str

    def key(self) -> str:
        """Changes with all that can change the outcome, but not with a comment or a file's name."""
        source = self.source
        data = (
            source[1:]
            if isinstance(source, Recorded)
            else (*source[:2], source.hardware.to_json(), source.world)
        )
        config = self.config.value.model_dump(mode="json", exclude_unset=True, warnings=False)
        return hashlib.sha256(json.dumps([config, data, self.demons, self.code]).encode()).hexdigest()[:32]


def code_id() -> str:
    return build_id().split()[0]


def run_job(job: Job, files: Files) -> Outcome:
    if job.code != code_id():
        return Outcome({}, "The worker has another version of robotd. Install the same one there.", 1)
    with tempfile.TemporaryDirectory(prefix="robotd-sweep-") as name:
        paths = [Path(name) / f"{number:08}" for number in range(len(files))]
        try:
            for path, contents in zip(paths, files, strict=True):
                path.write_bytes(contents)
            return Outcome(_scores(job, Path(name), paths))
        except RobotdError as error:
            message, status = str(error), error.exit_status
        except Exception as error:  # noqa: BLE001 (whatever goes wrong here, the other jobs go on)
            message, status = f"{type(error).__name__}: {error}", 1
    if isinstance(job.source, Recorded):
        for path, original in zip(paths, job.source.paths, strict=True):
            message = message.replace(str(path), original)
    return Outcome({}, message, status)


def _scores(job: Job, folder: Path, paths: Sequence[Path]) -> dict[str, tuple[float, float]]:
    scorer, seconds = Scorer(job.demons), 0.0
    for agent in _ticks(job, folder, paths):
        scorer.add(agent)
        seconds += agent.blueprint.period_ns / 1e9
    # The second half says what a setting has learned, rather than how it began.
    half_s = round(seconds, 3) / 2 // WINDOW_S * WINDOW_S
    late = {name: score.after(half_s) for name, score in scorer.finish().items()}
    return {name: (score.mse, score.variance) for name, score in late.items() if score.ticks}


def _ticks(job: Job, folder: Path, paths: Sequence[Path]) -> Iterator[Agent]:
    value, source = job.config.value, job.source
    # The jobs are what runs in parallel.
    value = value.model_copy(update={"loop": value.loop.model_copy(update={"threads": 1})})
    if isinstance(source, Recorded):
        playback = open_playback(paths, replace(job.config, value=value), source.table)
        for _ in playback:
            playback.events.clear()
            yield playback.agent
        return
    world = folder / "world.yaml"
    world.write_text(source.world, encoding="utf-8")
    value = value.model_copy(update={"sim": value.sim.model_copy(update={"world": str(world)})})
    simulation = Simulation(
        build_for_hardware(replace(job.config, value=value), source.hardware), source.seed
    )
    for _ in range(round(source.seconds * value.loop.rate_hz)):
        simulation.step()
        simulation.core.events.clear()
        yield simulation.core.agent
