"""Search and sort among any number of demons. Only the names on the page asked for are ever spelt out."""

import re

import numpy as np
from numpy.typing import NDArray

from robotd.arrays import Mask
from robotd.compiler.catalog import GENERATED_LABEL, Axis, Catalog, Family

MOST_WORDS = 12
_SEPARATORS = re.compile(r"[\s\[\],]+")
_MOST_DIGITS = 9


def search(catalog: Catalog, query: str) -> NDArray[np.intp]:
    """The demons whose names hold every word, in any case. A whole name finds just that demon."""
    if (demon := catalog.find(query.strip())) is not None and catalog.family_of(demon).axes:
        return np.array([demon])
    words = [word for word in _SEPARATORS.split(query.replace("β=", "beta=").lower()) if word][:MOST_WORDS]
    found = np.ones(catalog.count, np.bool_)
    for family in catalog.families.values():
        members = found[family.first : family.first + family.size]
        for word in words:
            if word not in family.name.lower():
                members &= _members_with(family, word)
    return np.flatnonzero(found)


def ranked(values: NDArray[np.float32], descending: bool, first: int, count: int) -> NDArray[np.intp]:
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
