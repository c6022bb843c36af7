"""Describes a running core as the records of a recording."""

import time
import uuid
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robotd import __version__
from robotd.compiler.blueprint import Blueprint
from robotd.core.agent import Agent
from robotd.core.core import Core
from robotd.horde import excerpt
from robotd.persistence.checkpoint_contents import read_demons
from robotd.persistence.recording_build import build_id, cpu_id
from robotd.robot.controls import Control
from robotd.store.lineage import Lineage
from robotd.store.trace_format import FORMAT_VERSION, HOST_FAULTS, HordePart, Reason, Setup, Sync, Tick

# The sample's weights open every file, and are copied within one tick.
MAX_SAMPLE_BYTES = 2_000_000
MAX_PLANNER_BYTES = 4_000_000
SMALL_HORDE = 64
LARGE_HORDE_SAMPLE = 16
EXACT, KEPT = "exact/", "kept/"

# All that a tick's record is made of, copied out of the core but not yet encoded.
Draft = tuple[Any, ...]


def included_slots(blueprint: Blueprint) -> NDArray[np.intp]:
    """The demons whose state a recording holds."""
    sample = blueprint.slot_of[np.array(sample_demons(blueprint), np.intp)]
    planned = planner_slots(blueprint) if planners_fit(blueprint) else sample
    return np.unique(np.concatenate([sample, planned, blueprint.probes.slots])).astype(np.intp)


def planner_slots(blueprint: Blueprint) -> NDArray[np.int32]:
    demons = [spec.demons.ravel() for spec in blueprint.learners]
    return blueprint.slot_of.take(np.concatenate([np.zeros(0, np.int32), *demons]))


def planners_fit(blueprint: Blueprint) -> bool:
    return blueprint.shape.demon_bytes * len(planner_slots(blueprint)) <= MAX_PLANNER_BYTES


def exact_state(agent: Agent, slots: NDArray[np.intp]) -> dict[str, NDArray[Any]]:
    return {EXACT + name: array for name, array in excerpt.take(agent.horde, slots).items()}


def sample_demons(blueprint: Blueprint) -> list[int]:
    """All of a small horde. Of a large one, some watched demons and some spread over the rest."""
    fitting = max(1, MAX_SAMPLE_BYTES // blueprint.shape.demon_bytes)
    if blueprint.n_demons <= min(fitting, SMALL_HORDE):
        return list(range(blueprint.n_demons))
    count = min(fitting, LARGE_HORDE_SAMPLE)
    watched = blueprint.watched[: (count + 1) // 2].tolist()
    spread = np.linspace(blueprint.n_demons - 1, 0, count - len(watched)).astype(int).tolist()
    return sorted({*watched, *spread})


def horde_layout(blueprint: Blueprint) -> str:
    banks = blueprint.banks
    return f"{excerpt.VERSION}-{zlib.crc32(banks.key.tobytes() + banks.size.astype(np.int64).tobytes()):08x}"


def input_crc(base: bytes, imu: bytes) -> int:
    return zlib.crc32(imu, zlib.crc32(base))


def encode_tick(draft: Draft) -> bytes:
    number, base, imu, controls, sent, learning, action, behavior, limit, work_us, *rest = draft
    readings, predictions, notes = rest
    return Tick(
        number, 0, base, imu, controls, sent, learning, action, behavior, limit, work_us,
        input_crc(base, imu), zlib.crc32(readings), predictions, notes,
    ).encode()  # fmt: skip


class Scribe:
    """Demons learn independently of each other, but for the predictions that the agent reads.

    So the state of those and of a small sample lets a recording of any horde be verified by itself.
    """

    def __init__(
        self,
        core: Core,
        blueprint: Blueprint,
        lineage: Lineage,
        resumed_from: Sequence[str],
        run: str = "",
        version: int = FORMAT_VERSION,
    ) -> None:
        """The core must be running `blueprint` by the first sync or tick."""
        self._core = core
        assert blueprint.hardware is not None
        sample = np.array(sample_demons(blueprint), np.intp)
        self._sample_slots = blueprint.slot_of[sample].astype(np.intp)
        self._included_slots = included_slots(blueprint)
        self._included_names = [blueprint.slot_name(slot) for slot in self._included_slots]
        self._layout = horde_layout(blueprint)
        self.host_faults: list[tuple[str, str]] = []  # for the next tick
        self.run = run or uuid.uuid4().hex
        self._setup = Setup(
            format=version,
            robotd=__version__,
            build=build_id(),
            cpu=cpu_id(),
            run=self.run,
            unix_time=0,
            lineage=lineage,
            seed=core.agent.seed,
            config_file=blueprint.config.file,
            config=blueprint.config.text,
            hardware=blueprint.hardware.to_json(),
            streamed=list(core.robot.signal_names),
            sample=[blueprint.catalog.name(demon) for demon in sample.tolist()],
            resumed_from=list(resumed_from),
        )

    def setup(self) -> bytes:
        self._setup.unix_time = time.time()
        return self._setup.model_dump_json().encode()

    def sync(self, reason: Reason, horde_part: HordePart) -> bytes:
        core, slots = self._core, self._included_slots
        sync = Sync(reason, core.tick, core.snapshot(), horde_part)
        if horde_part != "unchanged":
            sync.arrays = {KEPT + name: a for name, a in core.agent.keepsakes.arrays(passing=True).items()}
        if horde_part == "included":
            sync.names, sync.slots, sync.layout = self._included_names, slots.tolist(), self._layout
            sync.arrays["weights"], sync.arrays["traits"] = read_demons(core.agent, slots)
            sync.arrays |= exact_state(core.agent, slots)
        return sync.encode()

    def draft(
        self, base: bytes, imu: bytes, controls: Sequence[Control], sent: bytes, limit: int, work_us: int
    ) -> Draft:
        """The tick that the core has just learned from."""
        core = self._core
        agent = core.agent
        action, behavior = agent.choice if core.learning else (-1, None)
        notes = agent.tape.notes.copy() if core.learning else {}
        if self.host_faults:
            notes[HOST_FAULTS], self.host_faults = self.host_faults, []
        return (
            core.tick - 1, base, imu, tuple(controls), sent, core.learning, action,
            b"" if behavior is None else behavior.tobytes(), limit, work_us,
            core.robot.readings.tobytes(), agent.horde.predictions[self._sample_slots].tobytes(), notes,
        )  # fmt: skip
