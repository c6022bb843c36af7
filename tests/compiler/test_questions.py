import numpy as np
import pytest

from robotd.compiler.questions import mentioning, question_of
from robotd.curiosity.questions import Questions, with_own_questions
from tests.support.agents import blueprint_of

USUAL = "Under its usual behavior, "
DRAWN = "of: {voltage: [0, 20000], wall: [0, 1000], current / 2: [0, 500]}"
MIXED = f"""
demons:
  plain: {{pi: [forward, back], horizon_s: [0.5, 2], z: [wall, bump]}}
  wild: {{pi: {{random: 6, {DRAWN}}}, z: {{random: 5, {DRAWN}}}}}
  pool: {{pi: {{random: 6, {DRAWN}}}, beta: 0.04, r: {{random: 5, {DRAWN}}}, weed: true}}
"""


@pytest.mark.parametrize(
    ("demon", "words"),
    [
        ("beta: 0.02, z: bump", USUAL + "what will bump be in about 0.5 s (β = 0.02)?"),
        (
            "beta: 1 if bump else 0.01, z: bump",
            USUAL + "what will bump be once bump, or else in about 1 s (β = 0.01)?",
        ),
        (
            "beta: 1 if bump else 0, z: wall",
            USUAL + "what will wall be once bump, with no time limit (β = 0)?",
        ),
        (
            "beta: 1 if bump else 1e-3, z: wall",
            USUAL + "what will wall be once bump, or else in about 10 s (β = 1e-3)?",
        ),
        ("beta: 1, z: wall", USUAL + "what will wall be on the next tick (β = 1)?"),
        ("beta: bump, r: 1", USUAL + "what is the sum of 1 from now to the end, when it ends by β = bump?"),
        (
            "pi: forward, horizon_s: 2, goal: bump",
            "If it keeps to forward, how likely is bump before it gives up in about 2 s?",
        ),
    ],
)
def test_a_declared_question_is_one_sentence(demon, words):
    assert question_of(blueprint_of(f"demons: {{it: {{{demon}}}}}"), 0).caption == words


def test_a_search_finds_the_demons_whose_sentences_hold_the_word():
    blueprint = blueprint_of(MIXED)
    captions = [question_of(blueprint, demon).caption for demon in range(blueprint.n_demons)]
    assert not any("random" in caption for caption in captions)
    for word in ("wall", "VOLT", "current", "back", "left", "bump", "(β = 0.04)"):
        found = mentioning(blueprint, word).tolist()
        assert found == [word.casefold() in caption.casefold() for caption in captions]
        assert any(found) and not all(found)


def test_a_weeded_demon_reads_as_its_new_question():
    blueprint = with_own_questions(blueprint_of(MIXED))
    slot, questions = blueprint.pool.slots[0], Questions(blueprint)
    demon = int(blueprint.demon_at[slot])
    before = question_of(blueprint, demon)
    questions.targets[slot] = questions.new_target(np.array([0, 0, 0.75, 0.75, 0.5, 0]), np.zeros(0, int))
    questions.pose(np.array([0]))
    signal, width = (
        blueprint.drawn_on[blueprint.pool.palette.registers[0]],
        blueprint.pool.palette.widths[0],
    )
    formula = question_of(blueprint, demon).signals["r"].removeprefix("r: ")
    assert formula not in before.caption and formula.count(signal) == 2
    full = {"voltage": width, "wall": width, "current": 2 * width}
    assert eval(formula, full) == pytest.approx(1, abs=0.01)  # half of its range, twice
