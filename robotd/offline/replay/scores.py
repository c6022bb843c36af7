"""Scores a playback's on-policy demons, a block at a time."""

from collections.abc import Sequence

import numpy as np

from robotd.offline.replay.blocks import Block
from robotd.scoring.scorers import MOST_DEMONS, Scorer


class Scores:
    def __init__(self, names: Sequence[str] = (), *, most: int = MOST_DEMONS) -> None:
        self._scorer = Scorer(names, most=most)
        self.finish = self._scorer.finish

    def follow(self, block: Block) -> None:
        self._places = block.keep_tracks(self._scorer.follow(block.agent))

    def add(self, block: Block) -> None:
        steps = np.flatnonzero(block.stepped[: block.count])
        self._scorer.add_many(block.tracks(self._places), steps, block.weeded(self._places))
