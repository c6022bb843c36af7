"""The exam of the weeding experiment. Weeding itself takes too long to pay for a short version to show it."""

import numpy as np

from robotd.horde.banks import GREEDY
from scripts.experiments import weed


def test_only_distinct_knowledge_beyond_the_reading_counts():
    reading, hidden, noise = np.random.default_rng(0).normal(size=(3, 80))
    actual = 3 * reading + hidden + noise / 2

    def demon(predicted, policy=1, at_random=actual):
        return weed.Rollouts(policy, reading, predicted, actual, at_random)

    knowing = 3 * reading + hidden
    assert weed.count_useful([demon(3 * reading), demon(knowing + 2)]) == 0
    assert weed.count_useful([demon(knowing), demon(1.01 * knowing), demon(knowing, policy=2)]) == 2
    assert [weed.count_useful([demon(knowing, GREEDY, noise + lag)]) for lag in (5, -5)] == [0, 1]


def test_weed():
    figures = weed.measure(1, short=True)
    assert figures["unweeded_touched"] == 0 and figures["unweeded_working"] > 0
