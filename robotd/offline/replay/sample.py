"""An even sample of a playback's ticks, of bounded size: features, predictions and exact true returns.

Between two sampled ticks, a return's terms are summed as they pass. So thinning loses none of them.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robotd.arrays import Floats, Indices, Singles
from robotd.compiler.blueprint import Blueprint
from robotd.compiler.catalog import spread
from robotd.compiler.questions import Question, question_of
from robotd.jit import njit
from robotd.offline.replay.blocks import Block
from robotd.scoring.returns import BETA, TRACKS, R, Z, baselines, true_returns
from robotd.scoring.tap import is_on_policy

MOST_DEMONS = 256
MOST_ROWS = 2**16
_MOST_DEMON_ROWS, _MOST_FEATURES = 2**22, 2**23
GAIN, ENDING = range(2)
READING, MEAN = len(TRACKS), len(TRACKS) + 1
_CLOSED = 1 - 1e-12  # After such an ending nothing counts, not even a break.


@njit(cache=True)
def _add_terms(tracks: Floats, first_tick: int, stride: int, steps: Floats) -> None:
    row = (first_tick + stride - 1) // stride
    for at in range(tracks.shape[1]):
        if first_tick + at > row * stride:
            row += 1
        ending, beta = steps[ENDING, row], tracks[BETA, at]
        if ending < _CLOSED:
            steps[GAIN, row] += (1 - ending) * (tracks[R, at] + beta * tracks[Z, at])
            steps[ENDING, row] = ending + (1 - ending) * beta


def _resized(array: NDArray[Any], rows: int) -> NDArray[Any]:
    """Along the last axis, with zeros for what is new."""
    resized = np.zeros((*array.shape[:-1], rows), array.dtype)
    resized[..., : array.shape[-1]] = array[..., :rows]
    return resized


@dataclass
class Course:
    """One demon's part of the sample."""

    key: int
    question: Question
    tracks: Singles  # [TRACKS and then READING and MEAN, row]
    steps: Floats  # [GAIN or ENDING, row]: the r and β of one long step from the row before
    so_far: Floats = field(default_factory=lambda: np.zeros(3))  # for the running mean

    def returns(self, rows: int) -> Floats:
        """As far as they are known from the first so many rows."""
        gain, ending = self.steps[:, :rows]
        returns: Floats = true_returns(gain, np.zeros(rows), np.where(ending > _CLOSED, 1, ending))
        return returns

    def blank(self, rows: slice) -> None:
        self.tracks[:, rows] = self.steps[:, rows] = np.nan

    def halve(self) -> None:
        first, second = self.steps[:, 1::2], self.steps[:, 2::2]
        with np.errstate(invalid="ignore"):
            joined = np.where(first[ENDING] > _CLOSED, first, first + (1 - first[ENDING]) * second)
        self.tracks, self.steps = self.tracks[:, ::2], np.hstack([self.steps[:, :1], joined])


class Sample:
    """Reads the span's blocks. Row i is its tick i × `stride`. A demon is kept from its last question on."""

    def __init__(self) -> None:
        self.courses: dict[str, Course] = {}
        self.wanted: Iterable[int] = ()  # demons to take besides an even choice; set it before `follow`
        self.ticks, self.stride = 0, 1
        self.features_from = 0  # the first row with the present features and actions
        self.times_s: Floats = np.zeros(1)
        self.actions: Indices = np.zeros(1, np.int32)
        self.active: Indices = np.zeros((0, 1), np.int32)  # [feature, row]
        self._coding: object = None
        self._most_rows = MOST_ROWS

    @property
    def rows(self) -> int:
        return -(-self.ticks // self.stride)

    def follow(self, block: Block) -> None:
        if not block.in_span:
            return
        self.agent, blueprint = block.agent, block.agent.blueprint
        on_policy = is_on_policy(blueprint)
        chosen = {
            *spread(np.flatnonzero(on_policy), MOST_DEMONS),
            *filter(on_policy.__getitem__, self.wanted),
        }
        self._demons = {blueprint.catalog.name(demon): demon for demon in sorted(chosen)}
        self._places, block.keeps_features = block.keep_tracks(self._demons.values()), True
        gone = [name for name in self.courses if name not in self._demons]
        for name in gone[: max(0, len(gone) + len(chosen) - MOST_DEMONS)]:
            del self.courses[name]
        count = len(self.courses.keys() | self._demons.keys())
        fitting = min(
            _MOST_DEMON_ROWS // max(MOST_DEMONS // 4, count), _MOST_FEATURES // blueprint.shape.n_active
        )
        self._most_rows = min(self._most_rows, 2 ** max(1, round(np.log2(max(1, fitting)))))
        while self.ticks > self._most_rows * self.stride:
            self._halve()
        self._take_features(blueprint)
        keys = blueprint.keys()[0]
        for name, demon in self._demons.items():
            key, question = int(keys[blueprint.slot_of[demon]]), question_of(blueprint, demon)
            if not (course := self.courses.get(name)) or (course.key, course.question) != (key, question):
                self._begin(name, key, question)
        self._resize()

    def add(self, block: Block) -> None:
        if not block.in_span:
            return
        while self.ticks + block.count > self._most_rows * self.stride:
            self._halve()
        taken = slice(-self.ticks % self.stride, block.count, self.stride)
        first, first_tick = self.rows, self.ticks
        self.ticks += block.count
        rows = slice(first, self.rows)
        self.times_s[rows], self.actions[rows] = block.times_ns[taken] / 1e9, block.rows.actions[taken]
        self.active[:, rows] = block.rows.active[taken].T
        with np.errstate(over="ignore"):
            for name, tracks in zip(self._demons, block.tracks(self._places), strict=True):
                course, own = self.courses[name], np.ascontiguousarray(tracks)
                course.tracks[:READING, rows] = own[:, taken]
                course.tracks[READING:, rows] = baselines(own[R], own[Z], own[BETA], course.so_far)[:, taken]
                _add_terms(own, first_tick, self.stride, course.steps)
        for name in self.courses.keys() - self._demons.keys():
            self.courses[name].blank(slice(first, self.rows + 1))
        for place in block.weeded(self._places):
            name, demon = list(self._demons.items())[place]
            self._begin(name, self.courses[name].key, question_of(block.agent.blueprint, demon))

    def _begin(self, name: str, key: int, question: Question) -> None:
        rows = self._most_rows + 1
        course = Course(key, question, np.zeros((MEAN + 1, rows), np.float32), np.zeros((2, rows)))
        course.blank(slice(self.rows))
        self.courses[name] = course

    def _take_features(self, blueprint: Blueprint) -> None:
        features = blueprint.features
        coding = [blueprint.actions, [span.key for span in features.spans], features.scales.tolist()]
        if coding != self._coding:
            self._coding, self.features_from = coding, self.rows
            self.active = np.zeros((blueprint.shape.n_active, 1), np.int32)

    def _halve(self) -> None:
        self.stride *= 2
        self.features_from = -(-self.features_from // 2)
        self.times_s, self.actions, self.active = self.times_s[::2], self.actions[::2], self.active[:, ::2]
        for course in self.courses.values():
            course.halve()
        self._resize(max(self._most_rows, 2 * len(self.times_s) - 2))

    def _resize(self, most_rows: int = 0) -> None:
        rows = (most_rows or self._most_rows) + 1
        self.times_s, self.actions = _resized(self.times_s, rows), _resized(self.actions, rows)
        self.active = _resized(self.active, rows)
        for course in self.courses.values():
            if course.steps.shape[1] != rows:
                course.tracks, course.steps = _resized(course.tracks, rows), _resized(course.steps, rows)
