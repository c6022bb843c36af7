import math

import numpy as np
import pytest

from robotd.errors import InputError
from robotd.features.tiles import TileCoder, Tiling


def encode(coder, *values):
    active = np.empty(coder.n_active, np.int32)
    assert coder.encode(np.array(values, dtype=float), active)
    return active


def test_groups_and_tilings_use_every_feature_of_their_own_block():
    coder = TileCoder([Tiling([0, 1], [0, -1], [1, 1], [3, 2], 4), Tiling([1], [-1], [1], [5], 3)])
    assert (coder.n_features, coder.n_active) == (4 * 6 + 3 * 5, 7)
    seen = np.array([encode(coder, x, y) for x in np.linspace(0, 1, 30) for y in np.linspace(-1, 1, 30)])
    assert [feature for tiling in seen.T for feature in np.unique(tiling)] == list(range(coder.n_features))


def test_one_tiling_is_equal_bins_and_the_outside_goes_to_the_edge():
    coder = TileCoder([Tiling([0], [10], [50], [4], 1)])
    values = [-1e308, 10, 19.9, 20, 39.9, 40, 50, 1e308]
    assert [encode(coder, value)[0] for value in values] == [0, 0, 0, 1, 2, 3, 3, 3]


@pytest.mark.parametrize("tilings", [1, 2, 3, 8, 15])
@pytest.mark.parametrize("bins", [2, 3, 6])
def test_a_flag_separates_in_every_tiling(tilings, bins):
    coder = TileCoder([Tiling([0, 1], [0, 0], [1, 1], [4, bins], tilings)])
    assert np.all(encode(coder, 0.3, 0) != encode(coder, 0.3, 1))


@pytest.mark.parametrize("tilings", [3, 6, 8])
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_overlap_falls_by_one_tiling_per_cell_along_each_axis(tilings, axis):
    cells = 3 * tilings + 1
    coder = TileCoder([Tiling([0, 1, 2], [0] * 3, [cells] * 3, [4] * 3, tilings)])
    start = np.full(3, 2.5)
    for distance in range(tilings + 1):
        shared = encode(coder, *start) == encode(coder, *(start + distance * np.eye(3)[axis]))
        assert shared.sum() == tilings - distance


def test_offsets_do_not_favor_the_diagonal():
    coder = TileCoder([Tiling([0, 1], [0, 0], [41, 41], [6, 6], 8)])

    def overlap(dx, dy):
        starts = [(x + 0.5, 16.5) for x in range(16, 24)]
        return [int((encode(coder, x, y) == encode(coder, x + dx, y + dy)).sum()) for x, y in starts]

    # Equal offsets would share anything from 0 to 4 tilings, depending on the start.
    assert set(overlap(4, 4) + overlap(4, -4)) <= {1, 2, 3}


@pytest.mark.parametrize("bad", [math.nan, math.inf])
def test_a_value_that_is_not_finite_changes_nothing(bad):
    coder = TileCoder([Tiling([0], [0], [1], [4], 2), Tiling([1], [0], [1], [4], 2)])
    active = np.full(4, -1, np.int32)
    assert not coder.encode(np.array([0.5, bad]), active)
    assert active.tolist() == [-1] * 4


def test_no_groups_give_one_constant_feature():
    assert (TileCoder([]).n_features, encode(TileCoder([])).tolist()) == (1, [0])


def test_too_many_features_are_refused():
    with pytest.raises(InputError, match="limit"):
        TileCoder([Tiling(range(8), [0] * 8, [1] * 8, [4096] * 8, 8)])
