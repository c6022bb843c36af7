import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from robotd.compiler.catalog import Catalog, Family
from robotd.config.loader import parse_config
from robotd.web.dashboard.demon_table import ranked, search


def by_name(catalog, query):
    return search(catalog, query, lambda _: np.zeros(catalog.count, bool))


def catalog_of(demons):
    return Catalog(parse_config(f"demons: {demons}", "test.yaml").value.demons)


CATALOG = catalog_of(
    """{Bump: {beta: [0.1, 0.02], z: [wall, "max(wall, ir_left)"]}, bump2: {beta: 0.1, z: wall},
    pool: {pi: {random: 11}, z: {random: 102}}}"""
)
NAMES = [CATALOG.name(demon) for demon in range(CATALOG.count)]
WORDS = "bump BUMP o 0 1 00 01 10 101 102 m1 m0 random10 z=random1 pi=random1 =r z=1 0.02 ir_left max( 2x ²"


@given(st.lists(st.sampled_from([*WORDS.split(), "9" * 30]), max_size=3))
def test_search_finds_what_spelling_out_every_name_would(words):
    expected = [at for at, name in enumerate(NAMES) if all(word.lower() in name.lower() for word in words)]
    assert by_name(CATALOG, " ".join(words)).tolist() == expected


@pytest.mark.parametrize("name", ["pool[pi=random1,z=random1]", "Bump[beta=0.1,z=max(wall, ir_left)]"])
def test_a_whole_name_finds_just_that_demon(name):
    assert by_name(CATALOG, f" {name} ").tolist() == [NAMES.index(name)]


def test_a_search_among_a_million_spells_no_name(monkeypatch):
    million = catalog_of("{pool: {beta: 0.1, z: {random: 1000000}}}")
    monkeypatch.delattr(Family, "member_name")
    assert by_name(million, "random99999").tolist() == [99999, *range(999990, 1000000)]


@given(st.lists(st.sampled_from([0, 1, -2, 3.5, np.nan]), max_size=30), st.booleans(), st.integers(0, 32))
def test_a_page_is_a_slice_of_the_stable_sort(values, descending, first):
    values = np.array(values, np.float32)
    order = np.argsort(-values if descending else values, kind="stable")
    assert ranked(values, descending, first, 5).tolist() == order[first : first + 5].tolist()
