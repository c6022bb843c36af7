"""The ranges of the tiled signals: it keeps those that a table gave, and tells of any that does not fit."""

import math

import numpy as np

from robotd.arrays import Floats, Indices
from robotd.compiler.blueprint import Blueprint
from robotd.events import Event
from robotd.expressions.program import reach
from robotd.expressions.syntax import Op
from robotd.features.derived import interval_of, timer_name
from robotd.features.groups import Origin, TiledSignal
from robotd.hashing import key_of
from robotd.jit import njit
from robotd.parts import AgentView, Part, State

SAMPLE_TICKS = 25
SAMPLES_A_VERDICT = 80
# A value is outside once it is this share of the range beyond an end.
MARGIN = 0.1
# A range is too narrow if this share of the values is outside, and under a tenth as many are inside.
OUTSIDE_SHARE = 0.25
# It is too wide if, after this many samples, they all lie within this share of it.
SLIVER_SAMPLES, SLIVER_SHARE = 480, 0.01

_COUNT, _OUTSIDE, _INSIDE, _LEAST, _MOST = range(5)


@njit(cache=True)
def tally(values: Floats, registers: Indices, rows: Indices, scales: Floats, tallies: Floats) -> None:
    for k in range(len(registers)):
        value, low, span = values[registers[k]], scales[rows[k], 0], scales[rows[k], 1]
        if np.isfinite(value):
            tallies[k, _COUNT] += 1
            tallies[k, _OUTSIDE] += not -MARGIN * span <= value - low <= (1 + MARGIN) * span
            tallies[k, _INSIDE] += 0 < value - low < span
            tallies[k, _LEAST] = min(tallies[k, _LEAST], value)
            tallies[k, _MOST] = max(tallies[k, _MOST], value)


def _is_watched(blueprint: Blueprint, axis: TiledSignal) -> bool:
    """A timer, or a count that a recursive signal keeps, is meant to run past its range."""
    registers = blueprint.program.registers
    behind = reach(registers, [axis.signal.register])
    counts = any(timer_name(registers, at) or registers[at].op == Op.FEEDBACK for at in behind)
    return axis.origin in (Origin.WRITTEN, Origin.SURVEYED) and not counts


class Ranges(Part):
    def __init__(self, agent: AgentView) -> None:
        self._blueprint = blueprint = agent.blueprint
        self._events, self._scales = agent.events, blueprint.features.scales
        axes, self._keys = blueprint.features.axes, blueprint.identity.registers
        self._surveyed = {
            row: self._scales[row].copy() for row, axis in enumerate(axes) if axis.origin is Origin.SURVEYED
        }
        self.states = [
            State(
                f"the range of {axes[row].signal.text}",
                key_of("range", int(self._keys[axes[row].signal.register])),
                {"low_and_span": self._scales[row]},
            )
            for row in self._surveyed
        ]
        self._rows = np.array(
            [row for row, axis in enumerate(axes) if _is_watched(blueprint, axis)], np.int32
        )
        self._registers = np.array([axes[row].signal.register for row in self._rows], np.int32)
        self._tallies = np.zeros((len(self._rows), 5))
        self._tallies[:, _LEAST], self._tallies[:, _MOST] = math.inf, -math.inf
        self.arrays = self._registers, self._rows, self._scales, self._tallies
        self._samples = 0
        self._told: set[int] = set()
        known = blueprint.environment.ranges_of(blueprint.readings)
        self._usual = [interval_of(blueprint.program.registers, at, known) for at in self._registers.tolist()]
        # A sensor may rest for long, so a range that is about its usual one is never too wide.
        self._may_be_too_wide = np.array(
            [
                axes[row].origin is Origin.WRITTEN
                and (usual is None or self._scales[row, 1] > 4 * (usual[1] - usual[0]))
                and blueprint.program.inputs_of([axes[row].signal.register]) <= {*blueprint.readings.values()}
                for row, usual in zip(self._rows, self._usual, strict=True)
            ],
            np.bool_,
        )

    @classmethod
    def warm_up(cls, agent: AgentView) -> None:
        none = np.zeros(0, np.int32)
        tally(agent.machine.values, none, none, np.zeros((0, 2)), np.zeros((0, 5)))

    def after_step(self, agent: AgentView) -> None:
        if not agent.steps % SAMPLE_TICKS:
            tally(agent.machine.values, *self.arrays)
            self._samples += 1
            if not self._samples % SAMPLES_A_VERDICT:
                self._judge()

    def quiet_ticks(self, steps: int) -> int:
        """Those before the next verdict, which a compiled loop may sample by itself."""
        return (
            SAMPLE_TICKS * (SAMPLES_A_VERDICT - self._samples % SAMPLES_A_VERDICT) - steps % SAMPLE_TICKS - 1
        )

    def count_quiet_ticks(self, steps_before: int, count: int) -> None:
        self._samples += (steps_before % SAMPLE_TICKS + count) // SAMPLE_TICKS

    def loaded(self, agent: AgentView) -> None:
        """A signal that never varied in the earlier table got no range from it."""
        for row, surveyed in self._surveyed.items():
            if not (np.isfinite(self._scales[row]).all() and self._scales[row, 1] > 0):
                self._scales[row] = surveyed

    def inherit(self, old: "Ranges") -> None:
        self._told = old._told

    def _judge(self) -> None:
        count, outside, inside, least, most = self._tallies.T
        narrow = (
            (outside > OUTSIDE_SHARE * count) & (10 * inside < outside) & (count >= SAMPLES_A_VERDICT / 2)
        )
        sliver = (least < most) & (most - least < SLIVER_SHARE * self._scales[self._rows, 1])
        for k in np.flatnonzero(
            narrow | (sliver & self._may_be_too_wide & (count >= SLIVER_SAMPLES))
        ).tolist():
            axis = self._blueprint.features.axes[self._rows[k]]
            if (key := axis.signal.key(self._keys)) not in self._told:
                self._told.add(key)
                self._tell(k, axis, "stays outside" if narrow[k] else "uses only a sliver of")

    def _tell(self, k: int, axis: TiledSignal, fault: str) -> None:
        (low, span), (least, most) = self._scales[self._rows[k]].tolist(), self._tallies[k, _LEAST:].tolist()
        fitting = _rounded_out(least, most)
        # What a short run shows of a battery, say, would not fit for long.
        if (usual := self._usual[k]) and usual[0] <= least and most <= usual[1]:
            fitting = list(usual)
        cure = f"Try [{fitting[0]:.12g}, {fitting[1]:.12g}]."
        if axis.origin is Origin.SURVEYED:
            cure = f"The range came with the saved weights. Start afresh to get a new one, or give it. {cure}"
        message = (
            f"'{axis.signal.text}' {fault} its range [{low:g}, {low + span:g}], so its tiles tell little."
        )
        fields = {
            "signal": axis.signal.text,
            "range": [low, low + span],
            "seen": [least, most],
            "fits": fitting,
        }
        self._events.append(
            Event("range_does_not_fit", "warning", {"message": f"{message} {cure}", **fields})
        )


def _rounded_out(least: float, most: float) -> list[float]:
    width = most - least or abs(most) / 10 or 1.0
    if not 1e-300 < width < 1e300:
        return [least, most]
    step = 10.0 ** math.floor(math.log10(width / 2))
    return [float(f"{step * end:.12g}") for end in (math.ceil(least / step) - 1, math.floor(most / step) + 1)]
