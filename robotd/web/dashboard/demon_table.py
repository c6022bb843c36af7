"""The dashboard's table: every demon's question and latest figures, searched and sorted at any size."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from robotd.arrays import Mask, Singles, Slots
from robotd.compiler.build import build_for_hardware
from robotd.compiler.catalog import GENERATED_LABEL, Axis, Catalog, Family
from robotd.compiler.questions import Question, mentioning, question_of
from robotd.config.loader import parse_config
from robotd.curiosity.questions import Questions, with_own_questions
from robotd.curiosity.weeding import VERDICTS
from robotd.daemon.telemetry import DEMON_COLUMNS
from robotd.robot.hardware import hardware_from_json

PAGE_ROWS = 12
_IN_WORDS = {"unjudged": "not judged yet", "learning": "still learning", "untested": "too little evidence"}
# By verdict. A negative one counts from the end.
_REMARKS = [
    *(_IN_WORDS.get(verdict, verdict) for verdict in VERDICTS),
    *(f"new: the last was {verdict}" for verdict in VERDICTS[:0:-1]),
]


class DemonTable:
    """One config's demons. It compiles the config as the daemon did, to know what was generated."""

    def __init__(self, about: dict[str, Any], config_text: str) -> None:
        config = parse_config(config_text, about["config_file"])
        blueprint = with_own_questions(build_for_hardware(config, hardware_from_json(about["hardware"])))
        self._blueprint, self.config, self.catalog = blueprint, blueprint.config, blueprint.catalog
        self.columns = np.full((len(DEMON_COLUMNS), self.catalog.count), np.nan, np.float32)
        self.weeding: dict[str, Any] | None = None
        self._verdicts = np.zeros(self.catalog.count, np.int8)
        self._members = np.full(self.catalog.count, -1, np.int32)  # by demon, its place in the pool
        if blueprint.pool is not None:
            self._questions, self._bank_of = Questions(blueprint), blueprint.pool.bank_of
            self._members[blueprint.demon_at[blueprint.pool.slots]] = np.arange(len(self._bank_of))

    def question(self, demon: int) -> Question:
        return question_of(self._blueprint, demon)

    def take_pool(self, head: dict[str, Any], body: bytes) -> None:
        targets, options, verdicts = np.frombuffer(body, np.int64).reshape(3, -1)
        demons, questions = slice(head["first"], head["first"] + len(targets)), self._questions
        slots, members = self._blueprint.slot_of[demons], self._members[demons]
        changed = members[(questions.targets[slots] != targets) | (questions.options[slots] != options)]
        questions.targets[slots], questions.options[slots], self._verdicts[demons] = (
            targets,
            options,
            verdicts,
        )
        if len(changed):
            questions.pose(changed)
            questions.pose_options(np.unique(self._bank_of[changed]))
        self.weeding = {"pool": len(self._bank_of), "last_round": head["last_round"]}

    def page(
        self, query: str, sort: str, descending: bool, first: int, held: Sequence[str]
    ) -> dict[str, Any]:
        """With `held`, the page has just those demons, in that order."""
        found = search(self.catalog, query, self._mentioning)
        first = max(0, min(first, len(found) - 1)) // PAGE_ROWS * PAGE_ROWS
        columns = self.columns.copy()  # The feed goes on changing them.
        if not (page := [demon for name in held if (demon := self.catalog.find(name)) is not None]):
            if sort in DEMON_COLUMNS:
                values = columns[DEMON_COLUMNS.index(sort), found]
                page = found[ranked(values, descending, first, PAGE_ROWS)].tolist()
            else:
                page = (np.flip(found) if descending else found)[first : first + PAGE_ROWS].tolist()
        rows = [
            {
                "name": self.catalog.name(demon),
                "question": self.question(demon).caption,
                "remark": _REMARKS[self._verdicts[demon]] if self._members[demon] >= 0 else None,
                **dict(zip(DEMON_COLUMNS, columns[:, demon].tolist(), strict=True)),
            }
            for demon in page
        ]
        counts = {"found": max(len(found), len(rows)), "total": self.catalog.count}
        return {"rows": rows, "first": first, "page_rows": PAGE_ROWS, **counts}

    def _mentioning(self, word: str) -> Mask:
        judged = np.array([word in re.findall(r"\w+", remark) for remark in _REMARKS])[self._verdicts]
        found: Mask = mentioning(self._blueprint, word) | (judged & (self._members >= 0))
        return found


MOST_WORDS = 12
_SEPARATORS = re.compile(r"[\s\[\],]+")
_MOST_DIGITS = 9


def search(catalog: Catalog, query: str, mentions: Callable[[str], Mask]) -> Slots:
    """The demons that have every word in their name or otherwise mention it, in any case.

    A whole name finds just that demon. No name is spelt out, since there may be millions.
    """
    if (demon := catalog.find(query.strip())) is not None and catalog.family_of(demon).axes:
        return np.array([demon])
    words = [word for word in _SEPARATORS.split(query.replace("β=", "beta=").lower()) if word][:MOST_WORDS]
    found = np.ones(catalog.count, np.bool_)
    for word in words:
        holding = mentions(word)
        for family in catalog.families.values():
            members = holding[family.first : family.first + family.size]
            members |= word in family.name.lower() or _members_with(family, word)
        found &= holding
    return np.flatnonzero(found)


def ranked(values: Singles, descending: bool, first: int, count: int) -> Slots:
    """A page of the places that a stable sort would give, with unknown values last."""
    keys = np.where(np.isnan(values), np.inf, -values if descending else values)
    if (end := min(first + count, len(keys))) <= first:
        return np.zeros(0, np.intp)
    last = np.partition(keys, end - 1)[end - 1]
    ahead = np.flatnonzero(keys < last)
    ahead = ahead[np.argsort(keys[ahead], kind="stable")]
    return np.concatenate([ahead, np.flatnonzero(keys == last)[: end - len(ahead)]])[first:]


def _members_with(family: Family, word: str) -> Mask:
    members = np.zeros((), np.bool_)
    for axis in family.axes:
        members = np.logical_or.outer(members, _positions_with(axis, word))
    return members.ravel()


def _positions_with(axis: Axis, word: str) -> Mask:
    if axis.labels:
        return np.array([word in f"{axis.key}={label}".lower() for label in axis.labels])
    # A generated label is a stem and a number, which is matched by arithmetic.
    stem, letters = f"{axis.key}={GENERATED_LABEL}", word.rstrip("0123456789")
    digits = word[len(letters) :]
    found = np.full(axis.size, word in stem)
    if not (0 < len(digits) <= _MOST_DIGITS and stem.endswith(letters)):
        return found
    numbers = np.arange(axis.size, dtype=np.int32)
    for shift in range(len(str(axis.size)) - len(digits) + 1):
        leading = numbers // 10**shift
        long_enough = (leading >= 10 ** (len(digits) - 1)) | (shift == 0 and len(digits) == 1)
        found |= long_enough & ((leading if letters else leading % 10 ** len(digits)) == int(digits))
    return found
